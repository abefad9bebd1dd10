package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static java.util.stream.Collectors.toSet;

import io.reliableamqp.listen.Delivery.State;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableSet;
import java.util.Set;
import java.util.TreeSet;

/**
 * One subscription's use of {@code <queue>.suspect}: moving deliveries there, and fetching them. They are ahead of all
 * that is in the work queue, and their positions keep their order, since the broker takes fetched messages back in any.
 */
final class SuspectQueue {
    /** The previous active instance's suspects come back a moment after its work queue has activated this one. */
    private static final long HOLDERS_WAIT = SECONDS.toNanos(5);

    private static final long HOLDERS_POLL = MILLISECONDS.toNanos(100);
    private static final long PAUSE_AFTER_FAILED_MOVE = SECONDS.toNanos(5);

    private enum Phase {
        /** Another instance may be the active consumer. Only a delivery shows that this one is. */
        STANDBY,
        AWAITING_HOLDERS,
        FETCHING,
        EMPTY
    }

    private final Subscription subscription;
    private final boolean keepsOrder;
    private final int batchSize;
    private final Effects effects;
    /** Without order to keep, suspects are fetched only as they can start, so that other instances get some. */
    private final List<Delivery> waiting = new ArrayList<>();

    /** With the position that each gets. */
    private final Map<Delivery, Long> moving = new HashMap<>();

    /** The positions of those that this subscription has moved, or is moving, and has not fetched yet. */
    private final NavigableSet<Long> away = new TreeSet<>();

    private Phase phase;
    private long holdersDeadline;
    private long nextInspection = Long.MAX_VALUE;
    private boolean fetchUnanswered;
    /** An empty answer to a fetch from before the last move proves nothing. */
    private boolean movedSinceFetch;

    private int inspectionsWithSuspects;
    private boolean knowsLastPosition;
    private long lastPosition;
    private boolean movesMayBeDue;
    private long mayMoveFrom;
    private boolean awaitsIdleHandlers;

    SuspectQueue(Subscription subscription, boolean keepsOrder, int batchSize, Effects effects) {
        this.batchSize = Math.max(1, batchSize);
        this.subscription = subscription;
        this.keepsOrder = keepsOrder;
        this.effects = effects;
        this.phase = keepsOrder && subscription.traits.hasSuspectQueue() ? Phase.STANDBY : Phase.EMPTY;
        this.knowsLastPosition = !keepsOrder;
    }

    /** Ahead of all that came from the work queue, by position, and equal positions in the order of arrival. */
    static long rank(Receipt receipt, long arrival) {
        // A trial that must run alone was recorded in its turn, and a crash while it waited would count against it.
        long position = receipt.isTrialDue() && receipt.isLaterTrial() ? 0 : receipt.position();
        return Long.MIN_VALUE + (position << 20) + (arrival & 0xFFFFF);
    }

    /** The work queue has delivered something. */
    void activate(long now) {
        if (phase == Phase.STANDBY) {
            phase = Phase.AWAITING_HOLDERS;
            holdersDeadline = now + HOLDERS_WAIT;
            nextInspection = now;
        }
    }

    void inspected(QueueCounts counts, long now) {
        inspectionsWithSuspects = counts.suspects() > 0 ? inspectionsWithSuspects + 1 : 0;
        if (phase == Phase.AWAITING_HOLDERS) {
            // A quorum queue that is slow to answer reports no messages, so only an empty fetch proves that.
            phase = counts.suspectHolders() == 0 ? Phase.FETCHING : phase;
            nextInspection = now + HOLDERS_POLL;
        } else if (counts.suspects() > 0 && phase == Phase.STANDBY) {
            // The active consumer may be another kind of listener, so markers come ever more rarely.
            if (Integer.bitCount(inspectionsWithSuspects) == 1) {
                effects.announceSuspects();
            }
        } else if (counts.suspects() > 0) {
            mayHaveMore();
        }
    }

