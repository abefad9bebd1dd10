package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;

import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import java.util.PriorityQueue;
import org.jspecify.annotations.Nullable;

/**
 * The deliveries that wait for a turn, lowest rank first. Of those with equal keys only the first is ready, and once it
 * is taken none is, until the key is released.
 */
final class KeyedQueue {
    static final Comparator<Delivery> BY_RANK = (first, second) -> Long.compare(first.rank, second.rank);

    private static final class Lane {
        final PriorityQueue<Delivery> waiting = new PriorityQueue<>(2, BY_RANK);
        boolean taken;
    }

    private final PriorityQueue<Delivery> ready = new PriorityQueue<>(BY_RANK);
    private final Map<String, Lane> lanes = new HashMap<>();

    void add(Delivery delivery) {
        if (delivery.key == null) {
            ready.add(delivery);
            return;
        }
        Lane lane = lanes.computeIfAbsent(delivery.key, key -> new Lane());
        Delivery first = lane.waiting.peek();
        lane.waiting.add(delivery);
        if (!lane.taken && delivery.equals(lane.waiting.peek())) {
            if (first != null) {
                ready.remove(first);
            }
            ready.add(delivery);
        }
    }

    /** For one that has not been taken. */
    void remove(Delivery delivery) {
        boolean wasReady = ready.remove(delivery);
        if (delivery.key != null) {
            laneOf(delivery).waiting.remove(delivery);
            if (wasReady) {
                releaseKeyOf(delivery);
            }
        }
    }

    @Nullable
    Delivery peek() {
        return ready.peek();
    }

    int ready() {
        return ready.size();
    }

    Delivery take() {
        Delivery first = ready.remove();
        if (first.key != null) {
            Lane lane = laneOf(first);
            lane.waiting.remove();
            lane.taken = true;
        }
        return first;
    }

    void releaseKeyOf(Delivery taken) {
        if (taken.key == null) {
            return;
        }
        Lane lane = laneOf(taken);
        lane.taken = false;
        if (lane.waiting.isEmpty()) {
            lanes.remove(taken.key);
        } else {
            ready.add(lane.waiting.element());
        }
    }

    private Lane laneOf(Delivery delivery) {
        return requireNonNull(lanes.get(delivery.key));
    }
}
