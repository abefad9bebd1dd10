package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

/**
 * Keeps the order of a quorum queue's returned messages, which it delivers in the order of their return. A consumer that
 * takes 40 of 1,000 returned messages and closes puts those 40 behind the other 960. They have then come back once more
 * than the others, so sorting by that count undoes it. So nothing starts until all returned messages are here.
 */
final class ReturnOrder {
    /** Without a first delivery behind them, only a silence shows that the returned messages have all arrived. */
    private static final long SILENCE = MILLISECONDS.toNanos(500);

    private final int prefetch;
    private final long lastSafeReturn;
    private boolean mayEnlarge;
    private int returned;
    private boolean pastReturned;
    private long lastArrival;

    /**
     * @param mayEnlarge false if no instance ever holds more than this prefetch
     * @param lastSafeReturn a message that has come back this often is not returned for the sake of a larger prefetch
     */
    ReturnOrder(int prefetch, boolean mayEnlarge, long lastSafeReturn) {
        this.lastSafeReturn = lastSafeReturn;

        this.prefetch = prefetch;
        this.mayEnlarge = mayEnlarge;
    }

    /** More returns come first, and equal ones in the order of arrival. */
    static long rank(Receipt receipt, long arrival) {
        return arrival - (Math.min(receipt.returns(), 1 << 16) << 44);
    }

    void arrived(Receipt receipt, long now) {
        lastArrival = now;
        pastReturned |= receipt.returns() == 0;
        if (!pastReturned) {
            returned++;
            // Every standby with a small prefetch returns them once, so enough of those would have them dropped.
            mayEnlarge &= receipt.returns() < lastSafeReturn;
            pastReturned = returned >= prefetch && !mayEnlarge;
        }
    }

    /** Whether more returned messages may wait behind a full window. */
    boolean needsLargerPrefetch() {
        return !pastReturned && returned >= prefetch;
    }

    boolean isComplete(long now) {
        pastReturned |= returned > 0 && !needsLargerPrefetch() && now - lastArrival >= SILENCE;
        return pastReturned || returned == 0;
    }
}
