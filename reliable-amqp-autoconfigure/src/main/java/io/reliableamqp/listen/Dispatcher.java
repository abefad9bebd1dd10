package io.reliableamqp.listen;

import io.reliableamqp.support.Scheduler;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Gives deliveries their turns: at most {@code concurrency} at once, equal keys one after another, batches when full or
 * due. It outlives channels, so a key stays taken while a handler from before a reconnect still runs.
 */
final class Dispatcher {

    /** Just under the promised 100 ms. */
    private static final Duration BATCH_WAIT = Duration.ofMillis(90);

    /** @param busyNanos the time spent in turns, summed over all of them */
    record Load(long busyNanos, long handled, int running) {}

    private final int concurrency;
    private final int batchSize;
    private final int maxWorkers;
    private final Executor threads;
    private final Scheduler timer;
    private final Function<List<Delivery>, CompletableFuture<?>> handler;
    private final Lanes lanes = new Lanes();
    private final Set<Delivery> resting = new HashSet<>();
    private int turns;
    private int workers;
    private boolean workerStarting;
    private boolean batchTimerSet;
    private long busyNanos;
    private long handled;
    private long clock = System.nanoTime();

    /** @param handler never throws; the turn lasts until its future completes */
    Dispatcher(
            int concurrency,
            int batchSize,
            int maxWorkers,
            Executor threads,
            Scheduler timer,
            Function<List<Delivery>, CompletableFuture<?>> handler) {
        this.concurrency = concurrency;
        this.batchSize = Math.max(1, batchSize);
        this.maxWorkers = maxWorkers;
        this.threads = threads;
        this.timer = timer;
        this.handler = handler;
    }

    void add(Delivery delivery) {
        synchronized (this) {
            if (delivery.mayStart()) {
                delivery.readySince = System.nanoTime();
                lanes.add(delivery);
                if (delivery.key != null) {
                    releaseKeyAtEnd(delivery);
                }
                wake();
                return;
            }
        }
        delivery.end(Delivery.End.DROP);
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    private void releaseKeyAtEnd(Delivery delivery) {
        delivery.ended.thenRun(() -> {
            synchronized (this) {
                if (delivery.key != null) {
                    lanes.release(delivery.key);
                    wake();
                }
            }
        });
    }

    /** Gives each a turn of its own, ahead of the others. */
    synchronized void againAlone(List<Delivery> deliveries) {
        for (int i = deliveries.size() - 1; i >= 0; i--) {
            deliveries.get(i).alone = true;
            lanes.again(deliveries.get(i));
        }
        wake();
    }

    /** Gives it another turn after the delay. Its key waits; no thread does. */
    void againAfter(Duration delay, Delivery delivery) {
        synchronized (this) {
            if (!delivery.source.isRetiring()) {
                resting.add(delivery);
                timer.after(delay, () -> rested(delivery));
                return;
            }
        }
        delivery.end(Delivery.End.DROP);
    }

    private synchronized void rested(Delivery delivery) {
        if (resting.remove(delivery)) {
            lanes.again(delivery);
            wake();
        }
    }

    /** Drops what came from this retiring source and is not running. */
    void withdraw(Delivery.Source source) {
        List<Delivery> withdrawn;
        synchronized (this) {
            withdrawn = lanes.withdraw(each -> each.source.equals(source) && !each.mayStart());
            resting.removeIf(each -> each.source.equals(source) && withdrawn.add(each));
        }
        withdrawn.forEach(each -> each.end(Delivery.End.DROP));
    }

    synchronized Load load() {
        account();
        return new Load(busyNanos, handled, turns);
    }

    /** Workers start one another, so a fast handler is served by few threads. */
    private void wake() {
        if (!workerStarting && workers < maxWorkers && turnIsDue()) {
            workerStarting = true;
            workers++;
            threads.execute(this::work);
        }
    }

    private boolean turnIsDue() {
        Delivery first = lanes.peek();
        if (first == null || turns >= concurrency) {
            return false;
        }
        if (first.alone || lanes.ready() >= batchSize) {
            return true;
        }
        Duration left = BATCH_WAIT.minusNanos(System.nanoTime() - first.readySince);
        if (!left.isNegative() && !batchTimerSet) {
            batchTimerSet = true;
            timer.after(left, this::batchIsDue);
        }
        return left.isNegative();
    }

    private synchronized void batchIsDue() {
        batchTimerSet = false;
        wake();
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    private void work() {
        List<Delivery> batch;
        synchronized (this) {
            workerStarting = false;
            batch = next(0);
        }
        while (batch != null) {
            int size = batch.size();
            CompletableFuture<?> turn = handler.apply(batch);
            boolean over = turn.isDone();
            if (!over) {
                turn.whenComplete((result, failure) -> turnEndedLater(size));
            }
            batch = next(over ? size : 0);
        }
    }

    private synchronized @Nullable List<Delivery> next(int justHandled) {
        account();
        if (justHandled > 0) {
            turns--;
            handled += justHandled;
        }
        if (!turnIsDue()) {
            workers--;
            return null;
        }
        turns++;
        List<Delivery> batch = lanes.take(batchSize);
        wake();
        return batch;
    }

    private synchronized void turnEndedLater(int size) {
        account();
        turns--;
        handled += size;
        wake();
    }

    private void account() {
        long now = System.nanoTime();
        busyNanos += turns * (now - clock);
        clock = now;
    }
}
