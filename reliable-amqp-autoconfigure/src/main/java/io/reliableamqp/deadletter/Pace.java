package io.reliableamqp.deadletter;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.function.BooleanSupplier;

/**
 * Spaces out a replay's messages. Such a replay may take hours, so it goes in stints, between which it holds nothing:
 * others can then read the queue, and no delivery reaches the broker's consumer timeout.
 */
final class Pace {

    private static final long STINT = SECONDS.toNanos(15);

    /** Time lost to the broker is made up only this far, so that no burst follows a stall. */
    private static final long CATCH_UP = MILLISECONDS.toNanos(100);

    private final int perSecond;
    private final BooleanSupplier othersWait;
    private long due = System.nanoTime();
    private long stintBegan;
    private boolean inStint;

    /** @param othersWait whether another call of this instance waits for the queue */
    Pace(int perSecond, BooleanSupplier othersWait) {
        if (perSecond < 1) {
            throw new IllegalArgumentException("The pace is " + perSecond + " messages a second. Give 1 or more.");
        }
        this.perSecond = perSecond;
        this.othersWait = othersWait;
    }

    int perSecond() {
        return perSecond;
    }

    /** Waits until the next message is due. Returns false if the stint is over, or the replay is not to go on. */
    boolean awaitNext(BooleanSupplier goesOn) {
        long now = System.nanoTime();
        // Every stint has a message, however long it took to reach one.
        if (inStint && (now - stintBegan > STINT || othersWait.getAsBoolean())) {
            inStint = false;
            return false;
        }
        stintBegan = inStint ? stintBegan : now;
        inStint = true;
        Wait.until(() -> System.nanoTime() - due >= 0 || !goesOn.getAsBoolean(), Duration.ofSeconds(1));
        due = (now - due > CATCH_UP ? now - CATCH_UP : due) + SECONDS.toNanos(1) / perSecond;
        return goesOn.getAsBoolean();
    }
}
