package io.reliableamqp.publish;

import io.reliableamqp.PublishException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Outage;
import io.reliableamqp.broker.TopologyReconciler;
import io.reliableamqp.publish.PendingSend.Mode;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Ticker;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import java.util.function.ObjLongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Takes messages to one broker within one deadline and a bounded amount of memory.
 *
 * <p>A future gives the messages that no queue took and none had to, or fails with a {@link PublishException}. It
 * completes on the connection's reader thread or on the timer, so what depends on it must neither block nor be the
 * application's code.
 */
public final class Publisher {

    /** The bytes that may be unconfirmed. One destination gets at most three quarters of them. */
    public static final int ROOM = SendBudget.BYTES;

    private static final Duration SWEEP_INTERVAL = Duration.ofMillis(100);

    private final ManagedConnection connection;
    private final Duration timeout;
    private final Ticker sweeper;
    private final Writer writer;
    private final ConfirmHandler confirms;
    private final SendBudget budget = new SendBudget();
    private final Set<PendingSend> pending = ConcurrentHashMap.newKeySet();

    private volatile boolean closed;
    private volatile @Nullable BiConsumer<OutboundMessage, CompletableFuture<?>> witness;
    private volatile @Nullable ObjLongConsumer<@Nullable Throwable> meter;

    Publisher(ManagedConnection connection, Duration timeout, TopologyReconciler reconciler, Scheduler timer) {
        this.connection = connection;
        this.timeout = timeout;
        this.sweeper = new Ticker(timer, SWEEP_INTERVAL, this::sweep);
        this.writer = new Writer(connection, timeout, reconciler, timer);
        this.confirms = writer.confirms();
    }

    /** One like this, for another connection. */
    Publisher on(ManagedConnection other, TopologyReconciler reconciler, Scheduler timer) {
        Publisher twin = new Publisher(other, timeout, reconciler, timer);
        twin.witness = witness;
        twin.meter = meter;
        return twin;
    }

    /** Sends on a confirm channel. Blocks only while too much is unconfirmed. */
    public CompletableFuture<List<OutboundMessage>> publish(OutboundMessage message) {
        return publish(message, System.nanoTime());
    }

    /** With a timeout that started at this {@link System#nanoTime()}, so that several sends can share one deadline. */
    public CompletableFuture<List<OutboundMessage>> publish(OutboundMessage message, long began) {
        return measured(List.of(message), began, submit(List.of(message), Mode.CONFIRM, began, timeout));
    }

    /** For a caller with retries of its own: the first nack ends it. */
    public CompletableFuture<List<OutboundMessage>> offer(OutboundMessage message) {
        long began = System.nanoTime();
        return measured(List.of(message), began, submit(List.of(message), Mode.CONFIRM, began, timeout, true));
    }

    /** Sends in one transaction of the broker. Blocks only while too much is unconfirmed. */
    public CompletableFuture<List<OutboundMessage>> commit(List<OutboundMessage> messages) {
        return commit(messages, System.nanoTime());
    }

    /** With a timeout that started at this {@link System#nanoTime()}. */
    public CompletableFuture<List<OutboundMessage>> commit(List<OutboundMessage> messages, long began) {
        return measured(messages, began, submit(messages, Mode.COMMIT, began, timeout));
    }

    /** Publishes and rolls back, to learn whether the broker would refuse it. */
    public CompletableFuture<List<OutboundMessage>> rehearse(OutboundMessage message) {
        return submit(List.of(message), Mode.ROLLBACK, System.nanoTime(), timeout);
    }

    /** The meter is told of each message's failure, or null, and how many nanoseconds it took. It must not block. */
    public void onOutcome(ObjLongConsumer<@Nullable Throwable> meter) {
        this.meter = meter;
    }

