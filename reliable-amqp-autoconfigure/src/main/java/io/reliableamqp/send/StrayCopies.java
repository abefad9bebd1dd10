package io.reliableamqp.send;

import com.rabbitmq.client.AMQP;
import io.reliableamqp.RefusedException;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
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
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The copies of one broker's failed {@link StraySends}. One thread stores them, and waits out whatever can be put right. */
final class StrayCopies {
    private static final Logger log = LoggerFactory.getLogger(StrayCopies.class);
    private static final int MOST_IN_FLIGHT = 500;
    private static final Duration PAUSE = Duration.ofSeconds(1);

    private record Copy(OutboundMessage message, Consumer<Boolean> ended) {}

    private final BrokerClient broker;
    private final CommitReturns keeper;
    private final UnobservedFailures unobserved;
    private final Executor threads;
    private final Queue<Copy> copies = new ConcurrentLinkedQueue<>();

    /** Whoever raises it from zero starts the thread. */
    private final AtomicInteger unkept = new AtomicInteger();

    /** When the last round ended, if the broker took none of it. */
    private volatile @Nullable Long failedAt;

    private volatile boolean closed;

    StrayCopies(BrokerClient broker, CommitReturns keeper, UnobservedFailures unobserved, Executor threads) {
        this.broker = broker;
        this.keeper = keeper;
        this.unobserved = unobserved;
        this.threads = threads;
    }

    /** @param ended is told whether the copy is stored, or never can be */
    void keep(OutboundMessage copy, Consumer<Boolean> ended) {
        copies.add(new Copy(copy, ended));
        if (unkept.getAndIncrement() == 0) {
            threads.execute(this::storeAll);
        }
    }

    /** How many wait for a broker that has taken none in a round that ended after that time. */
    int stuckSince(long nanoTime) {
        Long failed = failedAt;
        return failed != null && failed - nanoTime > 0 ? unkept.get() : 0;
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
            failedAt = done == 0 ? System.nanoTime() : null;
            left = unkept.addAndGet(-done);
            if (done == 0) {
                Wait.until(() -> closed, PAUSE);
            }
        }
    }

    /** Returns how many are dealt with. The others go to the back. */
    private int store(List<Copy> round) {
        CompletableFuture<?> declared = keeper.declareQueue(broker);
        declared.handle((done, failure) -> true).join();
        List<CompletableFuture<@Nullable Throwable>> failures = round.stream()
                .map(copy -> declared.thenCompose(done -> broker.publisher().publish(copy.message))
                        .<@Nullable Throwable>handle((stored, failure) ->
                                failure instanceof CompletionException ? failure.getCause() : failure))
                .toList();
        int done = 0;
        Throwable obstacle = null;
        for (int i = 0; i < round.size(); i++) {
            Throwable failure = failures.get(i).join();
            if (failure != null && !isTooLarge(failure)) {
                copies.add(round.get(i));
                obstacle = failure;
                continue;
            }
            if (failure != null) {
                unobserved.notKept(failure);
            }
            round.get(i).ended.accept(failure == null);
            done++;
        }
        if (obstacle != null && done == 0 && failedAt == null) {
            log.error(
                    "Failed sends wait in memory until the queue '{}' takes them: {}",
                    CommitReturns.QUEUE,
                    Text.oneLine(obstacle.getMessage()));
        }
        return done;
    }

    /** For the broker, or for a frame. A missing queue, permission or broker can be put right, but not this. */
    private static boolean isTooLarge(Throwable failure) {
        Refusal refusal = Refusal.in(failure);
        return failure instanceof RefusedException
                && (failure.getCause() instanceof IllegalArgumentException
                        || (refusal != null && refusal.code() == AMQP.PRECONDITION_FAILED));
    }
}
