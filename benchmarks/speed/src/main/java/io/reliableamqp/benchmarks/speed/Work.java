package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Metric.MEDIAN;
import static io.reliableamqp.benchmarks.speed.Metric.P99;
import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.reliableamqp.RetryLaterException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.BitSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;
import org.springframework.util.Assert;

/** What every contender's handler does: take its time, perhaps fail, and tick the message off by its number. */
final class Work {

    enum Failing {
        NONE,
        ONE_IN_A_HUNDRED_ONCE,
        /** Enough for {@code pauseOn} to see an outage. */
        FIRST_CALLS,
        EACH_IS_PUT_OFF,
        ALL
    }

    private final Load load;
    private final BitSet handled = new BitSet();
    private final Set<Integer> failedOnce = ConcurrentHashMap.newKeySet();
    private final AtomicInteger calls = new AtomicInteger();
    private LongStream.@Nullable Builder latencies;
    private Runnable atFirst = () -> {};
    private int count;

    Work(Load load) {
        this.load = load;
    }

    /** An {@link Order}, or bytes that begin with the number and the time at which it was due to be sent. */
    Object payload(int number, long dueNanos) {
        return load.json
                ? Order.of(number, dueNanos)
                : ByteBuffer.allocate(load.bodyBytes)
                        .putInt(number)
                        .putLong(dueNanos)
                        .array();
    }

    void handle(Object payload) {
        if (!load.handlerTime.isZero()) {
            sleepUntil(System.nanoTime() + load.handlerTime.toNanos());
        }
        finish(payload);
    }

    /** Takes its time on no thread. */
    CompletableFuture<Void> handleLater(Object payload) {
        Executor later = CompletableFuture.delayedExecutor(load.handlerTime.toNanos(), NANOSECONDS, Runnable::run);
        return CompletableFuture.runAsync(() -> finish(payload), later);
    }

    private void finish(Object payload) {
        if (payload instanceof Order order) {
            finish(order.number(), order.dueNanos());
        } else {
            ByteBuffer bytes = ByteBuffer.wrap((byte[]) payload);
            finish(bytes.getInt(), bytes.getLong());
        }
    }

    private void finish(int number, long dueNanos) {
        if (load.failing == Failing.ONE_IN_A_HUNDRED_ONCE && number % 100 == 50 && failedOnce.add(number)) {
            throw new IllegalStateException("It fails once");
        }
        if (load.failing == Failing.FIRST_CALLS && calls.incrementAndGet() <= 4) {
            throw new IllegalStateException("The dependency is down");
        }
        if (load.failing == Failing.EACH_IS_PUT_OFF && failedOnce.add(number)) {
            begin();
            throw RetryLaterException.after(Duration.ofSeconds(1));
        }
        tick(number, dueNanos);
        if (load.failing == Failing.ALL) {
            throw new IllegalStateException("It always fails");
        }
    }

    private synchronized void tick(int number, long dueNanos) {
        if (count++ == 0) {
            begin();
        }
        handled.set(number);
        if (latencies != null) {
            latencies.add(System.nanoTime() - dueNanos);
        }
    }

    private synchronized void begin() {
        atFirst.run();
        atFirst = () -> {};
    }

    synchronized void atFirst(Runnable action) {
        atFirst = action;
    }

    synchronized void recordLatencies() {
        latencies = LongStream.builder();
    }

    synchronized Map<Metric, Double> latencies() {
        long[] sorted = requireNonNull(latencies).build().sorted().toArray();
        Assert.state(sorted.length > 0, "The round was too short to time a message");
        return Map.of(MEDIAN, sorted[sorted.length / 2] / 1e6, P99, sorted[(int) (sorted.length * 0.99)] / 1e6);
    }

    synchronized long count() {
        return count;
    }

    synchronized void check(long expected) {
        Assert.state(
                count == expected && handled.nextClearBit(0) == expected,
                "%d handlings of %d different messages instead of %d"
                        .formatted(count, handled.cardinality(), expected));
    }

    static void sleepUntil(long dueNanos) {
        for (long left = dueNanos - System.nanoTime(); left > 0; left = dueNanos - System.nanoTime()) {
            LockSupport.parkNanos(left);
        }
    }
}
