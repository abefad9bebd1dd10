package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.broker.QueueTraits;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.listen.Delivery.State;
import io.reliableamqp.support.Backoff;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * All decisions of one listener. Each method is an event; it changes the state and asks for {@link Effects}. It has no
 * thread, lock or clock: times are parameters, in nanoseconds that are never negative. Events of a channel carry its
 * number, and those of an earlier channel are dropped.
 */
final class ListenerStateMachine {
    private static final long RECONNECT_PAUSE = MILLISECONDS.toNanos(250);
    private static final long PAUSE_AFTER_REFUSAL = SECONDS.toNanos(2);
    private static final long OPEN_TIME = SECONDS.toNanos(60);
    private static final long CLOSE_TIME = SECONDS.toNanos(2);
    private static final long INSPECTION_INTERVAL = SECONDS.toNanos(10);
    /** A new listener has the smallest prefetch until it is measured, so its first reviews come sooner. */
    private static final long FIRST_REVIEW = MILLISECONDS.toNanos(3);

    private static final long REVIEW_INTERVAL = MILLISECONDS.toNanos(50);
    /** How long a stop waits for a backlog's first delivery, which the broker counts whether or not it arrives. */
    private static final long FIRST_DELIVERY_TIME = SECONDS.toNanos(2);

    private static final long NEXT_REDELIVERY_TIME = MILLISECONDS.toNanos(250);
    /** After this, a stop that waits for a slow handler lets other instances have what has not started. */
    private static final long HAND_BACK_AFTER = SECONDS.toNanos(1);

    private static final long HAND_BACK_IN_ORDER_AFTER = SECONDS.toNanos(5);
    private static final long LEAST_HOLDING_TIME = MINUTES.toNanos(1);
    /** For an auto-delete queue, which the broker deletes when its consumer is cancelled. */
    private static final int TEMPORARY_QUEUE_PREFETCH = 50;

    private static final int MAX_REQUEUES = 6;
    private static final int REQUEUES_THROUGH_BROKER = 3;
    private static final Backoff REQUEUE_PAUSE = new Backoff(Duration.ofMillis(20), Duration.ofSeconds(1));

    enum Phase {
        STOPPED,
        CONNECTING,
        CONSUMING,
        /** Starts nothing, and closes the channel when what runs has finished. */
        DRAINING,
        CLOSING
    }

    /** What lasts as long as one channel. */
    private record Open(Subscription subscription, SuspectQueue suspects, ReturnOrder order, boolean keepsOrder) {}

    private final ListenerSettings settings;
    private final boolean acknowledges;
    private final long stopTimeout;
    private final Effects effects;
    private final PrefetchRule prefetchRule;
    private final Dispatcher dispatcher;
    private final TrialRule trials;
    private final FailingKeys failingKeys;
    private final PendingCopies copies;
    private final DetachedDeliveries detached = new DetachedDeliveries();
    private final StallDetector stalls = new StallDetector();

    private boolean started;
    private Phase phase = Phase.STOPPED;
    private int channel;
    private @Nullable Open open;
    private @Nullable String connectProblem;
    private long phaseSince;
    private long phaseDeadline;
    /** When a stop counts as finished, whatever still runs. */
    private long stopDeadline = Long.MAX_VALUE;

    /** Whether another channel follows this one, even if the listener is stopped. */
    private boolean reopening;
    /** When the channel was found to have held a message for too long. */
    private long overdueSince = Long.MAX_VALUE;

    private int orderedPrefetch;
    private long arrivals;
    private long deliveriesExpectedUntil;
    private long nextInspection;
    private long nextReview;
    private long reviewInterval = REVIEW_INTERVAL;
    private long nextTick = Long.MAX_VALUE;

