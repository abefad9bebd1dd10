package io.reliableamqp.listen;

import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/** The end of a subscription: what runs may finish, and closing the channel then hands back the rest, in order. */
final class Retirement {

    private static final Duration ANSWER_TIME = Duration.ofSeconds(2);
    private static final Duration PATIENCE = Duration.ofSeconds(1);
    private static final Duration PATIENCE_FOR_ORDER = Duration.ofSeconds(5);
    private static final Duration ACKS_PASSED_ON = Duration.ofMillis(100);
    private static final Duration HAND_BACK_PAUSE = Duration.ofMillis(30);
    private static final int HAND_BACK_STEP = 16;

    /** Completes when others may have what was not started, which can be long before the channel closes. */
    final CompletableFuture<Void> handedBack = new CompletableFuture<>();

    final CompletableFuture<Void> closed = new CompletableFuture<>();

    private final Subscription subscription;
    private final Acks acks;
    private final ListenerSettings settings;
    private final Executor threads;

    Retirement(Subscription subscription, Acks acks, ListenerSettings settings, Executor threads) {
        this.subscription = subscription;
        this.acks = acks;
        this.settings = settings;
        this.threads = threads;
    }

    /** Blocks for at most that long, and a moment more for the broker's answer. */
    void run(Duration limit) {
        long began = System.nanoTime();
        Duration patience = settings.concurrency() == 1 ? PATIENCE_FOR_ORDER : PATIENCE;
        if (!settings.ordered() && limit.compareTo(patience) > 0 && !Wait.until(this::isDone, patience)) {
            threads.execute(this::handBackEarly);
        }
        Wait.until(this::isDone, limit.minusNanos(System.nanoTime() - began));
        Wait.finished(CompletableFuture.runAsync(this::close, threads), ANSWER_TIME);
        closed.complete(null);
        handedBack.complete(null);
    }

    private boolean isDone() {
        return subscription.held() == 0 || isGone();
    }

    private boolean isGone() {
        return !subscription.isOpen();
    }

    /** A slow handler keeps the channel open, and other consumers should not have to wait for it. */
    private void handBackEarly() {
        subscription.cancel();
        // RabbitMQ 3 shuffles returns that come in a rush.
        boolean more = true;
        while (more && !Wait.until(this::isGone, HAND_BACK_PAUSE)) {
            more = acks.returnUnhandled(HAND_BACK_STEP);
        }
        handedBack.complete(null);
    }

    /** The broker forgets the acks that a closing channel has not yet passed on to a quorum queue. */
    private void close() {
        acks.flush();
        // Cancelling waits for the queue, but would let a standby consumer overtake what this one still holds.
        if (settings.ordered() || settings.concurrency() == 1 || !subscription.cancel()) {
            Wait.until(this::isGone, ACKS_PASSED_ON);
        }
        ManagedConnection.closeQuietly(subscription.getChannel());
    }
}
