package io.reliableamqp.publish;

/**
 * How many sends may be unanswered on a channel. Normally any number. When the broker closes the channel it does not
 * say which message it refused, so the suspects go again in ever smaller groups until one closes the channel alone.
 */
final class RefusalIsolator {

    private static final int UNLIMITED = Integer.MAX_VALUE;

    /** With fewer groups, innocent sends would be duplicated more often. With more, they would miss their deadline. */
    private static final int GROUPS = 32;

    private int window = UNLIMITED;
    private int suspects;

    synchronized int window() {
        return window;
    }

    synchronized void refusedOneOf(int unanswered) {
        window = Math.max(1, (unanswered + GROUPS - 1) / GROUPS);
        suspects = unanswered > 1 ? unanswered : 0;
    }

    /** Returns whether it is narrowed, so that sends may be waiting for this answer. */
    synchronized boolean answered(int count) {
        if (window == UNLIMITED) {
            return false;
        }
        if (suspects > 0) {
            suspects -= count;
        } else {
            // It reopens gradually, because refused messages tend to come in runs.
            window = window + count >= SendBudget.MESSAGES ? UNLIMITED : window + count;
        }
        return true;
    }
}
