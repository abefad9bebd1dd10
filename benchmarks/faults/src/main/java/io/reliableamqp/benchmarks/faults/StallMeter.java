package io.reliableamqp.benchmarks.faults;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Entry;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.time.Duration;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.stream.IntStream;

/** Measures the longest time in which healthy messages waited and none was handled for the first time. */
final class StallMeter implements AutoCloseable {

    private final Ledger ledger;
    private final ScheduledExecutorService sampler = Executors.newSingleThreadScheduledExecutor();
    private long handled;
    private long since = System.nanoTime();
    private long longest;
    private boolean suspended;

    @SuppressWarnings("FutureReturnValueIgnored") // It ends with the executor.
    StallMeter(Ledger ledger) {
        this.ledger = ledger;
        sampler.scheduleWithFixedDelay(this::sample, 0, 25, MILLISECONDS);
    }

    /** The clock stands still while no instance is meant to be listening. */
    synchronized void suspend() {
        suspended = true;
    }

    synchronized void resume() {
        suspended = false;
        since = System.nanoTime();
    }

    synchronized Duration longest() {
        return Duration.ofNanos(longest);
    }

    /** How many healthy messages have yet to be handled. */
    int backlog() {
        return (int) healthy().filter(id -> ledger.get(id, Entry.HANDLED) == 0).count();
    }

    private IntStream healthy() {
        return IntStream.rangeClosed(1, ledger.get(Total.ISSUED))
                .filter(id -> ledger.get(id, Entry.ACCEPTED) > 0 && !ledger.alwaysFails(id));
    }

    private synchronized void sample() {
        long now = System.nanoTime();
        long handledNow =
                healthy().filter(id -> ledger.get(id, Entry.HANDLED) > 0).count();
        if (suspended || handledNow != handled || backlog() == 0) {
            since = now;
        }
        handled = handledNow;
        longest = Math.max(longest, now - since);
    }

    @Override
    public void close() {
        sampler.shutdownNow();
    }
}
