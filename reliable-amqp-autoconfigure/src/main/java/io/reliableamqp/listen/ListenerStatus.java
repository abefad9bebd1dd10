package io.reliableamqp.listen;

import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * A listener's state at one moment.
 *
 * @param problem why it cannot do its work; null if all is well or it is stopped
 * @param held deliveries received and not yet settled
 * @param oldest the age of the oldest unsettled attempt
 */
public record ListenerStatus(boolean started, @Nullable String problem, int prefetch, int held, Duration oldest) {
    public enum State {
        UP,
        DOWN,
        PAUSED
    }

    public State state() {
        return !started ? State.PAUSED : problem == null ? State.UP : State.DOWN;
    }
}
