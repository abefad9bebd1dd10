package io.reliableamqp.send;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.PublishException;
import io.reliableamqp.RefusedException;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Sends whose futures no attempt answers for, in an application that has run a handler. They may come from a handler's
 * helper thread, so if one fails and nobody looks, its message is kept in the queue of {@link CommitReturns}.
 */
public final class StraySends {
    private static final long MOST_HELD_BYTES = 64L << 20;

    /** A failed send's future and exception. */
    private static final int BYTES_OF_BOOKKEEPING = 2048;

    private record Loss(long number, PublishException cause) {}

    /** What one thread has sent. */
    static final class Sender {
        private final NavigableMap<Long, CompletableFuture<Void>> unsafe = new TreeMap<>();
        private volatile @Nullable Loss lastLoss;
    }

    private final CommitReturns keeper;
    private final UnobservedFailures unobserved;
    private final Executor threads;
    private final Duration timeout;
    private final AtomicLong heldBytes = new AtomicLong();

    /** One for each broker, so that a broker that is away holds up no other's. */
    private final Map<BrokerClient, StrayCopies> copies = new ConcurrentHashMap<>();

    @SuppressWarnings("ThreadLocalUsage") // A thread may send for several application contexts.
    private final ThreadLocal<Sender> senders = ThreadLocal.withInitial(Sender::new);

    /** Stays set, because a task that a handler has handed to an executor may run at any time. */
    private volatile boolean handlerHasRun;

    private volatile boolean closed;

    // Written under the lock of this, as each sender is.
    private Set<Stray> unawaited = new HashSet<>();
    private CompletableFuture<Void> awaited = CompletableFuture.completedFuture(null);
    private volatile long begun;
    private long ended;
    private long lastBeforeStop;
    private volatile long openBeforeStop;

    StraySends(CommitReturns keeper, UnobservedFailures unobserved, Executor threads, Duration timeout) {
        this.keeper = keeper;
        this.unobserved = unobserved;
        this.threads = threads;
        this.timeout = timeout;
    }

    /** Returns the mark for {@link #safeSince}. */
    long handlerBegins() {
        if (!handlerHasRun) {
            handlerHasRun = true;
        }
        return begun;
    }

    /** Call before the send. It throws, because a failed future might be dropped too. */
    void awaitRoom(SendRequest request) {
        if (hasRoom() || HandlerSends.answersForThisThread()) {
            return;
        }
        unobserved.forgetTaken();
        if (!Wait.until(this::hasRoom, timeout)) {
            throw new RefusedException(
                    request.exchange(),
                    request.routingKey(),
                    request.properties().getMessageId(),
                    "64 MiB of failed sends whose futures nobody looked at wait to be kept in the queue '"
                            + CommitReturns.QUEUE + "'. Let the broker take them, and look at each future.",
                    null);
        }
    }

    private boolean hasRoom() {
        return heldBytes.get() < MOST_HELD_BYTES;
    }

    /** Null if it cannot be a handler's. */
    @Nullable
    Stray add(SendFuture<Void> send, BrokerClient broker, SendRequest request) {
        if (!handlerHasRun) {
            return null;
        }
        SendRequest unshared = request.withCopyOfBody();
        Sender sender = senders.get();
        synchronized (this) {
            Stray stray = new Stray(++begun, sender, send, broker, unshared);
            sender.unsafe.put(stray.number, stray.safe);
            unawaited.add(stray);
            return stray;
        }
    }

    boolean anySince(long mark) {
        return begun > mark;
    }

    Sender thisThread() {
        return senders.get();
    }

    /** Completes when what they have sent since the mark is confirmed, looked at or kept. Fails if it cannot be. */
    CompletableFuture<Void> safeSince(long mark, List<Sender> helpers) {
        CompletableFuture<Void> safe;
        synchronized (this) {
            Stream<CompletableFuture<Void>> own =
                    helpers.stream().flatMap(helper -> helper.unsafe.tailMap(mark, false).values().stream());
            safe = Wait.forAll(Stream.concat(own, Stream.of(promptAnswers())));
        }
        return safe.thenRun(() -> helpers.forEach(helper -> {
            Loss loss = helper.lastLoss;
            if (loss != null && loss.number > mark) {
                throw loss.cause;
            }
        }));
    }