    ListenerStateMachine(
            ListenerSettings settings, boolean acknowledges, int maxWorkers, Duration stopTimeout, Effects effects) {
        this.settings = settings;
        this.acknowledges = acknowledges;
        this.stopTimeout = stopTimeout.toNanos();
        this.effects = effects;
        this.prefetchRule = new PrefetchRule(settings, acknowledges);
        this.dispatcher = new Dispatcher(settings, maxWorkers, prefetchRule, effects);
        this.trials = new TrialRule(settings);
        this.failingKeys = new FailingKeys(settings);
        this.copies = new PendingCopies(effects);
        // No instance may hold more than the default does, or the default could not take all that it returns.
        int asked = settings.prefetch() == 0 ? PrefetchRule.AMPLE : settings.prefetch();
        this.orderedPrefetch = Math.max(settings.slots(), Math.min(asked, PrefetchRule.AMPLE));
    }

    void start(long now) {
        started = true;
        finishStop();
        if (phase == Phase.STOPPED) {
            connectProblem = "it has not subscribed yet";
            connect(now);
        } else if (open != null) {
            phase = reopening ? phase : Phase.CONSUMING;
            effects.startFinished();
        }
        advance(now);
    }

    void stop(long now) {
        started = false;
        stopDeadline = Math.min(stopDeadline, now + stopTimeout);
        effects.startFinished();
        detached.forgetRequeues();
        if (open != null) {
            open.subscription.held().forEach(delivery -> delivery.requeues = 0);
            enter(Phase.DRAINING, stopDeadline, now);
        } else if (phase == Phase.CONNECTING && !reopening) {
            channel++;
            phase = Phase.STOPPED;
        }
        advance(now);
    }

    private void finishStop() {
        if (stopDeadline != Long.MAX_VALUE) {
            stopDeadline = Long.MAX_VALUE;
            effects.stopFinished();
        }
    }

    private void enter(Phase next, long deadline, long now) {
        phaseSince = phase == next ? phaseSince : now;
        phase = next;
        phaseDeadline = deadline;
    }

    private void connect(long now) {
        enter(Phase.CONNECTING, now + OPEN_TIME, now);
        effects.open(++channel);
    }

    boolean isStarted() {
        return started;
    }

    /** Whether this channel is still wanted. */
    boolean isOpening(int number) {
        return number == channel && phase == Phase.CONNECTING;
    }

    /** Call only while the channel {@link #isOpening is wanted}. */
    void opened(QueueTraits traits, QueueCounts counts, long now) {
        boolean keepsOrder = settings.ordered() || traits.consumers() == QueueTraits.Consumers.SINGLE_ACTIVE;
        Subscription subscription = new Subscription(traits, prefetchOn(traits, keepsOrder), effects);
        SuspectQueue suspects = new SuspectQueue(subscription, keepsOrder, settings.batchSize(), effects);
        boolean mayEnlarge = settings.ordered() && orderedPrefetch < PrefetchRule.AMPLE;
        open = new Open(subscription, suspects, new ReturnOrder(subscription.prefetch(), mayEnlarge), keepsOrder);
        enter(started ? Phase.CONSUMING : Phase.DRAINING, Math.min(stopDeadline, now + stopTimeout), now);
        reopening = false;
        overdueSince = Long.MAX_VALUE;
        deliveriesExpectedUntil = counts.backlog() > 0 ? now + FIRST_DELIVERY_TIME : now;
        nextInspection = now + INSPECTION_INTERVAL;
        reviewInterval = FIRST_REVIEW;
        stalls.subscribed(now);
        suspects.inspected(counts, now);
        advance(now);
    }

    private int prefetchOn(QueueTraits traits, boolean keepsOrder) {
        if (settings.ordered()) {
            return orderedPrefetch;
        }
        if (settings.prefetch() > 0) {
            return settings.prefetch();
        }
        return keepsOrder
                ? orderedPrefetch
                : traits.temporary() ? Math.max(TEMPORARY_QUEUE_PREFETCH, settings.slots()) : prefetchRule.size();
    }

    void consuming(int number, int consumer, long now) {
        if (number == channel && open != null) {
            connectProblem = null;
            effects.startFinished();
            open.subscription.consuming(consumer);
            advance(now);
        }
    }

    /** The broker has closed the channel over the consumer's arguments, and the next channel has others. */
    void refusedArguments(int number, long now) {
        if (number == channel && open != null) {
            close(open, now);
            advance(now);
        }
    }

    void cancelled(int number, int consumer, long now) {
        if (number == channel && open != null) {
            open.subscription.cancelled(consumer, now);
            advance(now);
        }
    }

