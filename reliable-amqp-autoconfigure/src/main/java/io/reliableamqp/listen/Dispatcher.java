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

    /**
     * @param handled the messages of all finished turns, which took {@code finishedNanos} in all
     * @param running the unfinished turns, which have taken {@code runningNanos} so far
     */
    record Load(long handled, long finishedNanos, int running, long runningNanos) {}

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
    private long finishedNanos;
    private long handled;
    private long sumOfStarts;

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
    void withdraw(Subscription source) {
        List<Delivery> withdrawn;
        synchronized (this) {
            withdrawn = lanes.withdraw(each -> each.source.equals(source) && !each.mayStart());
            resting.removeIf(each -> each.source.equals(source) && withdrawn.add(each));
        }
        withdrawn.forEach(each -> each.end(Delivery.End.DROP));
    }

    synchronized Load load() {
        return new Load(handled, finishedNanos, turns, turns * System.nanoTime() - sumOfStarts);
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
        Turn turn;
        synchronized (this) {
            workerStarting = false;
            turn = next(null);
        }
        while (turn != null) {
            Turn current = turn;
            CompletableFuture<?> end = handler.apply(current.batch());
            boolean over = end.isDone();
            if (!over) {
                end.whenComplete((result, failure) -> endLater(current));
            }
            turn = next(over ? current : null);
        }
    }

    private synchronized @Nullable Turn next(@Nullable Turn ended) {
        long now = System.nanoTime();
        if (ended != null) {
            end(ended, now);
        }
        if (!turnIsDue()) {
            workers--;
            return null;
        }
        turns++;
        sumOfStarts += now;
        Turn turn = new Turn(lanes.take(batchSize), now);
        wake();
        return turn;
    }

    private synchronized void endLater(Turn turn) {
        end(turn, System.nanoTime());
        wake();
    }

    private void end(Turn turn, long now) {
        turns--;
        sumOfStarts -= turn.start();
        finishedNanos += now - turn.start();
        handled += turn.batch().size();
    }

    private record Turn(List<Delivery> batch, long start) {}
}
