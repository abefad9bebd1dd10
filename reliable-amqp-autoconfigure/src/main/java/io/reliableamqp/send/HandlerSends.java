package io.reliableamqp.send;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * The sends that one run of a handler began without waiting, on its own thread or in the callbacks of those sends. Its
 * delivery may be acknowledged only once they have {@linkplain #ended ended}.
 *
 * <p>{@code allOf} reads a completed future without calling any of its methods, so a handler that joins the result
 * would look like one that drops it. Therefore a failure is held back while the handler runs, until the handler asks
 * for it, or waits for a future while this one is combined into another, or returns. In doubt the failure counts as not
 * taken, which costs a retry and loses nothing.
 */
public final class HandlerSends implements AutoCloseable {
    private static final ThreadLocal<@Nullable HandlerSends> CURRENT = new ThreadLocal<>();
    private static final CompletableFuture<Void> NO_FAILURE = CompletableFuture.completedFuture(null);
    private static final long REVIEW_MILLIS = 2;

    /** The handler may be waiting for the failure in a way that cannot be seen, such as through a latch. */
    private static final long LONGEST_HOLD = SECONDS.toNanos(5);

    private record Failure(SendFuture<Void> send, Throwable cause, UnobservedFailures log, long since) {}

    private final Thread handler = Thread.currentThread();
    private final @Nullable HandlerSends outer = CURRENT.get();

    // Guarded by this. The collections are made at the first failure, because most runs have none.
    private int pending;
    private boolean returned;
    private boolean asked;
    private boolean reviewing;
    private Map<SendFuture<Void>, Failure> held = Map.of();
    private List<Failure> failures = List.of();
    private @Nullable CompletableFuture<Void> waiter;

    private HandlerSends() {}

    /** Call on the handler's thread, and close it there. */
    public static HandlerSends begin() {
        HandlerSends sends = new HandlerSends();
        CURRENT.set(sends);
        return sends;
    }

    @Override
    public void close() {
        CURRENT.set(outer);
        synchronized (this) {
            returned = true;
        }
        releaseAll();
    }

    /**
     * Completes when the sends begun so far have ended and their callbacks have run, and never on a thread of the
     * connection. Fails if a send failed and the application did not take that outcome. Any thread may call it.
     */
    public CompletableFuture<Void> ended() {
        CompletableFuture<Void> ended;
        synchronized (this) {
            asked = true;
            if (pending == 0) {
                Throwable failure = firstNotTaken();
                return failure == null ? NO_FAILURE : CompletableFuture.failedFuture(failure);
            }
            ended = waiter = waiter != null ? waiter : new CompletableFuture<>();
        }
        releaseAll();
        return ended;
    }

    /** Counts a send of this thread. Null if no handler is running on it. */
    static @Nullable HandlerSends enlist() {
        HandlerSends sends = CURRENT.get();
        if (sends != null) {
            synchronized (sends) {
                sends.pending++;
            }
        }
        return sends;
    }

    void succeeded(SendFuture<Void> send) {
        complete(send, null);
    }

    void failed(SendFuture<Void> send, Throwable cause, UnobservedFailures log, Executor callbacks) {
        Failure failure = new Failure(send, cause, log, System.nanoTime());
        boolean running;
        synchronized (this) {
            held = held.isEmpty() ? new LinkedHashMap<>() : held;
            held.put(send, failure);
            running = !returned && waiter == null;
        }
        send.holdFailure(() -> release(failure));
        if (!running || send.isTaken()) {
            release(failure);
        } else {
            reviewSoon(callbacks);
        }
    }

    private synchronized void reviewSoon(Executor callbacks) {
        if (!reviewing && !held.isEmpty()) {
            reviewing = true;
            CompletableFuture.delayedExecutor(REVIEW_MILLIS, MILLISECONDS, callbacks)
                    .execute(() -> review(callbacks));
        }
    }

    private void review(Executor callbacks) {
        Object blocker = LockSupport.getBlocker(handler);
        boolean joining = blocker != null && blocker.getClass().getEnclosingClass() == CompletableFuture.class;
        List<Failure> reviewed;
        synchronized (this) {
            reviewing = false;
            // Once the handler has returned, its thread may be waiting on behalf of another message.
            reviewed = returned || waiter != null ? List.of() : List.copyOf(held.values());
        }
        for (Failure failure : reviewed) {
            if (joining && failure.send.isCombined()) {
                failure.send.take();
            } else if (failure.send.isTaken() || System.nanoTime() - failure.since > LONGEST_HOLD) {
                release(failure);
            }
        }
        reviewSoon(callbacks);
    }

    private void releaseAll() {
        List<Failure> all;
        synchronized (this) {
            all = held.isEmpty() ? List.of() : List.copyOf(held.values());
        }
        all.forEach(this::release);
    }

    private void release(Failure failure) {
        synchronized (this) {
            if (held.remove(failure.send) == null) {
                return;
            }
            failures = failures.isEmpty() ? new ArrayList<>() : failures;
            failures.add(failure);
            if (asked && waiter == null) {
                // The handler sent this after its explicit ack, so no attempt is left to fail.
                failure.log.watch(failure.send, failure.cause);
            }
        }
        complete(failure.send, failure.cause);
    }

    /** The callbacks run before the send stops counting, so that what they send is waited for as well. */
    private void complete(SendFuture<Void> send, @Nullable Throwable cause) {
        HandlerSends before = CURRENT.get();
        CURRENT.set(this);
        try {
            var unused = cause == null ? send.complete(null) : send.completeExceptionally(cause);
        } finally {
            CURRENT.set(before);
        }
        CompletableFuture<Void> due;
        Throwable failure;
        synchronized (this) {
            if (--pending > 0 || waiter == null) {
                return;
            }
            due = waiter;
            waiter = null;
            failure = firstNotTaken();
        }
        var unused = failure == null ? due.complete(null) : due.completeExceptionally(failure);
    }

    private @Nullable Throwable firstNotTaken() {
        for (Failure failure : failures) {
            if (!failure.send.isTaken()) {
                return failure.cause;
            }
        }
        return null;
    }
}
