package io.reliableamqp.send;

import io.reliableamqp.PublishException;
import io.reliableamqp.RefusedException;
import io.reliableamqp.publish.BrokerClient;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;

/**
 * Sends whose futures are made on a thread that runs no handler, while a handler may be at work. Nothing tells a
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
    private final AtomicInteger runningMethods = new AtomicInteger();

    /** Stays set, because a handler that has timed out never says that it has ended. */
    private volatile boolean handlersOutliveTheirMethods;

    // Written under the lock of this.
    private final Set<Stray> unawaited = new HashSet<>();
    private CompletableFuture<Void> awaited = CompletableFuture.completedFuture(null);
    private volatile long begun;
    private volatile @Nullable Loss lastLoss;
    private int held;
    private long heldBytes;

    StraySends(CommitReturns keeper, UnobservedFailures unobserved, Executor threads) {
        this.keeper = keeper;
        this.unobserved = unobserved;
        this.threads = threads;
    }

    /** Returns the mark for {@link #safeSince}. */
    long methodBegins() {
        runningMethods.incrementAndGet();
        return begun;
    }

    void methodEnds(boolean handlerGoesOn) {
        if (handlerGoesOn) {
            handlersOutliveTheirMethods = true;
        }
        runningMethods.decrementAndGet();
    }

    /** Null if no handler can be at work. */
    @Nullable
    Stray add(SendFuture<Void> send, BrokerClient broker, SendRequest request) {
        if (runningMethods.get() == 0 && !handlersOutliveTheirMethods) {
            return null;
        }
        SendRequest unshared = request.withCopyOfBody();
        synchronized (this) {
            Stray stray = new Stray(++begun, send, broker, unshared);
            unawaited.add(stray);
            return stray;
        }
    }

    /** Completes when each send so far is confirmed, looked at or kept. Fails if one after the mark was none of these. */
    synchronized CompletableFuture<Void> safeSince(long mark) {
        if (begun == mark) {
            return CompletableFuture.completedFuture(null);
        }
        for (Stray stray : unawaited) {
            if (stray.isIgnored()) {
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

        private Stray(long number, SendFuture<Void> send, BrokerClient broker, SendRequest request) {
            this.number = number;
            this.send = send;
            this.broker = broker;
            this.request = request;
        }

        private boolean isIgnored() {
            return !send.isTaken() && !send.isCombined();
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
            SendRequest failed = request;
            request = null;
            if (failed != null && reserve(failed.body().length)) {
                unobserved.watch(send, cause, ignored -> keepIf(ignored, failed, cause));
            } else {
                unobserved.watch(send, cause, ignored -> endAside(ignored ? cause : null));
            }
        }

        /** Returns whether it will be kept. */
        private boolean keepIf(boolean ignored, SendRequest failed, PublishException cause) {
            int bytes = failed.body().length;
            try {
                if (ignored) {
                    keeper.keep(broker, CommitReturns.copyOf(failed, cause), () -> {
                        release(bytes);
                        endAside(null);
                    });
                    return true;
                }
            } catch (RefusedException notEncodable) {
                // No queue can hold it, so it counts as lost.
            }
            release(bytes);
            return endAside(ignored ? cause : null);
        }

        /** The acks that wait for it must not be written under a lock, or by a thread of the connection. */
        private boolean endAside(@Nullable PublishException loss) {
            synchronized (StraySends.this) {
                Loss last = lastLoss;
                if (loss != null && (last == null || last.number < number)) {
                    lastLoss = new Loss(number, loss);
                }
            }
            threads.execute(this::end);
            return false;
        }
    }
}
