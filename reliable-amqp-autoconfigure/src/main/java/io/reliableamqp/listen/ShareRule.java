package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MINUTES;

import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Which queues an instance gives up, so that none has more than its share. A queue passes to the next consumer in line. That
 * may have its share already, and passes on what it got last, until the queue reaches an instance that has less.
 */
final class ShareRule<Q> {

    /** A queue that comes back found no taker, perhaps because the other instances have paused it. */
    private static final long SECOND_OFFER_AFTER = MINUTES.toNanos(2);

    private final int queues;
    private final Map<Q, Long> givenUpAt = new HashMap<>();
    private int instances;
    private boolean hadSurplus;

    ShareRule(int queues) {
        this.queues = queues;
    }

    /**
     * @param activeSince the queues on which this instance is known to be the active consumer
     * @param counted the instances, this one among them
     */
    List<Q> toGiveUp(Map<Q, Long> activeSince, int counted, long now) {
        if (counted != instances) {
            instances = counted;
            givenUpAt.clear();
            hadSurplus = false;
        }
        givenUpAt.values().removeIf(time -> now - time >= SECOND_OFFER_AFTER);
        int surplus = instances < 2 ? 0 : activeSince.size() - (queues + instances - 1) / instances;
        // The queues of an instance that ends arrive a moment before the count falls, so one review proves nothing.
        boolean confirmed = hadSurplus && surplus > 0;
        hadSurplus = !confirmed && surplus > 0;
        if (!confirmed) {
            return List.of();
        }
        List<Q> newest = activeSince.entrySet().stream()
                .sorted(Map.Entry.comparingByValue(Comparator.reverseOrder()))
                .map(Map.Entry::getKey)
                .filter(queue -> !givenUpAt.containsKey(queue))
                .limit(surplus)
                .toList();
        newest.forEach(queue -> givenUpAt.put(queue, now));
        return newest;
    }
}
