package io.reliableamqp.actuate;

import static java.util.concurrent.TimeUnit.MINUTES;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.support.Scheduler;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A value that the broker or the database must be asked for. It is kept fresh only while somebody reads it. */
final class PolledValue<T> {

    private static final Duration INTERVAL = Duration.ofSeconds(5);
    private static final long STALE = SECONDS.toNanos(15);
    /** Longer than the usual time between two scrapes. */
    private static final long FORGOTTEN = MINUTES.toNanos(6);

    private final Supplier<CompletableFuture<T>> source;
    private final Scheduler timer;
    private CompletableFuture<?> asking = CompletableFuture.completedFuture(null);
    private @Nullable T value;
    private long answered;
    private long read;
    private boolean repeating;

    /** @param source must not block */
    PolledValue(Supplier<CompletableFuture<T>> source, Scheduler timer) {
        this.source = source;
        this.timer = timer;
    }

    /** Never waits. Null if there is no recent answer. */
    synchronized @Nullable T latest() {
        read = System.nanoTime();
        if (!repeating) {
            repeating = true;
            timer.execute(this::repeat);
        }
        return read - answered < STALE ? value : null;
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    private synchronized void repeat() {
        repeating = System.nanoTime() - read < FORGOTTEN;
        if (repeating) {
            timer.after(INTERVAL, this::repeat);
            refresh();
        }
    }

    /** Stops asking, until somebody reads it again. */
    synchronized void forget() {
        read = System.nanoTime() - FORGOTTEN;
    }

    /** Asks now, unless the last question is still open. */
    synchronized CompletableFuture<?> refresh() {
        if (asking.isDone()) {
            asking = source.get().whenComplete((answer, failure) -> accept(answer));
        }
        return asking;
    }

    private synchronized void accept(@Nullable T answer) {
        value = answer;
        answered = System.nanoTime();
    }
}
