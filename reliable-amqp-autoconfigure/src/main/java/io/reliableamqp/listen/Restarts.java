package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.support.Backoff;
import java.time.Duration;

/** When a listener's failed runtime is given up, and when the next begins. Only the timer's thread uses it. */
final class Restarts {
    /** A new state machine does not know which keys the old one's handlers still have. */
    private static final long OLD_HANDLERS_WAIT = SECONDS.toNanos(30);

    /** Each restart counts against the delivery limit of every message that was held. */
    private static final Backoff PAUSES = new Backoff(Duration.ofMillis(500), Duration.ofMinutes(2));

    private static final long RECOVERED_AFTER = SECONDS.toNanos(60);

    // Negative unless the runtime has failed.
    private long failedSince = -1;
    private long restartAt = -1;

    private long restartedAt;
    private int failuresInARow;

    /** Call repeatedly once the runtime has failed. */
    boolean shouldAbandon(boolean handlersRun, long now) {
        failedSince = failedSince < 0 ? now : failedSince;
        return restartAt < 0 && (!handlersRun || now - failedSince >= OLD_HANDLERS_WAIT);
    }

    void abandoned(long now) {
        int inARow = now - restartedAt < RECOVERED_AFTER ? failuresInARow + 1 : 1;
        restartAt = now + PAUSES.after(inARow).toNanos();
        failuresInARow = inARow;
    }

    boolean isDue(long now) {
        return restartAt >= 0 && now >= restartAt;
    }

    void restarted(long now) {
        restartedAt = now;
        failedSince = restartAt = -1;
    }
}
