package io.reliableamqp.benchmarks.faults;

import java.time.Duration;
import java.util.concurrent.Callable;
import java.util.function.LongSupplier;

/** How long to wait for something that may never happen. */
record WaitLimit(Duration limit) {

    /** For what only a broken machine keeps from happening. */
    static final WaitLimit LONG = new WaitLimit(Duration.ofMinutes(2));

    /** Returns whether the condition came to hold. */
    boolean until(Callable<Boolean> condition) throws Exception {
        return until(condition, () -> 0);
    }

    /** The time starts again whenever the progress changes. */
    boolean until(Callable<Boolean> condition, LongSupplier progress) throws Exception {
        long seen = progress.getAsLong();
        long since = System.nanoTime();
        while (!condition.call()) {
            long now = progress.getAsLong();
            if (now != seen) {
                seen = now;
                since = System.nanoTime();
            } else if (System.nanoTime() - since > limit.toNanos()) {
                return false;
            }
            Thread.sleep(20);
        }
        return true;
    }
}