    void mayHaveMore() {
        movedSinceFetch = true;
        if (phase == Phase.EMPTY && subscription.traits.hasSuspectQueue()) {

            phase = Phase.FETCHING;
        }
    }

    /** Asks for the next suspect, if one may be there and is wanted. */
    void fetch(Dispatcher.Load handlers, long now) {
        if (phase == Phase.AWAITING_HOLDERS && now >= holdersDeadline) {
            phase = Phase.FETCHING;
        } else if (phase == Phase.AWAITING_HOLDERS && now >= nextInspection) {
            nextInspection = Long.MAX_VALUE;
            effects.inspectQueues();
        }
        if (phase == Phase.FETCHING && !fetchUnanswered && (keepsOrder || hasRoom(handlers)) && !recordsTrial()) {
            awaitsIdleHandlers = false;
            fetchUnanswered = true;
            movedSinceFetch = false;
            effects.fetchSuspect();
        }
    }

    /** A killer's copy that was fetched before its original is acknowledged would leave both, each with its own trials. */
    private boolean recordsTrial() {
        return !moving().stream().allMatch(SuspectQueue::isNoTrial);
    }

    private boolean hasRoom(Dispatcher.Load handlers) {
        waiting.removeIf(
                suspect -> suspect.state != State.QUEUED || !subscription.held().contains(suspect));
        if (awaitsIdleHandlers) {
            return handlers == Dispatcher.Load.IDLE && waiting.isEmpty();
        }
        return handlers != Dispatcher.Load.EXCLUSIVE
                && waiting.size() < batchSize
                && waiting.stream().noneMatch(suspect -> suspect.alone);
    }

    void fetched(Delivery suspect, Dispatcher.Load handlers, long now) {
        if (!keepsOrder) {
            boolean mustWait = handlers != Dispatcher.Load.IDLE || !waiting.isEmpty();
            waiting.add(suspect);
            if (mustWait
                    && !suspect.hasRun
                    && !suspect.moving
                    && suspect.receipt.isTrialDue()
                    && suspect.receipt.isLaterTrial()
                    && mayMove(now)) {
                // Once fetched, a trial counts. While it waited here, another message could end the process.
                awaitsIdleHandlers = true;
                move(suspect, suspect.receipt.trials());
            }
        }
        lastPosition = Math.max(lastPosition, suspect.receipt.position());
        away.remove(suspect.receipt.position());
    }

    void answered(boolean empty) {
        fetchUnanswered = false;
        if (empty && !movedSinceFetch) {
            phase = Phase.EMPTY;
            knowsLastPosition = true;
            away.retainAll(new HashSet<>(moving.values()));
        }
    }

    /** Whether no suspect that should run before this delivery is unfetched or on its way. */
    boolean letsStart(Delivery delivery) {
        if (isAheadOfMoves(delivery)) {
            return true;
        }
        if (!moving.isEmpty() && (delivery.moving || moving().stream().anyMatch(SuspectQueue::isNoTrial))) {
            return false;
        }
        return phase == Phase.EMPTY || (!keepsOrder && delivery.receipt.isSuspect());
    }

    /**
     * A key's messages are moved one confirm after another, so the first are handled meanwhile. Not after a sign of a
     * crash: each further one would bring the rest nearer to the limit.
     */
    private boolean isAheadOfMoves(Delivery delivery) {
        Receipt receipt = delivery.receipt;
        return keepsOrder
                && !away.isEmpty()
                && receipt.isSuspect()
                && receipt.position() < away.first()
                && !delivery.moving
                && (receipt.trials() == 0 || receipt.isTrialDue())
                && moving().stream().allMatch(moved -> subscription.returnsToSpare(moved) >= 0);
    }

    private static boolean isNoTrial(Delivery moved) {
        return moved.state != State.RECORDING_TRIAL;
    }

    boolean knowsLastPosition() {
        return knowsLastPosition;
    }

    boolean mayMove(long now) {
        return subscription.traits.hasSuspectQueue() && knowsLastPosition && now >= mayMoveFrom;
    }

