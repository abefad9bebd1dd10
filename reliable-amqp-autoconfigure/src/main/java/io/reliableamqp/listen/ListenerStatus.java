package io.reliableamqp.listen;

import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * A listener's state at one moment.
 *
 * @param problem why it cannot do its work; null if all is well or it is stopped
 * @param waiting null unless it waits for a dependency, or for all that it holds
 * @param held deliveries received and not yet settled
 * @param oldest the age of the oldest unsettled attempt
 */
public record ListenerStatus(
        boolean started, @Nullable String problem, @Nullable Wait waiting, int prefetch, int held, Duration oldest) {
    public enum State {
        UP,
        WAITING,
        DOWN,
        PAUSED
    }

    /** The cause may have exception types and their places, and has none of their text. */
    public record Wait(String cause, Duration untilNextTry) {}

    public State state() {
        if (!started) {
            return State.PAUSED;
        }
        return problem != null ? State.DOWN : waiting != null ? State.WAITING : State.UP;
    }
}
