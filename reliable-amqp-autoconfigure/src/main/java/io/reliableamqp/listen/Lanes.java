package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The deliveries of one listener that wait for a turn. Of those with equal keys only the first is ready; the next
 * becomes so when it is released. Not thread-safe.
 */
final class Lanes {

    private final Deque<Delivery> ready = new ArrayDeque<>();
    private final Map<String, Deque<Delivery>> behind = new HashMap<>();

    void add(Delivery delivery) {
        String key = delivery.key;
        if (key != null) {
            Deque<Delivery> lane = behind.get(key);
            if (lane != null) {
                lane.add(delivery);
                return;
            }
            behind.put(key, new ArrayDeque<>(0));
        }
        ready.add(delivery);
    }

    /** For one that had a turn and still holds its key. */
    void again(Delivery delivery) {
        ready.addFirst(delivery);
    }

    void release(String key) {
        Delivery next = requireNonNull(behind.get(key)).poll();
        if (next == null) {
            behind.remove(key);
        } else {
            ready.add(next);
        }
    }

    @Nullable
    Delivery peek() {
        return ready.peek();
    }

    int ready() {
        return ready.size();
    }

    /** The first that is ready, and up to so many that may share its turn. */
    List<Delivery> take(int most) {
        Delivery first = ready.removeFirst();
        if (first.alone || most == 1) {
            return List.of(first);
        }
        List<Delivery> batch = new ArrayList<>(List.of(first));
        while (batch.size() < most && !ready.isEmpty() && !ready.getFirst().alone) {
            batch.add(ready.removeFirst());
        }
        return batch;
    }

    /** Removes those that match. The ones that were still behind another lose their key, which they never held. */
    List<Delivery> withdraw(Predicate<Delivery> matching) {
        List<Delivery> withdrawn = new ArrayList<>();
        behind.values().forEach(lane -> lane.removeIf(each -> matching.test(each) && withdrawn.add(each)));
        withdrawn.forEach(each -> each.key = null);
        ready.removeIf(each -> matching.test(each) && withdrawn.add(each));
        return withdrawn;
    }
}