    /** For the test kit, which is told of each message on the sending thread, with its outcome to come. */
    public void onSend(BiConsumer<OutboundMessage, CompletableFuture<?>> witness) {
        this.witness = witness;
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    private <T> CompletableFuture<T> measured(
            List<OutboundMessage> messages, long began, CompletableFuture<T> outcome) {
        BiConsumer<OutboundMessage, CompletableFuture<?>> told = witness;
        if (told != null) {
            messages.forEach(message -> told.accept(message, outcome));
        }
        ObjLongConsumer<@Nullable Throwable> current = meter;
        if (current != null) {
            outcome.whenComplete((returned, failure) -> {
                long nanos = System.nanoTime() - began;
                for (int i = 0; i < messages.size(); i++) {
                    current.accept(failure, nanos);
                }
            });
        }
        return outcome;
    }

    /** @param budgetWait until how long after {@code began} it may wait for the budget */
    CompletableFuture<List<OutboundMessage>> submit(
            List<OutboundMessage> messages, Mode mode, long began, Duration budgetWait) {
        return submit(messages, mode, began, budgetWait, false);
    }

    private CompletableFuture<List<OutboundMessage>> submit(
            List<OutboundMessage> messages, Mode mode, long began, Duration budgetWait, boolean endsAtNack) {
        UnconfirmedException hopeless = failureWithoutTrying(messages, began);
        if (hopeless != null) {
            return CompletableFuture.failedFuture(hopeless);
        }
        SendBudget.Claim claim = SendBudget.Claim.of(messages);
        if (!budget.acquire(claim, began + budgetWait.toNanos() - System.nanoTime())) {
            OutboundMessage first = messages.get(0);
            return CompletableFuture.failedFuture(
                    confirms.hasExpired(began)
                            ? timedOut(first)
                            : first.unconfirmed("too many sends are unconfirmed, and it could not wait.", null));
        }
        PendingSend send = new PendingSend(messages, mode, began, ended -> {
            pending.remove(ended);
            budget.release(claim);
        });
        send.endsAtNack = endsAtNack;
        pending.add(send);
        if (closed) {
            send.fail(Publisher::shutDown);
        } else {
            writer.submit(send);
            sweeper.keepTicking();
        }
        return send.outcome;
    }

    /** Null if the messages should be sent. */
    private @Nullable UnconfirmedException failureWithoutTrying(List<OutboundMessage> messages, long began) {
        Outage outage = connection.outage();
        if (confirms.hasExpired(began) || (outage != null && outage.hasLasted(timeout))) {
            return timedOut(messages.get(0));
        }
        if (Thread.currentThread().isInterrupted()) {
            return messages.get(0).unconfirmed("the thread was interrupted.", new InterruptedException());
        }
        OutboundMessage barred = confirms.silent().firstBarred(messages);
        return barred == null
                ? null
                : barred.unconfirmed(
                        "the broker has left an earlier message to this destination unanswered for over "
                                + Text.of(timeout) + ". A quorum queue may have lost its majority.",
                        null);
    }

    /** What a message of this size counts for against {@link #ROOM}. */
    public static long weight(long bytes) {
        return SendBudget.weight(bytes);
    }

    /** The timer keeps the deadlines, because the writer may be stuck in the socket. */
    private boolean sweep() {
        long now = System.nanoTime();
        long silence = now - confirms.lastHeard();
        long pingAfter = timeout.toNanos() / 4;
        if (silence > pingAfter && pending.stream().anyMatch(send -> now - send.began > pingAfter)) {
            writer.ping();
        }
        List<PendingSend> expired =
                pending.stream().filter(send -> confirms.hasExpired(send.began)).toList();
        if (!expired.isEmpty() && connection.outage() == null) {
            diagnose(expired, silence);
        }
        expired.forEach(send -> send.fail(this::timedOut));
        return !pending.isEmpty();
    }

    /** Finds out whether the connection, a channel or a destination is what does not answer. */
    private void diagnose(List<PendingSend> expired, long silence) {
        if (silence < timeout.toNanos() / 2) {
            expired.forEach(
                    send -> confirms.silent().addIf(send.destination, () -> writer.isSilenceOfItsDestination(send)));
        }
        writer.replaceStalledChannels();
        // If not even a ping has been answered since a send began, the connection is dead, though it looks open.
        expired.stream()
                .filter(send -> confirms.lastHeard() - send.began < SWEEP_INTERVAL.toNanos())
                .findAny()
                .ifPresent(send -> connection.replace(send.began, "the broker does not answer", null));
    }

    private UnconfirmedException timedOut(OutboundMessage message) {
        Outage outage = connection.outage();
        String obstacle = outage != null ? outage.description() : writer.channelShortage();
        return message.unconfirmed(
                "reliable-amqp.publisher.timeout (" + Text.of(timeout) + ") ran out"
                        + (obstacle == null ? " before the broker answered." : ", and " + obstacle),
                outage == null ? null : outage.cause());
    }

    private static UnconfirmedException shutDown(OutboundMessage message) {
        return message.unconfirmed("the application has shut down.", null);
    }

    /** The sends that have no outcome yet. */
    Set<PendingSend> pending() {
        return pending;
    }

    Optional<Destination> silentDestination() {
        return confirms.silent().any();
    }

    void close() {
        closed = true;
        writer.close();
        pending.forEach(send -> send.fail(Publisher::shutDown));
    }

    /** Waits for an outcome, which comes by its deadline, and throws a failure as the caller's own. */
    public static <T> T await(CompletableFuture<T> outcome) {
        try {
            return outcome.join();
        } catch (CompletionException e) {
            if (e.getCause() instanceof PublishException failure) {
                failure.fillInStackTrace();
                throw failure;
            }
            throw e;
        }
    }
}
