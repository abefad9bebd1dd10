package io.reliableamqp.send;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Logs the failed sends whose futures nobody looks at: one line for all that failed within a few seconds. */
final class UnobservedFailures {
    private static final Logger log = LoggerFactory.getLogger(UnobservedFailures.class);

    /** How long a caller has to look at a future that has failed. */
    private static final long GRACE = SECONDS.toNanos(1);

    private static final long BETWEEN_LINES = SECONDS.toNanos(10);

    /** Is told, under a lock, whether anybody has looked. Returns whether the message is going to be kept. */
    interface Rescue {
        boolean judged(boolean ignored);
    }

    private record Failure(SendFuture<?> send, Throwable cause, Rescue rescue, long at) {}

    private final Executor threads;
    private final Deque<Failure> recent = new ArrayDeque<>();
    private @Nullable Throwable first;
    private int count;
    private int kept;
    private long lastLine = System.nanoTime() - BETWEEN_LINES;
    private boolean scheduled;
    private boolean closed;

    UnobservedFailures(Executor threads) {
        this.threads = threads;
    }

    /** Call before the future is completed, while it still knows what depends on it. */
    synchronized void watch(SendFuture<?> send, Throwable cause, Rescue rescue) {
        if (send.isTaken() || send.isCombined()) {
            rescue.judged(false);
        } else {
            recent.add(new Failure(send, cause, rescue, System.nanoTime()));
            review();
        }
    }

    /** Waits out the time that callers have to look, so that what is to be kept can still be sent. */
    void awaitJudged() {
        Wait.until(this::hasJudgedAll, Duration.ofNanos(3 * GRACE));
    }

    private synchronized boolean hasJudgedAll() {
        review();
        return recent.isEmpty();
    }

    /** The JVM may exit before the next review. */
    synchronized void close() {
        closed = true;
        review();
    }

    private void review() {
        long now = System.nanoTime();
        while (!recent.isEmpty() && (closed || now - recent.getFirst().at >= GRACE)) {
            Failure failure = recent.removeFirst();
            boolean ignored = !failure.send.isTaken();
            kept += failure.rescue.judged(ignored) ? 1 : 0;
            if (ignored && count++ == 0) {
                first = failure.cause;
            }
        }
        if (first != null && (closed || now - lastLine >= BETWEEN_LINES)) {
            log.error(
                    "{} send(s) failed, and the application has not looked at their futures.{} The first: {}",
                    count,
                    kept == 0
                            ? ""
                            : " A handler may have begun them, so " + kept + " go to the queue '" + CommitReturns.QUEUE
                                    + "'.",
                    Text.oneLine(first.getMessage()));
            first = null;
            count = 0;
            kept = 0;
            lastLine = now;
        }
        if (!scheduled && (first != null || !recent.isEmpty())) {
            scheduled = true;
            CompletableFuture.delayedExecutor(GRACE, NANOSECONDS, threads).execute(this::reviewAgain);
        }
    }

    private synchronized void reviewAgain() {
        scheduled = false;
        review();
    }
}