    /**
     * Any other thread may be a handler's helper too, or an unrelated sender. To wait out its failures would slow healthy
     * listeners, and in an alarm stop those that can end it.
     */
    private CompletableFuture<Void> promptAnswers() {
        if (!unawaited.isEmpty()) {
            CompletableFuture<Void> answered = Wait.forAll(unawaited.stream()
                    .filter(stray -> stray.isDropped() && stray.broker.canSend())
                    .map(stray -> stray.answered));
            unawaited = new HashSet<>();
            if (!answered.isDone()) {
                // The acks that follow must not hold up the one thread of the JDK's timers.
                awaited = CompletableFuture.allOf(
                        awaited, answered.completeOnTimeout(null, 1, SECONDS).thenRunAsync(() -> {}, threads));
            }
        }
        return awaited;
    }

    /** Returns once those so far are confirmed, looked at or kept, or wait for a broker that takes none. */
    void awaitKept(Duration limit) {
        long since = System.nanoTime();
        synchronized (this) {
            lastBeforeStop = begun;
            openBeforeStop = begun - ended;
        }
        Wait.until(
                () -> openBeforeStop
                        <= copies.values().stream()
                                .mapToLong(each -> each.stuckSince(since))
                                .sum(),
                limit);
    }

    void close() {
        closed = true;
        copies.values().forEach(StrayCopies::close);
    }

    final class Stray {
        private final long number;
        private final Sender sender;
        private final SendFuture<Void> send;
        private final BrokerClient broker;
        private final SendRequest request;
        private final CompletableFuture<Void> answered = new CompletableFuture<>();
        private final CompletableFuture<Void> safe = new CompletableFuture<>();

        private Stray(long number, Sender sender, SendFuture<Void> send, BrokerClient broker, SendRequest request) {
            this.number = number;
            this.sender = sender;
            this.send = send;
            this.broker = broker;
            this.request = request;
        }

        private boolean isDropped() {
            return !send.isTaken() && !send.isCombined();
        }

        /** For a send that is confirmed or held, or whose failure is its caller's. */
        void end() {
            synchronized (StraySends.this) {
                unawaited.remove(this);
                sender.unsafe.remove(number);
                ended++;
                if (number <= lastBeforeStop) {
                    openBeforeStop--;
                }
            }
            answered.complete(null);
            safe.complete(null);
        }

        void failed(PublishException cause) {
            if (send.isTaken()) {
                end();
                return;
            }
            long size = size();
            heldBytes.addAndGet(size);
            answered.complete(null);
            unobserved.watch(send, cause, ignored -> keepIf(ignored, cause, size));
        }

        /** Returns whether it goes to the queue. */
        private boolean keepIf(boolean ignored, PublishException cause, long size) {
            try {
                if (ignored && !closed) {
                    copies.computeIfAbsent(broker, each -> new StrayCopies(each, keeper, unobserved, threads))
                            .keep(CommitReturns.copyOf(request, cause), kept -> release(size, kept ? null : cause));
                    return true;
                }
            } catch (RefusedException notEncodable) {
                // No queue can hold it, so it counts as lost.
            }
            // The acks that wait for it must not be written under the caller's lock.
            threads.execute(() -> release(size, ignored ? cause : null));
            return false;
        }

        private void release(long size, @Nullable PublishException loss) {
            heldBytes.addAndGet(-size);
            synchronized (StraySends.this) {
                Loss last = sender.lastLoss;
                if (loss != null && (last == null || last.number < number)) {
                    sender.lastLoss = new Loss(number, loss);
                }
            }
            end();
        }

        private long size() {
            long size = (long) request.body().length + BYTES_OF_BOOKKEEPING;
            try {
                return size + OutboundMessage.encodedSize(request.properties());
            } catch (IOException | IllegalArgumentException notEncodable) {
                return size;
            }
        }
    }
}
