package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.support.Headers;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.core.Message;

/**
 * The sends that one run of a handler began without waiting, on its own thread or in the callbacks of those sends, wherever they run. Its
 * delivery may be acknowledged only once they have {@linkplain #ended ended}.
 *
 * <p>What becomes of a future in {@code allOf} cannot be seen, so its failure counts as not taken. That costs a retry,
 * where a guess could lose the message.
 */
public final class HandlerSends implements AutoCloseable {
    private static final ThreadLocal<@Nullable HandlerSends> CURRENT = new ThreadLocal<>();
    private static final CompletableFuture<Void> NO_FAILURE = CompletableFuture.completedFuture(null);

    private record FailedSend(SendFuture<Void> send, Throwable cause) {}

    private final @Nullable HandlerSends outer = CURRENT.get();

    // Guarded by this. The list is made at the first failure, because most runs have none.
    private int pending;
    private boolean lastAckGiven;
    private List<FailedSend> failures = List.of();
    private @Nullable CompletableFuture<Void> waiter;

    private volatile @Nullable Throwable lastFailure;

    // Set on the handler's thread, before it sends.
    private @Nullable Marker marker;
    private List<Message> requests = List.of();

    private final @Nullable StraySends strays;
    private final long strayMark;

    /** Written under the lock of this. */
    private volatile List<StraySends.Sender> helpers = List.of();

    private HandlerSends(@Nullable StraySends strays) {
        this.strays = strays;
        this.strayMark = strays == null ? 0 : strays.handlerBegins();
    }

    /**
     * Call on the handler's thread, and close it there.
     *
     * @param strays null for what only surrounds a handler
     */
    public static HandlerSends begin(@Nullable StraySends strays) {
        HandlerSends sends = new HandlerSends(strays);
        CURRENT.set(sends);
        return sends;
    }

    /** For a coroutine, which sets it on each thread that it resumes on. */
    public static ThreadLocal<@Nullable HandlerSends> current() {
        return CURRENT;
    }

    /** For a thread that completes the handler's stage or acknowledges for it: its {@link StraySends} are the handler's. */
    public synchronized void finishesOnThisThread() {
        if (strays != null && strays.anySince(strayMark)) {
            helpers = Stream.concat(helpers.stream(), Stream.of(strays.thisThread()))
                    .distinct()
                    .toList();
        }
    }

    @Override
    public void close() {
        CURRENT.set(outer);
    }

    /**
     * Completes when the sends begun so far have ended and their callbacks have run, and never on a thread of the
     * connection. Fails if a send failed and the application did not take that outcome. Any thread may call it.
     */
    public CompletableFuture<Void> ended() {
        CompletableFuture<Void> own = ownEnded();
        return strays == null || helpers.isEmpty()
                ? own
                : CompletableFuture.allOf(own, strays.safeSince(strayMark, helpers));
    }

    private synchronized CompletableFuture<Void> ownEnded() {
        if (pending > 0) {
            waiter = waiter != null ? waiter : new CompletableFuture<>();
            return waiter;
        }
        Throwable failure = judge();
        return failure == null ? NO_FAILURE : CompletableFuture.failedFuture(failure);
    }

    /**
     * For a listener with no timeout of its own: an executor may discard a callback and tell nobody.
     *
     * @param threads pass a failure on, since what follows it may pause, and the JDK's timers share one thread
     */
    CompletableFuture<Void> endedWithin(Duration limit, Executor threads) {
        CompletableFuture<Void> ended = ended();
        if (ended.isDone()) {
            return ended;
        }
        return ended.copy()
                .orTimeout(limit.toMillis(), TimeUnit.MILLISECONDS)
                .exceptionallyComposeAsync(
                        failure -> CompletableFuture.failedFuture(
                                failure instanceof TimeoutException ? overdue(limit) : failure),
                        threads);
    }

    private static UnconfirmedException overdue(Duration limit) {
        return new UnconfirmedException(
                "?",
                "?",
                "?",
                "a callback of the listener's sends has not ended within " + limit.toSeconds()
                        + " s. Give it an executor that discards no task, or raise reliable-amqp.publisher.timeout.",
                null);
    }

    /** Is given each further send, and returns the properties to send. */
    public interface Marker {
        BasicProperties mark(BasicProperties properties, byte[] body, boolean scheduled);
    }

    public void markWith(Marker marker) {
        this.marker = marker;
    }

    static SendRequest marked(SendRequest request) {
        HandlerSends sends = CURRENT.get();
        Marker marker = sends == null ? null : sends.marker;
        if (marker == null) {
            return request;
        }
        boolean scheduled = SendOptionHeaders.hasTime(Headers.of(request.properties()));
        return request.with(marker.mark(request.properties(), request.body(), scheduled));
    }

    static boolean isInHandler() {
        return CURRENT.get() != null;
    }

    void handles(List<Message> requests) {
        this.requests = requests;
    }

    /** What this thread's plain listener handles. */
    static List<Message> handledHere() {
        HandlerSends sends = CURRENT.get();
        return sends == null ? List.of() : sends.requests;
    }

    /** Whether a message that this thread's plain listener handles asks for its reply there. */
    static boolean isReplyAddress(String exchange, String routingKey) {
        return handledHere().stream()
                .map(request -> request.getMessageProperties().getReplyToAddress())
                .anyMatch(new Address(exchange, routingKey)::equals);
    }

    /** Once the sends so far have ended, no attempt is left to fail, so later ones are {@link StraySends}. */
    public synchronized void lastAckGiven() {
        lastAckGiven = true;
    }

    private synchronized boolean answers() {
        return !lastAckGiven || pending > 0;
    }

    static boolean answersForThisThread() {
        HandlerSends sends = CURRENT.get();
        return sends != null && sends.answers();
    }

    /** Counts a send of this thread. Null if no handler answers for it. */
    static @Nullable HandlerSends enlist() {
        HandlerSends sends = CURRENT.get();
        if (sends == null) {
            return null;
        }
        synchronized (sends) {
            if (!sends.answers()) {
                return null;
            }
            sends.pending++;
            return sends;
        }
    }

    /** A task that a handler's thread or callback gives to this executor counts as that handler's until it has run. */
    static Executor following(Executor executor) {
        return task -> {
            HandlerSends sends = enlist();
            try {
                executor.execute(sends == null ? task : () -> sends.complete(task));
            } catch (RuntimeException rejected) {
                if (sends != null) {
                    sends.complete(() -> {});
                }
                throw rejected;
            }
        };
    }

    /** For a send that throws, and whose outcome is therefore the application's. */
    static void noteThrown(Throwable failure) {
        HandlerSends sends = CURRENT.get();
        if (sends != null) {
            sends.lastFailure = failure;
        }
    }

    /** Whether or not the application took that outcome. */
    @Nullable
    Throwable lastFailure() {
        return lastFailure;
    }

    synchronized void noteFailure(SendFuture<Void> send, Throwable cause) {
        lastFailure = cause;
        failures = failures.isEmpty() ? new ArrayList<>() : failures;
        failures.add(new FailedSend(send, cause));
    }

    /** The callbacks run before the send stops counting, so that what they send is waited for as well. */
    void complete(Runnable completion) {
        HandlerSends before = CURRENT.get();
        CURRENT.set(this);
        try {
            completion.run();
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
            failure = judge();
        }
        var unused = failure == null ? due.complete(null) : due.completeExceptionally(failure);
    }

    private @Nullable Throwable judge() {
        for (FailedSend failure : failures) {
            if (!failure.send.isTaken()) {
                return failure.cause;
            }
        }
        return null;
    }
}
