package io.reliableamqp.tests.support;

import java.time.Duration;

/** Waiting on conditions, with the patience that a loaded machine needs. */
public final class Conditions {

    public static final Duration PATIENCE = Duration.ofSeconds(90);

    private Conditions() {}

    public static void eventually(org.awaitility.core.ThrowingRunnable assertion) {
        waiting().untilAsserted(assertion);
    }

    /** The assertion comes to hold, and then goes on holding for that long. */
    public static void steadily(Duration duration, org.awaitility.core.ThrowingRunnable assertion) {
        waiting().during(duration).untilAsserted(assertion);
    }

    private static org.awaitility.core.ConditionFactory waiting() {
        return org.awaitility.Awaitility.await()
                .atMost(PATIENCE)
                .pollDelay(Duration.ZERO)
                .pollInterval(Duration.ofMillis(25))
                .pollInSameThread()
                .dontCatchUncaughtExceptions();
    }

    /** Stands for a handler's slow work. */
    public static void work(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }
}
