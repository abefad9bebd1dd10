package io.reliableamqp.test;

/** The conditions that all connections of one proxy are under. */
final class Network {

    private static final long NO_CUT = -1;

    private int stalls;
    private int replyDrops;
    private long bytesUntilCut = NO_CUT;
    private volatile long oneWayNanos;

    /** How many bytes may pass, and whether the cut follows them. */
    record Passage(int bytes, boolean thenCut) {}

    synchronized void addStalls(int change) {
        stalls += change;
        notifyAll();
    }

    synchronized void awaitFlow() throws InterruptedException {
        while (stalls > 0) {
            wait();
        }
    }

    synchronized void addReplyDrops(int change) {
        replyDrops += change;
    }

    synchronized boolean dropsReplies() {
        return replyDrops > 0;
    }

    synchronized void cutAfter(long bytes) {
        bytesUntilCut = bytes == 0 ? NO_CUT : bytes;
    }

    synchronized Passage pass(int bytes) {
        if (bytesUntilCut == NO_CUT) {
            return new Passage(bytes, false);
        }
        int passing = (int) Math.min(bytes, bytesUntilCut);
        cutAfter(bytesUntilCut - passing);
        return new Passage(passing, bytesUntilCut == NO_CUT);
    }

    void oneWayNanos(long nanos) {
        oneWayNanos = nanos;
    }

    long oneWayNanos() {
        return oneWayNanos;
    }
}
