package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.listen.Delivery.State;
import io.reliableamqp.support.Backoff;
import java.time.Duration;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The states of a listener's deliveries: from arrival, through their turns, to the ack. It outlives channels, so where a
 * method takes a channel that may be null, the delivery may have lost its own.
 */
final class DeliveryFlow {
    private static final int MAX_REQUEUES = 6;
    private static final int REQUEUES_THROUGH_BROKER = 3;
    private static final Duration WAIT_IN_PLACE = Duration.ofSeconds(1);
    private static final Backoff REQUEUE_PAUSE = new Backoff(Duration.ofMillis(20), Duration.ofSeconds(1));

    private final int configuredPrefetch;

    private final boolean acknowledges;
    private final Effects effects;
    private final PrefetchRule prefetchRule;
    private final Dispatcher dispatcher;
    private final Pause pause;
    private final StallDetector stalls;
    private final TrialRule trials;
    private final FailingKeys failingKeys;
    private final PendingCopies copies;
    private final DetachedDeliveries detached = new DetachedDeliveries();
    private long arrivals;

    DeliveryFlow(
            ListenerSettings settings,
            boolean acknowledges,
            PrefetchRule prefetchRule,
            Dispatcher dispatcher,
            Pause pause,
            StallDetector stalls,
            Effects effects) {
        this.acknowledges = acknowledges;

        this.configuredPrefetch = settings.prefetch();
        this.effects = effects;
        this.prefetchRule = prefetchRule;
        this.dispatcher = dispatcher;
        this.pause = pause;
        this.stalls = stalls;
        this.trials = new TrialRule(settings);
        this.failingKeys = new FailingKeys(settings);
        this.copies = new PendingCopies(effects);
    }

    /** Returns the delivery that the channel now holds, which may be an earlier one that this continues. */
    Delivery admit(OpenChannel on, Delivery arrived, long now) {
        Delivery delivery = detached.continuedBy(arrived);
        Receipt receipt = delivery.receipt;
        arrivals++;
        delivery.rank = receipt.isSuspect()
                ? SuspectQueue.rank(receipt, arrivals)
                : on.keepsOrder() ? ReturnOrder.rank(receipt, arrivals) : arrivals;
        delivery.receivedAt = now;
        delivery.makesRoom = false;
        delivery.alone |= receipt.trials() > 0;
        delivery.trialIsVoid = receipt.trials() > 0 && receipt.redelivered() && trials.explainsReturns(now);
        on.subscription().held().add(delivery);
        if (delivery.state == State.QUEUED) {
            dispatcher.add(delivery);
        }
        if (on.subscription().isNearLimit(delivery) || delivery.trialIsVoid) {
            on.suspects().reviewMoves();
        }
        return delivery;
    }

    /** The delivery whose turn it is, unless something must come first. */
    @Nullable
    Delivery startable(OpenChannel on, long now) {
        if (on.subscription().held().hasUnknownKey()) {
            // No other message may go first.
            dispatcher.endSettingAside();
        }
        Delivery next = dispatcher.peek(now);
        if (next == null) {
            return null;
        }
        Subscription subscription = on.subscription();
        boolean inOrder = on.order().isComplete(now)
                && on.suspects().letsStart(next)
                && subscription.held().letsStart(next)
                && !subscription.isReturning()
                && !(on.keepsOrder() && subscription.hasGap());
        // If the process died with acks withheld, a killer would never get to the front.
        boolean awaitsAcks = next.receipt.redelivered() && subscription.withholdsAcks();

        boolean awaitsOthers =
                trials.stepFor(next, on.suspects().mayMove(now), now).needsOnlySlot() && dispatcher.isBusy();
        return inOrder && !awaitsAcks && !hasHandedOnEnough() && !awaitsOthers ? next : null;
    }

    /** To keep order a channel may hold more than a method that hands its messages on should be given. */
    private boolean hasHandedOnEnough() {
        return acknowledges
                && dispatcher.hasHandedOn(configuredPrefetch > 0 ? configuredPrefetch : prefetchRule.size());
    }

