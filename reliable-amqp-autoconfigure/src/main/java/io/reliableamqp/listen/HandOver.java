package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

/**
 * One subscription's part in spreading ordered queues over instances. A quorum queue passes to a consumer of higher
 * priority as soon as the active one has acknowledged everything, and tells neither. The broker does not know that
 * suspects belong to the queue, so a subscription that has to do with any first pins the queue to its channel: it adds a
 * consumer of the highest priority, while an unacknowledged delivery proves that the queue is still its own.
 */
final class HandOver {
    /**
     * An instance holds returned messages this long before it makes suspects of them. So whoever held the queue a shorter
     * time ago need not look for suspects again.
     */
    static final long SHORT_ABSENCE = MILLISECONDS.toNanos(250);

    /** Far longer than a delivery is on its way. */
    private static final long STARVED_FOR = SECONDS.toNanos(5);

    private enum Phase {
        /** The consumer has no priority. */
        NEVER,
        POSSIBLE,
        /** It looks for suspects, and withholds acks. */
        CHECKING,
        /** The pinning consumer is being added, and it withholds acks. */
        PINNING,
        PINNED
    }

    private Phase phase;
    private long lastAck = -SHORT_ABSENCE;
    private long starvedSince = Long.MAX_VALUE;
    private boolean pinIsSpent;

    HandOver(boolean byPriority) {
        phase = byPriority ? Phase.POSSIBLE : Phase.NEVER;
    }

    boolean isPossible() {
        return phase == Phase.POSSIBLE;
    }

    boolean isPinned() {
        return phase == Phase.PINNED;
    }

    boolean withholdsAcks() {
        return phase == Phase.CHECKING || phase == Phase.PINNING;
    }

    void arrived() {
        starvedSince = Long.MAX_VALUE;
    }

    void acknowledged(long now) {
        lastAck = now;
    }

    /** For a delivery that finds nothing held: whether another instance may have left returned messages or suspects. */
    boolean mayHaveBeenAway(Receipt receipt, long now) {
        return receipt.redelivered() || now - lastAck >= SHORT_ABSENCE;
    }

    /** Call while a delivery of the work queue is unacknowledged. */
    void beginCheck() {
        phase = isPossible() ? Phase.CHECKING : phase;
    }

    void foundNoSuspects() {
        phase = phase == Phase.CHECKING ? Phase.POSSIBLE : phase;
    }

    /** Returns whether the pinning consumer must be added now. */
    boolean beginPinning() {
        boolean unpinned = isPossible() || phase == Phase.CHECKING;
        phase = unpinned ? Phase.PINNING : phase;
        return unpinned;
    }

    void pinned() {
        phase = Phase.PINNED;
    }

    /** @param hasRoom whether it holds deliveries, and fewer than its prefetch */
    void inspected(QueueCounts counts, boolean hasRoom, long now) {
        boolean starved = phase != Phase.NEVER && hasRoom && counts.backlog() > 0;
        starvedSince = starved ? Math.min(starvedSince, now) : Long.MAX_VALUE;
        pinIsSpent = isPinned() && counts.suspects() == 0;
    }

    /** Whether the broker delivers no more, since another consumer waits for this one to finish what it holds. */
    boolean isAwaited(long now) {
        return now - STARVED_FOR >= starvedSince;
    }

    /** A queue's count of consumers leaves out those that wait, so a pin is given up whether or not any does. */
    boolean pinIsSpent() {
        return pinIsSpent;
    }
}