    /** @param outage whether the whole connection is gone, which is logged once for all listeners */
    void lost(int number, String why, boolean outage, long now) {
        if (number != channel || (open == null && phase != Phase.CONNECTING)) {
            return;
        }
        if (started && !outage && !why.equals(connectProblem)) {
            effects.cannotConsume(why);
        }
        long pause = outage || connectProblem == null ? RECONNECT_PAUSE : PAUSE_AFTER_REFUSAL;
        connectProblem = why;
        boolean wasOpen = open != null;
        if (open != null) {
            close(open, now);
        }
        // Even a stop connects once more to call a trial off, which the next process would take for a crash.
        reopening = wasOpen && detached.includesTrial();
        // The new number drops whatever else the lost channel has to say, and its deadline is the pause.
        channel++;
        enter(started || reopening ? Phase.CLOSING : Phase.STOPPED, now + pause, now);
        effects.startFinished();
        advance(now);
    }

    private void close(Open closing, long now) {
        // A larger prefetch is taken before anything runs, in each life of a crash loop too, and explains no crash.
        if (!closing.order.needsLargerPrefetch() && !closing.subscription.held().isEmpty()) {
            trials.sentMessagesBack(now);
        }
        closing.subscription.close(!closing.keepsOrder && settings.concurrency() > 1);
        open = null;
        closing.suspects.moving().forEach(delivery -> delivery.moving = false);
        for (Delivery delivery : closing.subscription.held()) {
            detach(delivery, now);
            // An Acknowledgment belongs to its channel. The message is handed on again, with a new one.
            if (acknowledges) {
                dispatcher.takeBackIfHandedOn(delivery, now);
            }
        }
        enter(Phase.CLOSING, now + CLOSE_TIME, now);
    }

    void closed(int number, long now) {
        if (number == channel && phase == Phase.CLOSING) {
            phaseDeadline = now;
            advance(now);
        }
    }

    /** No channel holds it any more. */
    private void detach(Delivery delivery, long now) {
        dispatcher.withdraw(delivery);
        if (delivery.hasRun || delivery.state == State.COPYING || delivery.receipt.isTrialDue()) {
            detached.add(delivery, now);
        } else {
            delivery.body.release();
        }
    }

    void delivered(int number, Delivery delivery, long now) {
        if (number != channel || open == null) {
            delivery.body.release();
            return;
        }
        arrivedFromWorkQueue(open, delivery.receipt, now);
        prefetchRule.received(delivery.body.length());
        admit(open, delivery, now);
        advance(now);
    }

    /** The marker of {@link Effects#announceSuspects} has come. */
    void suspectsAnnounced(int number, Receipt receipt, long now) {
        if (number == channel && open != null) {
            arrivedFromWorkQueue(open, receipt, now);
            open.subscription.acknowledgeAlone(receipt);
            open.suspects.mayHaveMore();
            advance(now);
        }
    }

    private void arrivedFromWorkQueue(Open on, Receipt receipt, long now) {
        on.subscription.arrived(receipt, now);
        on.suspects.activate(now);
        stalls.inspected(false);
        deliveriesExpectedUntil = receipt.returns() > 0 ? now + NEXT_REDELIVERY_TIME : now;
        if (on.keepsOrder) {
            on.order.arrived(receipt, now);
            if (on.order.needsLargerPrefetch() && !reopening) {
                orderedPrefetch = Math.min(2 * orderedPrefetch, PrefetchRule.AMPLE);
                deliveriesExpectedUntil = now;
                reopenWhenDrained(now);
            }
        }
    }

    private void reopenWhenDrained(long now) {
        reopening = true;
        enter(Phase.DRAINING, Math.min(stopDeadline, now + settings.ackTimeout().toNanos()), now);
    }

    /** @param suspect null if the suspect queue was empty */
    void fetched(int number, @Nullable Delivery suspect, long now) {
        if (number == channel && open != null) {
            if (suspect != null) {
                open.subscription.arrived(suspect.receipt, now);
                stalls.progressed(now);
            }
            open.suspects.fetched(suspect == null ? null : admit(open, suspect, now));
            advance(now);
        } else if (suspect != null) {
            suspect.body.release();
        }
    }

