package io.reliableamqp.publish;

/**
 * How many sends may be unanswered on a channel. Normally any number. When the broker closes the channel it does not
 * say which message it refused, so the suspects go again in ever smaller groups until one closes the channel alone.
 */
final class RefusalIsolator {

    private static final int OPEN = Integer.MAX_VALUE;

    /** Few groups would duplicate their innocents more often; many would use up their time. */
    private static final int GROUPS = 32;

    private int size = OPEN;
    private int suspects;

    synchronized int size() {
        return size;
    }

    synchronized void refusedOneOf(int unanswered) {
        size = Math.max(1, (unanswered + GROUPS - 1) / GROUPS);
        suspects = unanswered > 1 ? unanswered : 0;
    }

    /** Returns whether it is narrowed, so that sends may be waiting for this answer. */
    synchronized boolean answered(int count) {
        if (size == OPEN) {
            return false;
        }
        if (suspects > 0) {
            suspects -= count;
        } else {
            // It reopens gradually, because refused messages tend to come in runs.
            size = size + count >= Publisher.MAX_UNCONFIRMED ? OPEN : size + count;
        }
        return true;
    }
}