    /** For the delivery that {@link #startable} gave. Null if it is moved or parked instead of being run. */
    @Nullable
    Attempt takeTurn(OpenChannel on, Delivery delivery, long now) {
        SuspectQueue suspects = on.suspects();
        suspects.moveWhatIsDue(now);
        if (delivery.moving) {
            return null;
        }
        TrialRule.Step step = trials.stepFor(delivery, suspects.mayMove(now), now);
        trials.hadItsTurn(delivery);
        switch (step) {
            case RUN, RUN_ALONE -> {
                return dispatcher.start(step.needsOnlySlot(), now);
            }
            case RECORD_TRIAL, RECORD_TRIAL_ALONE -> {
                dispatcher.reserve(step.needsOnlySlot()).state = State.RECORDING_TRIAL;
                suspects.move(delivery, delivery.receipt.trials() + 1);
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

    /** Call before the delivery is settled, for a failure that {@code pauseOn} names. */
    Blame blame(@Nullable OpenChannel on, Delivery delivery, String cause, long now) {
        if (pause.blames(delivery.identity(), cause, now)) {
            return Blame.MESSAGE;
        }
        // Under orderBy, a way through a retry queue would change the order.
        boolean noRoom = on != null
                && delivery.key == null
                && dispatcher.countSetAside() + 1 >= on.subscription().prefetch();
        return noRoom ? Blame.DEPENDENCY_AND_NO_ROOM : Blame.DEPENDENCY;
    }

    /** @param stopping whether the listener is stopped or about to be */
    void settle(@Nullable OpenChannel on, Delivery delivery, Disposition disposition, boolean stopping, long now) {
        boolean handled = disposition instanceof Disposition.Acknowledge done && done.handled();
        dispatcher.gotVerdict(delivery, handled, now);
        if (handled) {
            failingKeys.succeeded(delivery, now);
        }
        stalls.progressed(now);
        delivery.postponed = disposition instanceof Disposition.Postpone;
        if (disposition instanceof Disposition.Acknowledge) {
            acknowledge(on, delivery, now);
        } else if (disposition instanceof Disposition.ReplaceByCopy replace) {
            failingKeys.parked(delivery, now);
            copies.publish(delivery, replace.copy());
        } else if (disposition instanceof Disposition.RetryInPlace retry) {
            boolean atOnce =
                    failingKeys.failed(delivery, on != null && on.subscription().isCrowded(), now);
            runAgain(on, delivery, atOnce ? now : now + retry.delay().toNanos());
        } else if (disposition instanceof Disposition.Postpone postpone) {
            long until = now + postpone.delay().toNanos();
            if (postpone.pauseCause() != null) {
                pause.until(until, postpone.pauseCause(), now);
            } else {
                dispatcher.preferOtherKeys();
            }
            runAgain(on, delivery, until);
        } else if (disposition instanceof Disposition.SetAside) {
            delivery.notBefore = 0;
            keep(on, delivery, dispatcher::setAside);

        } else if (disposition instanceof Disposition.RetryAlone) {
            delivery.alone = true;
            runAgain(on, delivery, 0);
        } else {
            copies.remove(delivery);
            requeue(on, delivery, stopping, now);
        }
    }

    private void acknowledge(@Nullable OpenChannel on, Delivery delivery, long now) {
        delivery.state = State.SETTLED;
        dispatcher.releaseKeyOf(delivery);
        delivery.body.release();
        if (on != null && on.subscription().acknowledge(delivery, now) && delivery.receipt.isLaterTrial()) {
            // A fetch is a barrier: the next suspect must not end the process before the queue has this ack.
            on.suspects().mayHaveMore();
        }
    }

    private void runAgain(@Nullable OpenChannel on, Delivery delivery, long notBefore) {
        delivery.notBefore = notBefore;
        keep(on, delivery, dispatcher::again);
    }

    /** @param ifHeld gives it its place, unless its channel is gone */
    private void keep(@Nullable OpenChannel on, Delivery delivery, Consumer<Delivery> ifHeld) {
        if (on != null && on.subscription().held().contains(delivery)) {
            ifHeld.accept(delivery);
            if (delivery.receipt.trials() > 0) {
                // It has passed its trial, and must not be blamed for a crash while it waits.
                delivery.trialIsVoid = true;
                on.suspects().reviewMoves();
            }
            return;
        }
        delivery.state = State.QUEUED;
        dispatcher.releaseKeyOf(delivery);
        if (!detached.contains(delivery)) {
            delivery.body.release();
        }
    }

    /** Through the broker another instance may get it, but each return counts against a delivery limit. */
    private void requeue(@Nullable OpenChannel on, Delivery delivery, boolean stopping, long now) {
        delivery.requeues = stopping ? 0 : delivery.requeues + 1;
        if (delivery.requeues >= MAX_REQUEUES) {
            park(delivery, "It was requeued " + MAX_REQUEUES + " times in a row.");
            return;
        }
        boolean throughBroker = on != null
                && !stopping
                && !on.keepsOrder()
                && delivery.requeues <= REQUEUES_THROUGH_BROKER
                && on.subscription().mayReturn(delivery);
        runAgain(
                on,
                delivery,
                throughBroker ? 0 : now + REQUEUE_PAUSE.after(delivery.requeues).toNanos());
        if (throughBroker) {
            returnToBroker(requireNonNull(on), delivery, now);
        }
    }

    /** Pausing and resuming is the way out of an absurdly long wait. */
    void resumed() {
        pause.tryAtOnce();
        detached.endPostponements();
    }

    /** Only requeues with no pause between them are a loop. */
    void forgetRequeues(@Nullable OpenChannel on) {
        detached.forgetRequeues();
        if (on != null) {
            on.subscription().held().forEach(delivery -> delivery.requeues = 0);
        }
    }

    private void returnToBroker(OpenChannel on, Delivery delivery, long now) {
        on.subscription().returnToBroker(delivery);
        detach(delivery, now);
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

    void channelClosed(OpenChannel closed, long now) {
        HeldDeliveries held = closed.subscription().held();
        // A larger prefetch is taken before anything runs, in each life of a crash loop too, and explains no crash.
        if (!closed.order().needsLargerPrefetch() && !held.isEmpty()) {
            trials.sentMessagesBack(now);
        }
        closed.suspects().moving().forEach(delivery -> delivery.moving = false);
        for (Delivery delivery : held) {
            detach(delivery, now);
            // An Acknowledgment belongs to its channel. The message is handed on again, with a new one.
            if (acknowledges) {
                dispatcher.takeBackIfHandedOn(delivery, now);
            }
        }
    }

    /** @param problem null if the copy for a retry queue or the dead-letter queue is confirmed */
    void copied(@Nullable OpenChannel on, Delivery delivery, @Nullable String problem, long now) {
        if (problem == null) {
            copies.remove(delivery);
            acknowledge(on, delivery, now);
        } else if (delivery.copy != null
                && delivery.copy.routingKey().equals(delivery.history().queue())) {
            // Its own queue may be full, and only handling this message would make room. It waits here instead.
            copies.remove(delivery);
            runAgain(on, delivery, now + WAIT_IN_PLACE.toNanos());
        } else {
            copies.failed(delivery, problem, now);
        }
    }

    void moved(OpenChannel on, Delivery delivery, boolean confirmed, long now) {
        if (confirmed && on.subscription().acknowledge(delivery, now)) {
            detach(delivery, now);
            stalls.progressed(now);
        } else if (delivery.state == State.RECORDING_TRIAL) {
            dispatcher.freeSlot();
            dispatcher.again(delivery);
        }
        on.suspects().moveEnded(delivery, confirmed, now);
    }

    /**
     * Call often while there is work.
     *
     * @param draining whether the channel is about to close
     */
    void review(@Nullable OpenChannel on, boolean draining, boolean canPublish, long now) {
        dispatcher.enforceAckTimeout(now);
        detached.expire(now);
        failingKeys.expire(now);
        copies.due(now).forEach(delivery -> copyAgain(on, delivery, draining));
        if (on == null) {
            return;
        }
        if (!canPublish) {
            List.copyOf(on.suspects().moving()).forEach(delivery -> moved(on, delivery, false, now));
        }
        for (Delivery delivery : on.subscription().dueToReturn(now)) {
            trials.sentMessagesBack(now);
            returnToBroker(on, delivery, now);
        }
        if (dispatcher.openAttempts() > 0 || hasHandedOnEnough() || dispatcher.isWaiting(now) || !copies.isEmpty()) {
            stalls.progressed(now);
        }
    }

    /** While its copy cannot be confirmed a delivery is kept, and the handler does not run again. */
    private void copyAgain(@Nullable OpenChannel on, Delivery delivery, boolean draining) {
        if (on != null
                && on.subscription().held().contains(delivery)
                && (!draining || on.subscription().isNearLimit(delivery))) {
            copies.publish(delivery, requireNonNull(delivery.copy));
        } else {
            copies.remove(delivery);
            delivery.attempts = delivery.historyAsReceived().attempts();
            runAgain(on, delivery, 0);
        }
    }

    /** Whether a trial that this process began is on record at the broker, and not on the current channel. */
    boolean hasTrialToCallOff() {
        return detached.includesTrial();
    }

    /** Null unless a deliberate wait keeps it from all other work. */
    ListenerStatus.@Nullable Wait waiting(@Nullable OpenChannel on, long now) {
        ListenerStatus.Wait paused = pause.status(now);
        Duration delay = on != null && on.subscription().isFull() ? dispatcher.allDelayedFor(now) : null;
        return paused != null || delay == null
                ? paused
                : new ListenerStatus.Wait(
                        "its prefetch is full of messages that failed or were postponed, and of their keys' next ones",
                        delay);
    }

    boolean hasHadDeliveries() {
        return arrivals > 0;
    }

    boolean isIdle() {
        return !dispatcher.hasLiveAttemptFrom(Long.MAX_VALUE) && copies.isEmpty();
    }

    @Nullable
    String problem(long now) {
        String ofCopies = copies.problem();
        return ofCopies != null ? ofCopies : dispatcher.problem(now);
    }
}