    private Delivery admit(Open on, Delivery arrived, long now) {
        Delivery delivery = detached.continuedBy(arrived);
        Receipt receipt = delivery.receipt;
        arrivals++;
        delivery.rank = receipt.isSuspect()
                ? Long.MIN_VALUE + (receipt.position() << 20) + (arrivals & 0xFFFFF)
                : on.keepsOrder ? ReturnOrder.rank(receipt, arrivals) : arrivals;
        delivery.receivedAt = now;
        delivery.alone |= receipt.trials() > 0;
        on.subscription.hold(delivery);
        if (delivery.state == State.SETTLED) {
            on.subscription.acknowledge(delivery, now);
            stalls.progressed(now);
        } else if (delivery.state == State.QUEUED) {
            dispatcher.add(delivery);
        }
        delivery.returnIsExplained = receipt.trials() > 0 && receipt.redelivered() && trials.explainsReturns(now);
        if (on.subscription.isNearLimit(delivery) || delivery.returnIsExplained) {
            on.suspects.reviewMoves();
        }
        return delivery;
    }

    void inspected(int number, QueueCounts counts, long now) {
        if (number == channel && open != null) {
            // A standby rightly gets nothing.
            stalls.inspected(
                    counts.backlog() > 0 && (counts.consumers() == 0 || open.subscription.isKnownToBeActive()));
            open.suspects.inspected(counts, now);
            advance(now);
        }
    }

    /**
     * A worker asks for work, and ends if there is none.
     *
     * @param previous the attempt that it has run, or null if it has just started
     * @param slotIsFree false while the stage of the previous attempt is unfinished
     */
    @Nullable
    Attempt nextAttempt(@Nullable Attempt previous, boolean slotIsFree, long now) {
        dispatcher.workerIsFree(previous);
        if (previous != null && slotIsFree) {
            dispatcher.freeSlotOf(previous, now);
        }
        Attempt attempt = null;
        for (Delivery next = startable(now); next != null; next = attempt == null ? startable(now) : null) {
            attempt = takeTurn(requireNonNull(open), next, now);
        }
        if (attempt == null) {
            dispatcher.workerLeaves();
        }
        advance(now);
        return attempt;
    }

    private @Nullable Delivery startable(long now) {
        Delivery next = dispatcher.peek(now);
        if (next == null || open == null || phase != Phase.CONSUMING || isDueForNewChannel()) {
            return null;
        }
        Subscription subscription = open.subscription;
        boolean inOrder = open.order.isComplete(now)
                && open.suspects.letsStart(next)
                && !subscription.isReturning()
                && subscription.letsStart(next)
                && !(open.keepsOrder && subscription.hasGap());
        // If the process died with acks withheld, a killer would never get to the front.
        boolean mayCrash = next.receipt.redelivered() && subscription.withholdsAcks();
        // A method that hands its messages on must not be given a whole fixed prefetch of them.
        boolean handedOnEnough =
                acknowledges && settings.prefetch() == 0 && dispatcher.openAttempts() >= prefetchRule.size();
        boolean needsOnlySlot =
                trials.stepFor(next, open.suspects.mayMove(now), now).needsOnlySlot();
        return inOrder && !mayCrash && !handedOnEnough && !(needsOnlySlot && dispatcher.isBusy()) ? next : null;
    }

    private @Nullable Attempt takeTurn(Open on, Delivery delivery, long now) {
        if (on.subscription.isNearLimit(delivery) && on.suspects.mayMove(now)) {
            on.suspects.reviewMoves();
            on.suspects.moveWhatIsDue(now);
            if (delivery.moving) {
                return null;
            }
        }
        TrialRule.Step step = trials.stepFor(delivery, on.suspects.mayMove(now), now);
        trials.hadItsTurn(delivery);
        switch (step) {
            case RUN, RUN_ALONE -> {
                return dispatcher.start(step.needsOnlySlot(), now);
            }
            case RECORD_TRIAL, RECORD_TRIAL_ALONE -> {
                dispatcher.reserve(step.needsOnlySlot()).state = State.RECORDING_TRIAL;
                on.suspects.move(delivery, delivery.receipt.trials() + 1);
            }
            case PARK -> {
                dispatcher.reserve(false);
                dispatcher.freeSlot();
                park(delivery, "Its handler was begun again and again and never returned: it ends the process.");
            }
        }
        return null;
    }

