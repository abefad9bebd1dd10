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

    /** A ready one that goes before all others. */
    private @Nullable Delivery promoted;

    private long lastPromotedRank;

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
                removeFromReady(first);
            }
            ready.add(delivery);
        }
    }

    /** For one that has not been taken. */
    void remove(Delivery delivery) {
        boolean wasReady = removeFromReady(delivery);
        if (delivery.key != null) {
            laneOf(delivery).waiting.remove(delivery);
            if (wasReady) {
                releaseKeyOf(delivery);
            }
        }
    }

    private boolean removeFromReady(Delivery delivery) {
        promoted = delivery.equals(promoted) ? null : promoted;
        return ready.remove(delivery);
    }

    /** Gives the next turn to the ready one of the highest rank, unless the previous turn was given in that way. */
    void promoteLastAfter(Delivery previous) {
        promoted = previous.rank == lastPromotedRank
                ? null
                : ready.stream().filter(each -> !each.setAside).max(BY_RANK).orElse(null);
        lastPromotedRank = promoted == null ? 0 : promoted.rank;
    }

    /** Postponed keys that fall due again and again are ahead of the others, and would take every turn. */
    void promoteFirstUnpostponed() {
        Delivery first = ready.peek();
        promoted = first == null || !first.postponed
                ? first
                : ready.stream().filter(each -> !each.postponed).min(BY_RANK).orElse(null);
    }

    boolean hasOnlyPostponedReady() {
        return ready.stream().allMatch(each -> each.postponed);
    }

    void endPromotion() {
        promoted = null;
    }

    @Nullable
    Delivery peek() {
        Delivery first = ready.peek();
        // A crash would count against a trial that is on record, so nothing overtakes it.
        return promoted == null || first == null || first.receipt.isTrialDue() ? first : promoted;
    }

    /** Those that are taken, or have a delivery waiting. */
    int keys() {
        return lanes.size();
    }

    int ready() {
        return ready.size();
    }

    Delivery take() {
        Delivery first = requireNonNull(peek());
        removeFromReady(first);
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
