package io.reliableamqp.broker;

import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * Why a connection cannot be used.
 *
 * @param since when it began, by {@link System#nanoTime()}
 */
public record Outage(
        long since, String description, @Nullable Throwable cause) {

    static final String ALARM = "the broker has an alarm";

    public boolean isAlarm() {
        return description.startsWith(ALARM);
    }

    public boolean hasLasted(Duration duration) {
        return System.nanoTime() - since >= duration.toNanos();
    }
}
