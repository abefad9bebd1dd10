package io.reliableamqp.send;

import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.support.Text;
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

    static final Duration LONGEST_REVIEW = Duration.ofNanos(3 * GRACE);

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
    private @Nullable Throwable firstObstacle;
    private int notKept;
    private long lastLine = System.nanoTime() - BETWEEN_LINES;
    private boolean scheduled;
    private boolean closed;

    UnobservedFailures(Executor threads) {
        this.threads = threads;
    }

    synchronized void watch(SendFuture<?> send, Throwable cause, Rescue rescue) {
        if (send.isTaken()) {
            rescue.judged(false);
        } else {
            recent.add(new Failure(send, cause, rescue, System.nanoTime()));
            review();
        }
    }

    /** Lets go of those that have been looked at, before their second is over. */
    synchronized void forgetTaken() {
        recent.removeIf(failure -> failure.send.isTaken() && !failure.rescue.judged(false));
    }

    /** For a message whose copy has failed too. */
    synchronized void notKept(Throwable cause) {
        notKept++;
        firstObstacle = firstObstacle != null ? firstObstacle : cause;
        review();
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
        if (hasNews() && (closed || now - lastLine >= BETWEEN_LINES)) {
            report();
            lastLine = now;
        }
        if (!scheduled && (hasNews() || !recent.isEmpty())) {
            scheduled = true;
            CompletableFuture.delayedExecutor(GRACE, NANOSECONDS, threads).execute(this::reviewAgain);
        }
    }

    private boolean hasNews() {
        return first != null || firstObstacle != null;
    }

    private void report() {
        if (first != null) {
            log.error(
                    "{} send(s) failed, and the application has not looked at their futures.{} The first: {}",
                    count,
                    kept == 0
                            ? ""
                            : " A handler may have begun them, so " + kept + " go to the queue '" + CommitReturns.QUEUE
                                    + "'.",
                    Text.oneLine(first.getMessage()));
        }
        if (firstObstacle != null) {
            log.error(
                    "{} message(s) whose sends failed could not be kept in the queue '{}'. The first: {}",
                    notKept,
                    CommitReturns.QUEUE,
                    Text.oneLine(firstObstacle.getMessage()));
        }
        first = null;
        firstObstacle = null;
        count = 0;
        kept = 0;
        notKept = 0;
    }

    private synchronized void reviewAgain() {
        scheduled = false;
        review();
    }
}
