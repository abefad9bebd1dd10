package io.reliableamqp.listen;

import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.stream.Stream;

/** The deliveries that one channel has not settled, in the order of arrival, with their running totals. */
final class HeldDeliveries implements Iterable<Delivery> {

    private final Set<Delivery> all = new LinkedHashSet<>();
    private long bytes;
    private int suspects;
    private long suspectBytes;
    private int unknownKeys;
    private boolean spillFailed;

    void add(Delivery delivery) {
        all.add(delivery);
        count(delivery, 1);
        spillFailed |= delivery.body.isUnspilled();
    }

    /** Returns false if it is not held. */
    boolean remove(Delivery delivery) {
        boolean wasHeld = all.remove(delivery);
        count(delivery, wasHeld ? -1 : 0);
        return wasHeld;
    }

    private void count(Delivery delivery, int change) {
        long length = (long) change * delivery.body.length();
        bytes += length;
        unknownKeys += delivery.hasUnknownKey() ? change : 0;
        if (delivery.receipt.isSuspect()) {
            suspects += change;
            suspectBytes += length;
        }
    }

    boolean contains(Delivery delivery) {
        return all.contains(delivery);
    }

    boolean isEmpty() {
        return all.isEmpty();
    }

    int size() {
        return all.size();
    }

    Stream<Delivery> stream() {
        return all.stream();
    }

    @Override
    public Iterator<Delivery> iterator() {
        return all.iterator();
    }

    long bytes() {
        return bytes;
    }

    int suspects() {
        return suspects;
    }

    long suspectBytes() {
        return suspectBytes;
    }

    boolean spillFailed() {
        return spillFailed;
    }

    boolean hasUnknownKey() {
        return unknownKeys > 0;
    }

    /** An unknown key may be any, so while one is held all messages go one after another. */
    boolean letsStart(Delivery delivery) {
        return unknownKeys == 0 || delivery.equals(Collections.min(all, KeyedQueue.BY_RANK));
    }
}