    private void park(Delivery delivery, String why) {
        copies.expect(delivery);
        effects.parkAsRedelivered(delivery, why);
    }

    /** The stage of an attempt has completed or timed out. */
    void slotFreed(Attempt attempt, long now) {
        dispatcher.freeSlotOf(attempt, now);
        advance(now);
    }

    /** Call once for each delivery of an attempt, and for each that is to be parked. */
    void settle(Delivery delivery, Disposition disposition, long now) {
        dispatcher.gotVerdict(delivery, now);
        stalls.progressed(now);
        if (disposition instanceof Disposition.Acknowledge) {
            failingKeys.succeeded(delivery, now);
            acknowledge(delivery, now);
        } else if (disposition instanceof Disposition.ReplaceByCopy replace) {
            failingKeys.parked(delivery, now);
            copies.publish(delivery, replace.copy());
        } else if (disposition instanceof Disposition.RetryInPlace retry) {
            boolean full = open != null && open.subscription.held().size() >= open.subscription.prefetch();
            runAgain(
                    delivery,
                    failingKeys.failed(delivery, full, now)
                            ? now
                            : now + retry.delay().toNanos());
        } else if (disposition instanceof Disposition.RetryAlone) {
            delivery.alone = true;
            runAgain(delivery, 0);
        } else {
            copies.remove(delivery);
            requeue(delivery, now);
        }
        advance(now);
    }

    private void acknowledge(Delivery delivery, long now) {
        delivery.state = State.SETTLED;
        dispatcher.releaseKeyOf(delivery);
        delivery.body.release();
        if (open != null) {
            open.subscription.acknowledge(delivery, now);
            if (delivery.receipt.trials() > 1) {
                // A fetch is a barrier: the next suspect must not end the process before the queue has this ack.
                open.suspects.mayHaveMore();
            }
        }
    }

    private void runAgain(Delivery delivery, long notBefore) {
        delivery.notBefore = notBefore;
        if (open != null && open.subscription.holds(delivery)) {
            dispatcher.again(delivery);
            return;
        }
        delivery.state = State.QUEUED;
        dispatcher.releaseKeyOf(delivery);
        if (!detached.contains(delivery)) {
            delivery.body.release();
        }
    }

    /** Through the broker another instance may get it, but each return counts against a delivery limit. */
    private void requeue(Delivery delivery, long now) {
        delivery.requeues = started ? delivery.requeues + 1 : 0;
        if (delivery.requeues >= MAX_REQUEUES) {
            park(delivery, "It was requeued " + MAX_REQUEUES + " times in a row.");
            return;
        }
        runAgain(delivery, now + REQUEUE_PAUSE.after(delivery.requeues).toNanos());
        if (open != null
                && phase == Phase.CONSUMING
                && open.subscription.holds(delivery)
                && delivery.requeues <= REQUEUES_THROUGH_BROKER
                && !open.keepsOrder
                && !delivery.moving
                && !delivery.receipt.isSuspect()
                && !open.subscription.isNearLimit(delivery)) {
            delivery.notBefore = 0;
            returnToBroker(open, delivery, now);
        }
    }

    private void returnToBroker(Open on, Delivery delivery, long now) {
        on.subscription.returnToBroker(delivery);
        detach(delivery, now);
    }

    /** @param problem null if the copy for a retry queue or the dead-letter queue is confirmed */
    void copied(Delivery delivery, @Nullable String problem, long now) {
        if (problem == null) {
            copies.remove(delivery);
            acknowledge(delivery, now);
        } else {
            copies.failed(delivery, problem, now);
        }
        advance(now);
    }

    void moved(int number, Delivery delivery, boolean confirmed, long now) {
        if (number == channel && open != null && open.suspects.moving().contains(delivery)) {
            endMove(open, delivery, confirmed, now);
        } else if (open != null && confirmed) {
            open.suspects.mayHaveMore();
        }
        advance(now);
    }

