package io.reliableamqp.send;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.PublishException;
import io.reliableamqp.RefusedException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Causes;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/**
 * Sends whose futures are made on a thread that runs no handler, in an application that has run one, or after their
 * handler's ack. Nothing tells a
 * handler's helper thread from any other, so no attempt can be blamed for such a send. If it fails and nobody looks, its
 * message is kept in the queue of {@link CommitReturns}.
 */
public final class StraySends {
    private static final int MOST_HELD = 1000;
    private static final long MOST_HELD_BYTES = 64L << 20;

    private record Loss(long number, PublishException cause) {}

    private final CommitReturns keeper;
    private final UnobservedFailures unobserved;
    private final Executor threads;

    /** Stays set, because a task that a handler has handed to an executor may run at any time. */
    private volatile boolean handlerHasRun;

    private volatile boolean lastCopyFailed;
    private volatile boolean closed;

    // Written under the lock of this.
    private final Set<Stray> unawaited = new HashSet<>();
    private CompletableFuture<Void> awaited = CompletableFuture.completedFuture(null);
    private volatile long begun;
    private volatile @Nullable Loss lastLoss;
    private volatile int held;
    private long heldBytes;

    StraySends(CommitReturns keeper, UnobservedFailures unobserved, Executor threads) {
        this.keeper = keeper;
        this.unobserved = unobserved;
        this.threads = threads;
    }

    /** Returns the mark for {@link #safeSince}. */
    long handlerBegins() {
        if (!handlerHasRun) {
            handlerHasRun = true;
        }
        return begun;
    }

    /** Null if it cannot be a handler's. */
    @Nullable
    Stray add(SendFuture<Void> send, BrokerClient broker, SendRequest request) {
        if (!handlerHasRun) {
            return null;
        }
        SendRequest unshared = request.withCopyOfBody();
        synchronized (this) {
            Stray stray = new Stray(++begun, send, broker, unshared);
            unawaited.add(stray);
            return stray;
        }
    }

    /** Completes when each dropped send so far has ended. Fails if one after the mark is neither confirmed nor kept. */
    synchronized CompletableFuture<Void> safeSince(long mark) {
        if (begun == mark) {
            return CompletableFuture.completedFuture(null);
        }
        for (Stray stray : unawaited) {
            if (stray.isDropped()) {
                awaited = CompletableFuture.allOf(awaited, stray.ended);
            }
        }
        unawaited.clear();
        return awaited.thenRun(() -> {
            Loss loss = lastLoss;
            if (loss != null && loss.number > mark) {
                throw loss.cause;
            }
        });
    }

    /** Returns once those so far are confirmed, looked at or kept, or cannot be. */
    void awaitKept(Duration limit) {
        CompletableFuture<Void> ended;
        synchronized (this) {
            ended = unawaited.stream().map(stray -> stray.ended).reduce(awaited, CompletableFuture::allOf);
        }
        Wait.until(() -> ended.isDone() && (held == 0 || lastCopyFailed), limit);
    }

    void close() {
        closed = true;
    }

    private synchronized boolean reserve(int bytes) {
        boolean fits = held < MOST_HELD && heldBytes < MOST_HELD_BYTES;
        if (fits) {
            held++;
            heldBytes += bytes;
        }
        return fits;
    }

    private synchronized void release(int bytes) {
        held--;
        heldBytes -= bytes;
    }

    final class Stray {
        private final long number;
        private final SendFuture<Void> send;
        private final BrokerClient broker;
        private final CompletableFuture<Void> ended = new CompletableFuture<>();
        private volatile @Nullable SendRequest request;

        /** A future forgets what waited for it once it is complete. */
        private volatile boolean wasCombined;

        private Stray(long number, SendFuture<Void> send, BrokerClient broker, SendRequest request) {
            this.number = number;
            this.send = send;
            this.broker = broker;
            this.request = request;
        }

        /** No ack waits for one in {@code allOf}, or every sender of a batch would hold up the listeners. */
        private boolean isDropped() {
            return !send.isTaken() && !send.isCombined() && !wasCombined;
        }

        /** For a send that is confirmed or held, or whose failure is its caller's. */
        void end() {
            synchronized (StraySends.this) {
                unawaited.remove(this);
            }
            ended.complete(null);
        }

        /** Call before the future is completed. */
        void failed(PublishException cause) {
            wasCombined = send.isCombined();
            SendRequest failed = request;
            request = null;
            if (failed != null && !send.isTaken() && reserve(failed.body().length)) {
                unobserved.watch(send, cause, ignored -> keepIf(ignored, failed, cause));
            } else if (wasCombined) {
                endAside(null);
            } else {
                unobserved.watch(send, cause, ignored -> endAside(cause));
            }
        }

        /** Returns whether it goes to the queue. */
        private boolean keepIf(boolean ignored, SendRequest failed, PublishException cause) {
            try {
                if (ignored) {
                    OutboundMessage copy = CommitReturns.copyOf(failed, cause);
                    threads.execute(() -> store(copy, cause));
                    return true;
                }
            } catch (RefusedException notEncodable) {
                // No queue can hold it, so it counts as lost.
            }
            release(failed.body().length);
            return endAside(cause);
        }

        /** It waits out an outage, but no ack waits with it: that broker may not be the listener's. */
        @SuppressWarnings("FutureReturnValueIgnored") // Both outcomes are handled.
        private void store(OutboundMessage copy, PublishException cause) {
            keeper.storeOnce(broker, copy).whenComplete((stored, failure) -> {
                lastCopyFailed = failure != null;
                endAside(failure == null ? null : cause);
                if (failure != null && !closed && Causes.find(failure, UnconfirmedException.class) != null) {
                    CompletableFuture.delayedExecutor(1, SECONDS, threads).execute(() -> store(copy, cause));
                    return;
                }
                release(copy.body().length);
                if (failure != null) {
                    unobserved.notKept(failure);
                }
            });
        }

        /** The acks that wait for it must not be written under a lock, or by a thread of the connection. */
        private boolean endAside(@Nullable PublishException loss) {
            if (loss != null && isDropped()) {
                synchronized (StraySends.this) {
                    Loss last = lastLoss;
                    if (last == null || last.number < number) {
                        lastLoss = new Loss(number, loss);
                    }
                }
            }
            threads.execute(this::end);
            return false;
        }
    }
}
