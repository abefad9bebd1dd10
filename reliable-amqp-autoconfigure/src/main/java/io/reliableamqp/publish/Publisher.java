package io.reliableamqp.publish;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.reliableamqp.PublishException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Outage;
import io.reliableamqp.broker.TopologyReconciler;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Ticker;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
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

    static final int MAX_UNCONFIRMED = 4096;
    /** The bytes that may be unconfirmed. */
    public static final int ROOM = 32 * 1024 * 1024;

    private static final Duration SWEEP = Duration.ofMillis(100);

    private final ManagedConnection link;
    private final Duration timeout;
    private final Ticker sweeper;
    private final Writer writer;

    private final Semaphore room = new Semaphore(ROOM, true);
    private final Set<PendingSend> open = ConcurrentHashMap.newKeySet();

    private volatile boolean closed;
    private volatile @Nullable ObjLongConsumer<@Nullable Throwable> meter;

    Publisher(ManagedConnection link, Duration timeout, TopologyReconciler reconciler, Scheduler timer) {
        this.link = link;
        this.timeout = timeout;
        this.sweeper = new Ticker(timer, SWEEP, SWEEP, this::sweep);
        this.writer = new Writer(link, timeout, reconciler, timer);
    }

    /** Sends on a confirm channel. Blocks only while too much is unconfirmed. */
    public CompletableFuture<List<OutboundMessage>> publish(OutboundMessage message) {
        return measured(List.of(message), false, timeout);
    }

    /** Like {@link #publish}, but never blocks: while too much is unconfirmed, it fails at once and sends nothing. */
    public CompletableFuture<List<OutboundMessage>> tryPublish(OutboundMessage message) {
        return measured(List.of(message), false, Duration.ZERO);
    }

    /** Sends in one transaction of the broker. Blocks only while too much is unconfirmed. */
    public CompletableFuture<List<OutboundMessage>> commit(List<OutboundMessage> messages) {
        return measured(messages, true, timeout);
    }

    /** The meter is told of each message's failure, or null, and how many nanoseconds it took. It must not block. */
    public void onOutcome(ObjLongConsumer<@Nullable Throwable> meter) {
        this.meter = meter;
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    private CompletableFuture<List<OutboundMessage>> measured(
            List<OutboundMessage> messages, boolean transactional, Duration wait) {
        long began = System.nanoTime();
        CompletableFuture<List<OutboundMessage>> outcome = submit(messages, transactional, began, wait);
        ObjLongConsumer<@Nullable Throwable> told = meter;
        if (told != null) {
            int count = messages.size();
            outcome.whenComplete((returned, failure) -> {
                long nanos = System.nanoTime() - began;
                for (int i = 0; i < count; i++) {
                    told.accept(failure, nanos);
                }
            });
        }
        return outcome;
    }

    /** Unseen by the meter. */
    CompletableFuture<List<OutboundMessage>> submit(
            List<OutboundMessage> messages, boolean transactional, long began, Duration wait) {
        Outage outage = link.outage();
        int weight = weigh(messages);
        try {
            if (outage != null && outage.hasLasted(timeout)) {
                return CompletableFuture.failedFuture(timedOut(messages.get(0)));
            }
            if (!(wait.isZero() ? room.tryAcquire(weight) : room.tryAcquire(weight, wait.toNanos(), NANOSECONDS))) {
                OutboundMessage first = messages.get(0);
                return CompletableFuture.failedFuture(
                        wait.isZero() ? first.unconfirmed("too many sends are unconfirmed.", null) : timedOut(first));
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return CompletableFuture.failedFuture(messages.get(0).unconfirmed("the thread was interrupted.", e));
        }
        PendingSend send = new PendingSend(messages, transactional, began, ended -> {
            open.remove(ended);
            room.release(weight);
        });
        open.add(send);
        if (closed) {
            send.fail(Publisher::shutDown);
        } else {
            writer.submit(send);
            sweeper.keepTicking();
        }
        return send.outcome;
    }

    /** A small message weighs as much as its share of the count, so one bound serves for both. */
    public static long weight(long bytes) {
        return Math.max(bytes, ROOM / MAX_UNCONFIRMED);
    }

    private static int weigh(List<OutboundMessage> messages) {
        long bytes = 0;
        for (OutboundMessage message : messages) {
            bytes += weight(message.size());
        }
        return (int) Math.min(bytes, ROOM);
    }

    /** The timer keeps the deadlines, because the writer may be stuck in the socket. */
    private boolean sweep() {
        ConfirmHandler answers = writer.answers();
        for (PendingSend send : open) {
            if (answers.hasExpired(send.began)) {
                // Nothing has been heard since its channel was opened: the connection is dead, though it looks open.
                if (link.outage() == null && answers.lastHeard() - send.began < SWEEP.toNanos()) {
                    link.abandon(send.began);
                }
                send.fail(this::timedOut);
            }
        }
        return !open.isEmpty();
    }

    private UnconfirmedException timedOut(OutboundMessage message) {
        Outage outage = link.outage();
        return message.unconfirmed(
                "reliable-amqp.publisher.timeout (" + Text.of(timeout) + ") ran out"
                        + (outage == null ? " before the broker answered." : ", and " + outage.description()),
                outage == null ? null : outage.cause());
    }

    private static UnconfirmedException shutDown(OutboundMessage message) {
        return message.unconfirmed("the application has shut down.", null);
    }

    /** The sends that have no outcome yet. */
    Set<PendingSend> open() {
        return open;
    }

    void close() {
        closed = true;
        writer.close();
        open.forEach(send -> send.fail(Publisher::shutDown));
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