    private void endMove(Open on, Delivery delivery, boolean confirmed, long now) {
        // One that was settled meanwhile is remembered too, so that its copy is acknowledged without a run.
        if (confirmed && (on.subscription.acknowledge(delivery, now) || delivery.state == State.SETTLED)) {
            detach(delivery, now);
            stalls.progressed(now);
        } else if (delivery.state == State.RECORDING_TRIAL) {
            dispatcher.freeSlot();
            dispatcher.again(delivery);
        }
        on.suspects.moveEnded(delivery, confirmed, now);
    }

    /**
     * Call when asked to, and about once a second.
     *
     * @param canPublish false during an outage or an alarm
     */
    void tick(boolean canPublish, long now) {
        nextTick = now >= nextTick ? Long.MAX_VALUE : nextTick;
        dispatcher.endDelays(now);
        if (now >= nextReview) {
            nextReview = now + reviewInterval;
            dispatcher.enforceAckTimeout(now);
            detached.expire(now);
            failingKeys.expire(now);
            copies.due(now).forEach(this::copyAgain);
            if (open != null) {
                review(open, canPublish, now);
            } else if (phase == Phase.CONNECTING && now >= phaseDeadline) {
                lost(channel, "the broker does not answer", false, now);
            }
        }
        if (open != null) {
            open.subscription.enforceResizeDeadline(now);
            open.subscription.flushDueAcks(now);
        }
        advance(now);
    }

    /** While its copy cannot be confirmed a delivery is kept, and the handler does not run again. */
    private void copyAgain(Delivery delivery) {
        boolean keep = open != null
                && open.subscription.holds(delivery)
                && (phase == Phase.CONSUMING || open.subscription.isNearLimit(delivery));
        if (keep) {
            copies.publish(delivery, requireNonNull(delivery.copy));
        } else {
            copies.remove(delivery);
            delivery.attempts = delivery.historyAsReceived().attempts();
            runAgain(delivery, 0);
        }
    }

    private void review(Open on, boolean canPublish, long now) {
        Subscription subscription = on.subscription;
        Collection<Delivery> held = subscription.held();
        if (!canPublish) {
            List.copyOf(on.suspects.moving()).forEach(delivery -> endMove(on, delivery, false, now));
        }
        for (Delivery delivery : subscription.dueToReturn(now)) {
            trials.sentMessagesBack(now);
            returnToBroker(on, delivery, now);
        }
        if (arrivals > 0) {
            reviewInterval = Math.min(2 * reviewInterval, REVIEW_INTERVAL);
            prefetchRule.review(held.size(), subscription.heldBytes(), now);
        }
        if (phase == Phase.DRAINING) {
            long wait = settings.concurrency() == 1 ? HAND_BACK_IN_ORDER_AFTER : HAND_BACK_AFTER;
            if (!on.keepsOrder && now - phaseSince >= wait) {
                subscription.beginReturning();
            }
        } else {
            boolean automatic = settings.prefetch() == 0 && !on.keepsOrder && !subscription.traits.temporary();
            subscription.resizeTo(automatic ? prefetchRule.size() : subscription.prefetch(), now);
        }
        if (started) {
            watchProgress(on, now);
        }
    }

    private void watchProgress(Open on, long now) {
        Collection<Delivery> held = on.subscription.held();
        if (now >= nextInspection) {
            nextInspection = now + INSPECTION_INTERVAL;
            effects.inspectQueues();
        }
        if (dispatcher.openAttempts() > 0 || dispatcher.hasDelayed() || !copies.isEmpty()) {
            stalls.progressed(now);
        }
        if (stalls.review(!held.isEmpty(), now)) {
            lost(channel, requireNonNull(stalls.problem()), false, now);
        } else if (phase == Phase.CONSUMING) {
            // What is near its limit and cannot be moved must stay, so the work goes on.
            boolean overdue = hasWaitedTooLong(held, now) && held.stream().noneMatch(on.subscription::isNearLimit);
            overdueSince = overdue ? Math.min(overdueSince, now) : Long.MAX_VALUE;
            if (isDueForNewChannel()) {
                reopenWhenDrained(now);
            }
        }
    }

