package io.reliableamqp.support;

import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.atomic.AtomicLong;

/** The time by which messages fall due, in milliseconds since 1970. Only the test kit moves it. */
public final class WallClock {
    private static final Instant NEVER = Instant.parse("9999-01-01T00:00:00Z");

    private final AtomicLong ahead = new AtomicLong();

    public long now() {
        return System.currentTimeMillis() + ahead.get();
    }

    /** The first millisecond by which the delay has surely passed. */
    public long after(Duration delay) {
        return now() + 1 + millisOf(delay.toSeconds() < NEVER.getEpochSecond() ? Instant.EPOCH.plus(delay) : NEVER);
    }

    /** Rounded up, and within the years 1970 to 9999. */
    public static long millisOf(Instant time) {
        return time.isBefore(Instant.EPOCH)
                ? 0
                : (time.isAfter(NEVER) ? NEVER : time.plusNanos(999_999)).toEpochMilli();
    }

    public void advance(Duration time) {
        ahead.addAndGet(time.toMillis());
    }

    public void reset() {
        ahead.set(0);
    }
}
