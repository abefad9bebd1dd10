package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MINUTES;

import io.reliableamqp.listen.Delivery.State;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Deliveries that have run here and then went back to the broker, through a lost channel, a requeue or a move. When such
 * a message comes again it goes on where it was: it is not run twice at once, not suspected, and keeps its attempts.
 */
final class DetachedDeliveries {
    private static final int MOST = 10_000;
    /** After this, another instance has most likely had the message. */
    private static final long RETENTION = MINUTES.toNanos(2);

    private final Map<String, Deque<Delivery>> byFingerprint = new HashMap<>();
    /** Oldest first. */
    private final Map<Delivery, Long> detachedAt = new LinkedHashMap<>();

    void add(Delivery delivery, long now) {
        if (detachedAt.putIfAbsent(delivery, now) == null) {
            byFingerprint
                    .computeIfAbsent(delivery.fingerprint(), key -> new ArrayDeque<>(1))
                    .add(delivery);
        }
        if (detachedAt.size() > MOST) {
            forget(detachedAt.keySet().iterator().next());
        }
    }

    /** The delivery that this one continues, or else this one. */
    Delivery continuedBy(Delivery arrived) {
        Receipt receipt = arrived.receipt;
        Deque<Delivery> equal = detachedAt.isEmpty() || !(receipt.redelivered() || receipt.isSuspect())
                ? null
                : byFingerprint.get(arrived.fingerprint());
        if (equal == null) {
            return arrived;
        }
        Delivery earlier = equal.element();
        remove(earlier);
        if (earlier.state == State.SETTLED) {
            // Ids need not be unique, so this may be another message, which an ack without a run would lose.
            arrived.hasRun = true;
            return arrived;
        }
        arrived.body.release();
        earlier.receipt = receipt;
        return earlier;
    }

    void forgetRequeues() {
        detachedAt.keySet().forEach(delivery -> delivery.requeues = 0);
    }

    void endPostponements() {
        detachedAt.keySet().stream().filter(delivery -> delivery.postponed).forEach(delivery -> delivery.notBefore = 0);
    }

    void expire(long now) {
        if (!detachedAt.isEmpty()) {
            detachedAt.entrySet().stream()
                    .takeWhile(entry -> now - entry.getValue() > RETENTION)
                    .map(Map.Entry::getKey)
                    .filter(delivery -> !isAtWork(delivery))
                    .toList()
                    .forEach(this::forget);
        }
    }

    boolean includesTrial() {
        return detachedAt.keySet().stream().anyMatch(delivery -> delivery.receipt.trials() > 0);
    }

    boolean contains(Delivery delivery) {
        return detachedAt.containsKey(delivery);
    }

    private void forget(Delivery delivery) {
        remove(delivery);
        if (!isAtWork(delivery)) {
            delivery.body.release();
        }
    }

    private static boolean isAtWork(Delivery delivery) {
        return delivery.state == State.RUNNING || delivery.state == State.COPYING;
    }

    private void remove(Delivery delivery) {
        if (detachedAt.remove(delivery) != null) {
            Deque<Delivery> equal = requireNonNull(byFingerprint.get(delivery.fingerprint()));
            equal.remove(delivery);
            if (equal.isEmpty()) {
                byFingerprint.remove(delivery.fingerprint());
            }
        }
    }
}
