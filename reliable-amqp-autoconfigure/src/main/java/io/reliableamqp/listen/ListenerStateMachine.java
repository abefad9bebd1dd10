package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.broker.QueueTraits;
import io.reliableamqp.handler.ListenerSettings;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A listener's life: its channels here, and its deliveries in {@link DeliveryFlow}. Each method is an event; it changes the state and asks for {@link Effects}. It has no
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

    /** For an auto-delete queue, which the broker deletes when its consumer is cancelled. */
    private static final int TEMPORARY_QUEUE_PREFETCH = 50;

    enum Phase {
        STOPPED,
        CONNECTING,
        CONSUMING,
        /** Starts nothing, and closes the channel when what runs has finished. */
        DRAINING,
        CLOSING
    }

    private final ListenerSettings settings;
    private final long stopTimeout;
    private final Effects effects;
    private final PrefetchRule prefetchRule;
    private final Pause pause;
    private final Dispatcher dispatcher;
    private final DeliveryFlow flow;
    private final ChannelRenewal renewal;
    private final LookAhead lookAhead;
    private final StallDetector stalls = new StallDetector();

    private boolean started;
    private Phase phase = Phase.STOPPED;
    private int channel;
    private @Nullable OpenChannel open;
    private @Nullable String connectProblem;
    private long phaseSince;
    private long phaseDeadline;
    /** When a stop counts as finished, whatever still runs. */
    private long stopDeadline = Long.MAX_VALUE;

    /** Whether another channel follows this one, even if the listener is stopped. */
    private boolean reopening;

    private long deliveriesExpectedUntil;
    private long nextInspection;
    private long nextReview;
    private long reviewInterval = REVIEW_INTERVAL;
    private long nextTick = Long.MAX_VALUE;

    ListenerStateMachine(
            ListenerSettings settings, boolean acknowledges, int maxWorkers, Duration stopTimeout, Effects effects) {
        this.settings = settings;
        this.stopTimeout = stopTimeout.toNanos();
        this.effects = effects;
        this.prefetchRule = new PrefetchRule(settings, acknowledges);
        this.pause = new Pause(effects);
        this.dispatcher = new Dispatcher(settings, maxWorkers, prefetchRule, pause, effects);
        this.renewal = new ChannelRenewal(settings, dispatcher);
        this.lookAhead = new LookAhead(settings, dispatcher, pause);
        this.flow = new DeliveryFlow(settings, acknowledges, prefetchRule, dispatcher, pause, stalls, effects);
    }

    void start(long now) {
        started = true;
        flow.resumed();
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
        flow.forgetRequeues(open);
        if (open != null) {

            enter(Phase.DRAINING, stopDeadline, now);
        } else if (phase == Phase.CONNECTING && !reopening) {
            channel++;
            phase = Phase.STOPPED;
        } else if (phase == Phase.CLOSING) {
            phaseDeadline = Math.min(phaseDeadline, now + CLOSE_TIME);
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

    Phase phase() {
        return phase;
    }

    /** Null unless it is known to be the single active consumer, and means to stay so. */
    @Nullable
    Long activeSince() {
        return open == null || renewal.givesUpQueue()
                ? null
                : open.subscription().activeSince();
    }

    /** Lets the next instance in line have the queue, once the handlers that run have ended. */
    void giveUpQueue(long now) {
        if (open != null && phase == Phase.CONSUMING) {
            renewal.giveUpQueue();
            if (renewal.review(open, now)) {
                reopenWhenDrained(now);
            }
            advance(now);
        }
    }

    /** Whether this channel is still wanted. */
    boolean isOpening(int number) {
        return number == channel && phase == Phase.CONNECTING;
    }

    /** Call only while the channel {@link #isOpening is wanted}. */
    void opened(QueueTraits traits, QueueCounts counts, long now) {
        boolean keepsOrder = settings.ordered() || traits.consumers() == QueueTraits.Consumers.SINGLE_ACTIVE;
        Subscription subscription = new Subscription(traits, prefetchOn(traits, keepsOrder), effects);
        open = new OpenChannel(
                subscription,
                new SuspectQueue(subscription, keepsOrder, settings.batchSize(), effects),
                new ReturnOrder(subscription.prefetch(), keepsOrder && lookAhead.mayEnlarge(), traits.lastSafeReturn()),
                keepsOrder);
        enter(started ? Phase.CONSUMING : Phase.DRAINING, Math.min(stopDeadline, now + stopTimeout), now);
        reopening = false;
        renewal.opened();
        deliveriesExpectedUntil = counts.backlog() > 0 ? now + FIRST_DELIVERY_TIME : now;
        nextInspection = now + INSPECTION_INTERVAL;
        reviewInterval = FIRST_REVIEW;
        stalls.subscribed(now);
        open.suspects().inspected(counts, now);
        advance(now);
    }

    private int prefetchOn(QueueTraits traits, boolean keepsOrder) {
        if (keepsOrder) {
            return lookAhead.prefetch();
        }
        if (settings.prefetch() > 0) {
            return settings.prefetch();
        }
        return traits.temporary() ? Math.max(TEMPORARY_QUEUE_PREFETCH, settings.slots()) : prefetchRule.size();
    }

    void consuming(int number, int consumer, long now) {
        if (number == channel && open != null) {
            connectProblem = null;
            effects.startFinished();
            open.subscription().consuming(consumer);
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
            open.subscription().cancelled(consumer, now);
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
            pause = started ? Math.max(pause, open.subscription().pauseAfterLoss()) : pause;
            close(open, now);
        }
        // Even a stop connects once more to call a trial off, which the next process would take for a crash.
        reopening = wasOpen && flow.hasTrialToCallOff();
        // The new number drops whatever else the lost channel has to say, and its deadline is the pause.
        channel++;
        enter(started || reopening ? Phase.CLOSING : Phase.STOPPED, now + pause, now);
        effects.startFinished();
        advance(now);
    }

    private void close(OpenChannel closing, long now) {
        closing.subscription().close(!closing.keepsOrder() && settings.concurrency() > 1);
        lookAhead.closing(closing);
        open = null;
        flow.channelClosed(closing, now);
        enter(Phase.CLOSING, now + CLOSE_TIME, now);
    }

    void closed(int number, long now) {
        if (number == channel && phase == Phase.CLOSING) {
            phaseDeadline = now;
            advance(now);
        }
    }

    void delivered(int number, Delivery delivery, long now) {
        if (number != channel || open == null) {
            delivery.body.release();
            return;
        }
        arrivedFromWorkQueue(open, delivery.receipt, now);
        if (lookAhead.takes(delivery.receipt)) {
            prefetchRule.received(delivery.body.length());
            flow.admit(open, delivery, now);
        } else {
            open.subscription().leaveUntouched(delivery);
        }
        advance(now);
    }

    /** The marker of {@link Effects#announceSuspects} has come. */
    void suspectsAnnounced(int number, Receipt receipt, long now) {
        if (number == channel && open != null) {
            arrivedFromWorkQueue(open, receipt, now);
            open.subscription().acknowledgeAlone(receipt);
            open.suspects().mayHaveMore();
            advance(now);
        }
    }

    private void arrivedFromWorkQueue(OpenChannel on, Receipt receipt, long now) {
        on.subscription().arrived(receipt, now);
        on.suspects().activate(now);
        stalls.inspected(false);
        deliveriesExpectedUntil = receipt.returns() > 0 ? now + NEXT_REDELIVERY_TIME : now;
        if (on.keepsOrder()) {
            on.order().arrived(receipt, now);
            if (on.order().needsLargerPrefetch() && !reopening) {
                lookAhead.enlarge();
                deliveriesExpectedUntil = now;
                reopenWhenDrained(now);
            }
        }
    }

    private void reopenWhenDrained(long now) {
        reopening = true;
        enter(Phase.DRAINING, Math.min(stopDeadline, now + settings.ackTimeout().toNanos()), now);
    }

    /** The answer to a fetch, or the last part of it. Null if the suspect queue was empty. */
    void fetched(int number, @Nullable Delivery suspect, long now) {
        if (suspect != null) {
            fetchedAhead(number, suspect, now);
        }
        if (number == channel && open != null) {
            open.suspects().answered(suspect == null);
            advance(now);
        }
    }

    /** One of several suspects with which a fetch is answered. */
    void fetchedAhead(int number, Delivery suspect, long now) {
        if (number == channel && open != null) {
            open.subscription().arrived(suspect.receipt, now);
            stalls.progressed(now);
            // A drain starts nothing, and calls the trial off instead.
            Dispatcher.Load handlers = phase == Phase.CONSUMING ? dispatcher.load() : Dispatcher.Load.IDLE;
            open.suspects().fetched(flow.admit(open, suspect, now), handlers, now);
        } else {
            suspect.body.release();
        }
    }

    void inspected(int number, QueueCounts counts, long now) {
        if (number == channel && open != null) {
            // A standby rightly gets nothing.
            stalls.inspected(counts.backlog() > 0
                    && (counts.consumers() == 0 || open.subscription().isKnownToBeActive()));
            open.suspects().inspected(counts, now);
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
            attempt = flow.takeTurn(requireNonNull(open), next, now);
        }
        if (attempt == null) {
            dispatcher.workerLeaves();
        }
        advance(now);
        return attempt;
    }

    private @Nullable Delivery startable(long now) {
        return open == null || phase != Phase.CONSUMING || renewal.isDue() ? null : flow.startable(open, now);
    }

    /** The stage of an attempt has completed or timed out. */
    void slotFreed(Attempt attempt, long now) {
        dispatcher.freeSlotOf(attempt, now);
        advance(now);
    }

    /** The application has ended an attempt that had its verdict, or was taken back. */
    void lateVerdict(Attempt attempt, long now) {
        dispatcher.lostHandOffs.ended(attempt, now);
        advance(now);
    }

    Blame blame(Delivery delivery, String cause, long now) {
        return flow.blame(open, delivery, cause, now);
    }

    /** Returns how long the next item of a sender's batch must wait for the rate limit. */
    long takeTurnForItem(long now) {
        return dispatcher.takeTurnWithin(now);
    }

    /** An attempt has not called the method, so it does not count against the rate limit. */
    void notCalled() {
        dispatcher.giveTurnBack();
    }

    /** Call once for each delivery of an attempt, and for each that is to be parked. */
    void settle(Delivery delivery, Disposition disposition, long now) {
        flow.settle(open, delivery, disposition, !started, now);
        advance(now);
    }

    /** @param problem null if the copy for a retry queue or the dead-letter queue is confirmed */
    void copied(Delivery delivery, @Nullable String problem, long now) {
        flow.copied(open, delivery, problem, now);
        advance(now);
    }

    void moved(int number, Delivery delivery, boolean confirmed, long now) {
        if (number == channel && open != null && open.suspects().moving().contains(delivery)) {
            flow.moved(open, delivery, confirmed, now);
        } else if (open != null && confirmed) {
            open.suspects().mayHaveMore();
        }
        advance(now);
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
            flow.review(open, phase != Phase.CONSUMING, canPublish, now);
            if (open != null) {
                review(open, now);
            } else if (phase == Phase.CONNECTING && now >= phaseDeadline) {
                effects.replaceSilentConnection();
                lost(channel, "the broker does not answer", false, now);
            }
        }
        if (open != null) {
            open.subscription().enforceResizeDeadline(now);
            open.subscription().flushDueAcks(now);
        }
        advance(now);
    }

    private void review(OpenChannel on, long now) {
        Subscription subscription = on.subscription();
        HeldDeliveries held = subscription.held();
        if (flow.hasHadDeliveries()) {
            reviewInterval = Math.min(2 * reviewInterval, REVIEW_INTERVAL);
            if (now >= dispatcher.opensAt()) {
                prefetchRule.turnUnusedBeside(dispatcher.openAttempts());
            }
            prefetchRule.review(held.size(), subscription.held().bytes(), pause.status(now) != null, now);
        }
        if (phase == Phase.DRAINING) {
            long wait = settings.concurrency() == 1 ? HAND_BACK_IN_ORDER_AFTER : HAND_BACK_AFTER;
            if (!on.keepsOrder() && now - phaseSince >= wait) {
                subscription.beginReturning();
            }
        } else {
            boolean automatic = settings.prefetch() == 0 && !on.keepsOrder() && !subscription.traits.temporary();
            subscription.resizeTo(automatic ? prefetchRule.size() : subscription.prefetch(), now);
            lookAhead.review(on, now);
        }
        if (started) {
            watchProgress(on, now);
        }
    }

    private void watchProgress(OpenChannel on, long now) {
        if (now >= nextInspection) {
            nextInspection = now + INSPECTION_INTERVAL;
            effects.inspectQueues();
        }

        if (stalls.review(!on.subscription().held().isEmpty(), now)) {
            lost(channel, requireNonNull(stalls.problem()), false, now);
        } else if (phase == Phase.CONSUMING && renewal.review(on, now)) {
            reopenWhenDrained(now);
        }
    }

    /** Does whatever the last event has made possible. */
    private void advance(long now) {
        if (open != null) {
            if (open.order().isComplete(now)) {
                open.suspects().moveWhatIsDue(now);
            }
            if (phase == Phase.CONSUMING && lookAhead.mustWiden(open)) {
                reopenWhenDrained(now);
            }
            if (phase == Phase.CONSUMING) {
                open.suspects().fetch(dispatcher.load(), now);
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
        if (!started
                && (phase == Phase.STOPPED ? flow.isIdle() || now >= stopDeadline : now - CLOSE_TIME >= stopDeadline)) {
            finishStop();
        }
        if (dispatcher.mayStartWorker() && startable(now) != null) {
            dispatcher.startWorker();
        }
        askForTick(now);
    }

    private void drain(OpenChannel on, long now) {
        boolean mustEnlarge = on.order().needsLargerPrefetch();
        boolean nearLimit = on.subscription().traits.hasSuspectQueue()
                && on.subscription().held().stream().anyMatch(on.subscription()::isNearLimit);
        if (nearLimit && !mustEnlarge) {
            // Even past the deadline: the close could make the broker drop them.
            if (!on.suspects().knowsLastPosition()) {
                on.suspects().fetch(Dispatcher.Load.IDLE, now);
            }
            return;
        }
        on.suspects().callOffTrials(now);
        boolean fetching = !mustEnlarge && flow.hasTrialToCallOff();
        if (fetching) {
            on.suspects().fetch(Dispatcher.Load.IDLE, now);
        }
        boolean suspectsAreDone = !on.suspects().isBusy()
                && (mustEnlarge || !on.suspects().holdsLaterTrial())
                && !(fetching && on.suspects().isWaitingForHolders());
        if (now >= phaseDeadline || (flow.isIdle() && suspectsAreDone && now >= deliveriesExpectedUntil)) {
            // Messages can be moved in order only from a larger prefetch, so even a stop opens one.
            reopening = nearLimit || (mustEnlarge && flow.hasTrialToCallOff());
            close(on, now);
        }
    }

    private void askForTick(long now) {
        long due = dispatcher.nextDeadline(now);
        boolean busy = !flow.isIdle() || stopDeadline != Long.MAX_VALUE;
        if (open != null) {
            due = Math.min(due, open.subscription().nextDeadline());
            busy |= !open.subscription().held().isEmpty()
                    || open.subscription().isReturning()
                    || open.suspects().isWaitingForHolders()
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

    Duration untilNextStart(long now) {
        return Duration.ofNanos(dispatcher.untilNextStart(now));
    }

    void shortenWaits(long nanos, long now) {
        dispatcher.shortenWaits(open == null ? List.of() : open.subscription().held(), nanos, now);
        advance(now);
    }

    void forgetWaits(long now) {
        shortenWaits(Long.MAX_VALUE, now);
        pause.succeeded(now, now);
    }

    ListenerStatus status(long now) {
        String problem = Stream.of(connectProblem, flow.problem(now), lookAhead.problem(), stalls.problem())
                .filter(Objects::nonNull)
                .findFirst()
                .orElse(null);
        return new ListenerStatus(
                started,
                started ? problem : null,
                started ? flow.waiting(open, now) : null,
                open == null ? 0 : open.subscription().prefetch(),
                open == null ? 0 : open.subscription().held().size(),
                Duration.ofNanos(dispatcher.ageOfOldestAttempt(now)));
    }
}