    void reviewMoves() {
        movesMayBeDue = true;
    }

    /** Moves what is near its queue's delivery limit, makes room, or has a trial to call off: keys side by side, and each key's messages one after another. */
    void moveWhatIsDue(long now) {
        if (!movesMayBeDue || !mayMove(now)) {
            return;
        }
        movesMayBeDue = false;
        Set<String> keysBehind = new HashSet<>();
        for (Delivery delivery : subscription.held().stream()
                .filter(each -> subscription.isNearLimit(each)
                        || each.makesRoom
                        || (each.trialIsVoid && each.receipt.trials() > 0))
                .sorted(KeyedQueue.BY_RANK)
                .toList()) {
            // Were a later copy stored and an earlier one not, the later message would be handled first.
            boolean isNext = !keepsOrder
                    || delivery.receipt.isSuspect()
                    || keysBehind.add(
                            subscription.held().hasUnknownKey() ? Delivery.UNKNOWN_KEY : String.valueOf(delivery.key));
            if (isNext && !delivery.moving && delivery.state != State.COPYING) {
                move(delivery, delivery.hasRun || delivery.trialIsVoid ? 0 : delivery.receipt.trials());
            }
            movesMayBeDue |= delivery.state == State.COPYING;
        }
    }

    /** For a clean stop, which must not look like a crash to the next process. */
    void callOffTrials(long now) {
        for (Delivery delivery : subscription.held()) {
            delivery.makesRoom = false;
            boolean waits = delivery.state == State.QUEUED || delivery.state == State.DELAYED;
            if (delivery.receipt.trials() > 0 && !knowsLastPosition) {
                fetch(Dispatcher.Load.IDLE, now);
            } else if (waits && delivery.receipt.trials() > 0 && !delivery.moving && mayMove(now)) {
                move(delivery, 0);
            }
        }
    }

    /** Whether a stop now would leave evidence that brings a message near to being parked. */
    boolean holdsLaterTrial() {
        return subscription.traits.hasSuspectQueue()
                && subscription.held().stream().anyMatch(delivery -> delivery.receipt.isLaterTrial());
    }

    /** Fetched messages do not count against the prefetch, so moving those that fill it lets the next ones come. */
    void makeRoom() {
        if (holdsAll()) {
            Set<String> running = subscription.held().stream()
                    .filter(delivery -> delivery.state == State.RUNNING)
                    .map(delivery -> String.valueOf(delivery.key))
                    .collect(toSet());
            subscription
                    .held()
                    .forEach(delivery ->
                            delivery.makesRoom = !delivery.receipt.isSuspect() && !running.contains(delivery.key));
            reviewMoves();
        }
    }

    void move(Delivery delivery, int trials) {
        delivery.moving = true;
        long position = delivery.receipt.isSuspect() ? delivery.receipt.position() : ++lastPosition;
        moving.put(delivery, position);
        away.add(position);
        effects.move(delivery, trials, position);
    }

    void moveEnded(Delivery delivery, boolean confirmed, long now) {
        delivery.moving = false;
        Long position = moving.remove(delivery);
        // Only a message from the work queue has others of its key waiting for its move.
        movesMayBeDue |= !confirmed || !delivery.receipt.isSuspect();
        if (confirmed) {
            mayHaveMore();
        } else {
            away.remove(position);
            mayMoveFrom = now + PAUSE_AFTER_FAILED_MOVE;
        }
    }

    Collection<Delivery> moving() {
        return moving.keySet();
    }

    /** Whether no suspect is unfetched or on its way. */
    boolean holdsAll() {
        return phase == Phase.EMPTY && moving.isEmpty();
    }

    boolean isBusy() {
        return fetchUnanswered || !moving.isEmpty();
    }

    /** Whether it needs ticks to get on. */
    boolean isWaitingForHolders() {
        return phase == Phase.AWAITING_HOLDERS;
    }
}
