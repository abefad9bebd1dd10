package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MINUTES;

import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.listen.Delivery.State;

/** Decides when a working channel must be replaced: before the broker's consumer timeout, or to give up its queue. */
final class ChannelRenewal {

    private static final long LEAST_HOLDING_TIME = MINUTES.toNanos(1);

    private final long ackTimeout;
    private final Dispatcher dispatcher;
    private long overdueSince = Long.MAX_VALUE;
    private boolean givesUpQueue;

    ChannelRenewal(ListenerSettings settings, Dispatcher dispatcher) {
        this.ackTimeout = settings.ackTimeout().toNanos();
        this.dispatcher = dispatcher;
    }

    void opened() {
        overdueSince = Long.MAX_VALUE;
        givesUpQueue = false;
    }

    void giveUpQueue() {
        givesUpQueue = true;
    }

    boolean givesUpQueue() {
        return givesUpQueue;
    }

    /** Returns whether the channel should now be drained and replaced. */
    boolean review(OpenChannel on, long now) {
        Subscription subscription = on.subscription();
        // A handler that ignores its interrupt still has its key, which the next instance would not know.
        boolean makesWay = givesUpQueue && dispatcher.ageOfOldestAttempt(now) < ackTimeout;
        // What is near its limit and cannot be moved must stay, so the work goes on.
        boolean overdue = (makesWay || hasWaitedTooLong(on, now))
                && subscription.held().stream().noneMatch(subscription::isNearLimit);
        overdueSince = overdue ? Math.min(overdueSince, now) : Long.MAX_VALUE;
        return isDue() || (overdue && !on.keepsOrder());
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
