package io.reliableamqp.send;

import com.rabbitmq.client.AMQP;
import io.reliableamqp.RefusedException;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Causes;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The copies of failed {@link StraySends}. One thread stores them, and waits out whatever can be put right. */
final class StrayCopies {
    private static final Logger log = LoggerFactory.getLogger(StrayCopies.class);
    private static final int MOST_IN_FLIGHT = 500;
    private static final Duration PAUSE = Duration.ofSeconds(1);

    private record Copy(BrokerClient broker, OutboundMessage message, Consumer<Boolean> ended) {}

    private final CommitReturns keeper;
    private final UnobservedFailures unobserved;
    private final Executor threads;
    private final Queue<Copy> copies = new ConcurrentLinkedQueue<>();

    /** Whoever raises it from zero starts the thread. */
    private final AtomicInteger unkept = new AtomicInteger();

    private final AtomicLong failedRounds = new AtomicLong();
    private volatile @Nullable Throwable obstacle;
    private volatile boolean closed;

    StrayCopies(CommitReturns keeper, UnobservedFailures unobserved, Executor threads) {
        this.keeper = keeper;
        this.unobserved = unobserved;
        this.threads = threads;
    }

    /**
     * Returns false once the application has stopped.
     *
     * @param ended is told whether the copy is stored, or never can be
     */
    boolean keep(BrokerClient broker, OutboundMessage copy, Consumer<Boolean> ended) {
        if (closed) {
            return false;
        }
        copies.add(new Copy(broker, copy, ended));
        if (unkept.getAndIncrement() == 0) {
            threads.execute(this::storeAll);
        }
        return true;
    }

    /** How often the broker has taken none of those that it was offered. */
    long failedRounds() {
        return failedRounds.get();
    }

    /** Why the last round left some unkept. */
    @Nullable
    Throwable obstacle() {
        return obstacle;
    }

    void close() {
        closed = true;
        int left = unkept.get();
        if (left > 0) {
            log.error(
                    "{} message(s) whose sends failed could not be kept in the queue '{}'", left, CommitReturns.QUEUE);
        }
    }

    private void storeAll() {
        int left = unkept.get();
        while (left > 0 && !closed && !Thread.currentThread().isInterrupted()) {
            List<Copy> round = Stream.generate(copies::poll)
                    .limit(Math.min(left, MOST_IN_FLIGHT))
                    .map(Objects::requireNonNull)
                    .toList();
            int done = store(round);
            left = unkept.addAndGet(-done);
            if (done == 0) {
                failedRounds.incrementAndGet();
                Wait.until(() -> closed, PAUSE);
            }
        }
    }

    /** Returns how many are dealt with. The others go to the back. */
    private int store(List<Copy> round) {
        List<CompletableFuture<@Nullable Throwable>> failures = round.stream()
                .map(copy -> keeper.storeOnce(copy.broker, copy.message)
                        .<@Nullable Throwable>handle((stored, failure) ->
                                failure instanceof CompletionException ? failure.getCause() : failure))
                .toList();
        int done = 0;
        Throwable lasting = null;
        for (int i = 0; i < round.size(); i++) {
            Throwable failure = failures.get(i).join();
            if (failure != null && !isTooLarge(failure)) {
                copies.add(round.get(i));
                lasting = failure;
                continue;
            }
            if (failure != null) {
                unobserved.notKept(failure);
            }
            round.get(i).ended.accept(failure == null);
            done++;
        }
        if (lasting != null && obstacle == null) {
            log.error(
                    "Failed sends wait in memory until the queue '{}' takes them: {}",
                    CommitReturns.QUEUE,
                    Text.oneLine(lasting.getMessage()));
        }
        obstacle = lasting;
        return done;
    }

    /** A missing queue, permission or broker can be put right, but not this. */
    private static boolean isTooLarge(Throwable failure) {
        RefusedException refused = Causes.find(failure, RefusedException.class);
        Refusal refusal = refused == null ? null : Refusal.in(refused);
        return refusal != null && refusal.code() == AMQP.PRECONDITION_FAILED;
    }
}