    /** The drain would have to wait for the handlers that were running, so until they end other keys may go on. */
    private boolean isDueForNewChannel() {
        return overdueSince != Long.MAX_VALUE && !dispatcher.hasLiveAttemptFrom(overdueSince);
    }

    /** The broker's consumer timeout runs from the delivery, and ends the channel with whatever is running on it. */
    private boolean hasWaitedTooLong(Collection<Delivery> held, long now) {
        long limit = Math.max(settings.ackTimeout().toNanos(), LEAST_HOLDING_TIME);
        return held.stream()
                .takeWhile(delivery -> now - delivery.receivedAt >= limit)
                .anyMatch(delivery -> delivery.state == State.QUEUED || delivery.state == State.DELAYED);
    }

    /** Does whatever the last event has made possible. */
    private void advance(long now) {
        if (open != null) {
            if (open.order.isComplete(now)) {
                open.suspects.moveWhatIsDue(now);
            }
            if (phase == Phase.CONSUMING) {
                open.suspects.fetch(!dispatcher.isExclusive(), now);
            } else {
                drain(open, now);
            }
        }
        if (phase == Phase.CLOSING && now >= phaseDeadline) {
            if (started || reopening) {
                connect(now);
            } else {
                phase = Phase.STOPPED;
            }
        }
        if (!started && (phase == Phase.STOPPED ? isIdle() || now >= stopDeadline : now - CLOSE_TIME >= stopDeadline)) {
            finishStop();
        }
        if (dispatcher.mayStartWorker() && startable(now) != null) {
            dispatcher.startWorker();
        }
        askForTick(now);
    }

    private void drain(Open on, long now) {
        boolean mustEnlarge = on.order.needsLargerPrefetch();
        boolean nearLimit = on.subscription.traits.hasSuspectQueue()
                && on.subscription.held().stream().anyMatch(on.subscription::isNearLimit);
        if (nearLimit && !mustEnlarge) {
            // Even past the deadline: the close could make the broker drop them.
            if (!on.suspects.knowsLastPosition()) {
                on.suspects.fetch(true, now);
            }
            return;
        }
        on.suspects.callOffTrials(now);
        boolean fetching = !mustEnlarge && detached.includesTrial();
        if (fetching) {
            on.suspects.fetch(true, now);
        }
        boolean suspectsAreDone = !on.suspects.isBusy() && !(fetching && on.suspects.isWaitingForHolders());
        if (now >= phaseDeadline || (isIdle() && suspectsAreDone && now >= deliveriesExpectedUntil)) {
            // Messages can be moved in order only from a larger prefetch, so even a stop opens one.
            reopening = nearLimit || (mustEnlarge && detached.includesTrial());
            close(on, now);
        }
    }

    private boolean isIdle() {
        return !dispatcher.hasLiveAttemptFrom(Long.MAX_VALUE) && copies.isEmpty();
    }

    private void askForTick(long now) {
        long due = dispatcher.nextDeadline(now);
        boolean busy = !isIdle() || stopDeadline != Long.MAX_VALUE;
        if (open != null) {
            due = Math.min(due, open.subscription.nextDeadline());
            busy |= !open.subscription.held().isEmpty()
                    || open.subscription.isReturning()
                    || open.suspects.isWaitingForHolders()
                    || phase == Phase.DRAINING;
        } else if (phase == Phase.CLOSING) {
            due = Math.min(due, phaseDeadline);
        }
        due = Math.max(now, busy ? Math.min(due, nextReview) : due);
        if (due < nextTick) {
            nextTick = due;
            effects.tickAt(due);
        }
    }

    ListenerStatus status(long now) {
        String problem = Stream.of(connectProblem, copies.problem(), dispatcher.problem(now), stalls.problem())
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(null);
        return new ListenerStatus(
                started,
                started ? problem : null,
                open == null ? 0 : open.subscription.prefetch(),
                open == null ? 0 : open.subscription.held().size(),
                Duration.ofNanos(dispatcher.ageOfOldestAttempt(now)));
    }
}
