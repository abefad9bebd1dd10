package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MINUTES;

import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.listen.Delivery.State;

/** Decides when a working channel must be replaced: before the broker's consumer timeout, or for a {@link HandOver}. */
final class ChannelRenewal {
    private static final long LEAST_HOLDING_TIME = MINUTES.toNanos(1);

    private final long ackTimeout;
    private final Dispatcher dispatcher;
    private final Pause pause;
    private long overdueSince = Long.MAX_VALUE;

    ChannelRenewal(ListenerSettings settings, Dispatcher dispatcher, Pause pause) {
        this.ackTimeout = settings.ackTimeout().toNanos();
        this.dispatcher = dispatcher;
        this.pause = pause;
    }

    void opened() {
        overdueSince = Long.MAX_VALUE;
    }

    /** Returns whether the channel should now be drained and replaced. */
    boolean review(OpenChannel on, long now) {
        Subscription subscription = on.subscription();
        if (subscription.holdsUpItsPin() && (dispatcher.hasOnlyWaitingKeys(now) || isStarved(subscription, now))) {
            on.suspects().makeRoom();
        }
        // What is near its limit and cannot be moved must stay, so the work goes on.
        boolean overdue = (hasWaitedTooLong(on, now) || shouldMakeWay(subscription, now))
                && subscription.held().stream().noneMatch(subscription::isNearLimit);
        overdueSince = overdue ? Math.min(overdueSince, now) : Long.MAX_VALUE;
        return isDue() || (overdue && !on.keepsOrder());
    }

    /** Keys that wait for their retries must not hold up a {@link HandOver}, nor a pin outlast its suspects. */
    private boolean shouldMakeWay(Subscription subscription, long now) {
        if (!subscription.handOver.isPinned()) {
            return !subscription.held().isEmpty() && isStarved(subscription, now);
        }
        // Another return would make suspects again.
        return subscription.handOver.pinIsSpent()
                && dispatcher.ageOfOldestAttempt(now) < ackTimeout
                && subscription.held().stream()
                        .noneMatch(each -> subscription.returnsToSpare(each) <= 1
                                || each.receipt.redelivered()
                                || each.receipt.isSuspect()
                                || each.attempts > 0);
    }

    /** Only a new message may be able to end a pause. A handler that ignores its interrupt still has its key. */
    private boolean isStarved(Subscription subscription, long now) {
        return subscription.handOver.isAwaited(now)
                && dispatcher.openAttempts() == 0
                && (pause.status(now) != null ? !pause.wasAskedFor(now) : now >= dispatcher.opensAt());
    }

    /** The drain would have to wait for the handlers that were running, so until they end other keys may go on. */
    boolean isDue() {
        return overdueSince != Long.MAX_VALUE && !dispatcher.hasLiveAttemptFrom(overdueSince);
    }

    /** The broker's consumer timeout runs from the delivery, and ends the channel with whatever is running on it. */
    private boolean hasWaitedTooLong(OpenChannel on, long now) {
        // Half leaves the handler all of its own time. Where order is kept, retry delays may need the whole.
        long limit = Math.max(ackTimeout / (on.keepsOrder() ? 1 : 2), LEAST_HOLDING_TIME);
        return on.subscription().held().stream()
                .takeWhile(delivery -> now - delivery.receivedAt >= limit)
                .anyMatch(delivery -> delivery.state == State.QUEUED || delivery.state == State.DELAYED);
    }
}
