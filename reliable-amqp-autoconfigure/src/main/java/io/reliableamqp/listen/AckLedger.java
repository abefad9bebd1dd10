package io.reliableamqp.listen;

import java.util.ArrayList;
import java.util.List;
import java.util.NavigableSet;
import java.util.TreeSet;

/**
 * Turns the finished deliveries of one physical channel into as few acks as possible. A multiple ack covers everything
 * up to its tag, so it stops short of the first tag that is unfinished, or has not even been seen.
 */
final class AckLedger {
    record Ack(long tag, boolean multiple) {}

    private final NavigableSet<Long> unfinished = new TreeSet<>();
    private final List<Long> finished = new ArrayList<>();
    private long highest;

    void finish(long tag) {
        settled(tag);
        finished.add(tag);
    }

    int owed() {
        return finished.size();
    }

    /** The broker has been told about this one in another way. */
    void settled(long tag) {
        if (tag <= highest) {
            unfinished.remove(tag);
            return;
        }
        for (long skipped = highest + 1; skipped < tag; skipped++) {
            unfinished.add(skipped);
        }
        highest = tag;
    }

    /** How many of these deliveries the broker has not been told about. */
    long untold(long first, long last) {
        return Math.max(0, last - Math.max(highest, first - 1))
                + unfinished.tailSet(first).size()
                + finished.stream().filter(tag -> tag >= first).count();
    }

    /** The acks owed. They must be sent in order, and before those of the next call. */
    List<Ack> drain() {
        long firstUnfinished = unfinished.isEmpty() ? Long.MAX_VALUE : unfinished.first();
        List<Ack> acks = new ArrayList<>();
        long prefix = 0;
        for (long tag : finished) {
            if (tag < firstUnfinished) {
                prefix = Math.max(prefix, tag);
            } else {
                // Waiting for the slow one ahead would fill the prefetch window.
                acks.add(new Ack(tag, false));
            }
        }
        if (prefix > 0) {
            acks.add(new Ack(prefix, true));
        }
        finished.clear();
        return acks;
    }
}
