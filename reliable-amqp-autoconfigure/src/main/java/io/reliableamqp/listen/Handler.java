package io.reliableamqp.listen;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Tracing;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One turn of a listener: reads the deliveries, runs the method, sends its reply, and has each delivery settled. */
final class Handler {

    private static final Logger log = LoggerFactory.getLogger(Handler.class);
    private static final CompletableFuture<?> DONE = CompletableFuture.completedFuture(null);

    private final Listener listener;
    private final ListenerSettings settings;
    private final ListenerMethod method;
    private final @Nullable Inbox inbox;
    private final Tools tools;
    private final Set<Attempt> attempts = ConcurrentHashMap.newKeySet();

    Handler(Listener listener, ListenerSettings settings, ListenerMethod method, Tools tools) {
        this.listener = listener;
        this.settings = settings;
        this.method = method;
        this.tools = tools;
        this.inbox = tools.inbox();
    }

    /** Never throws. The turn lasts until the future completes. */
    @SuppressWarnings("FutureReturnValueIgnored")
    CompletableFuture<?> handle(List<Delivery> batch) {
        List<Incoming> messages = read(batch);
        if (messages.isEmpty()) {
            return DONE;
        }
        boolean provisional = settings.transactional() || inbox != null || settings.ordered() || method.replies();
        // A batch belongs to no one sender's trace.
        Incoming first = messages.get(0);
        first.trace = tools.tracing().attempt(settings.id(), messages.size() == 1 ? first.delivery.properties : null);
        Attempt attempt = new Attempt(provisional, (ended, verdict) -> settle(messages, ended, verdict));
        attempts.add(attempt);
        CompletableFuture<?> result;
        try (Tracing.Scope scope = first.trace.enter()) {
            result = runOnce(messages, attempt);
        } catch (Throwable e) {
            result = CompletableFuture.failedFuture(e);
        }
        attempt.leaveThread();
        result.whenComplete((value, failure) -> {
            finish(attempt, failure);
            forgetIfOver(attempt);
        });
        // A stage keeps its turn until it completes or times out; a reply that awaits its confirm does not.
        return method.isAsynchronous() && !attempt.hasTimedOut() ? attempt.turn : DONE;
    }

    private List<Incoming> read(List<Delivery> batch) {
        List<Incoming> messages = new ArrayList<>(batch.size());
        for (Delivery delivery : batch) {
            if (!delivery.mayStart()) {
                delivery.end(Delivery.End.DROP);
                continue;
            }
            try {
                messages.add(method.read(delivery));
            } catch (Throwable e) {
                listener.settler().fail(delivery, Failure.of(ListenerMethod.whyUnfit(e), e));
            }
        }
        return messages;
    }

    private CompletableFuture<?> runOnce(List<Incoming> messages, Attempt attempt) throws Exception {
        if (inbox == null) {
            return run(messages, attempt);
        }
        boolean fresh = inbox.runOnce(settings.id(), messages.get(0).idempotencyKey(), () -> {
            Publisher.await(run(messages, attempt));
            if (method.acknowledges() && !attempt.hasVerdict()) {
                throw new IllegalStateException("An idempotent listener must use its Acknowledgment before it returns");
            }
            // A record without an ack would make the next delivery look like a duplicate.
            return !method.acknowledges() || attempt.isAcknowledged();
        });
        if (!fresh) {
            messages.get(0).duplicate = true;
            attempt.ack();
        }
        return DONE;
    }

    private CompletableFuture<?> run(List<Incoming> messages, Attempt attempt) throws Exception {
        if (!settings.transactional()) {
            return method.invoke(messages, attempt);
        }
        return tools.held().committingSendsOf(() -> {
            CompletableFuture<?> result = method.invoke(messages, attempt);
            if (attempt.hasTimedOut()) {
                throw new TimeoutException("The attempt has timed out, so its sends are dropped");
            }
            return result;
        });
    }

    private void finish(Attempt attempt, @Nullable Throwable failure) {
        if (failure == null) {
            attempt.finish(method.acknowledges() ? null : Attempt.Verdict.HANDLED);
            return;
        }
        Throwable cause =
                failure instanceof CompletionException && failure.getCause() != null ? failure.getCause() : failure;
        if (!attempt.finish(Attempt.Verdict.failed(Failure.of(null, cause))) && !attempt.hasTimedOut()) {
            log.warn(
                    "Listener '{}' threw {} after it had settled its message",
                    settings.id(),
                    cause.getClass().getName());
        }
    }

    private void settle(List<Incoming> messages, Attempt attempt, Attempt.Verdict verdict) {
        forgetIfOver(attempt);
        Failure failure = verdict.failure();
        Incoming first = messages.get(0);
        long nanos = System.nanoTime() - attempt.began;
        if (failure == null) {
            Outcome outcome = verdict.end() == Delivery.End.REQUEUE
                    ? Outcome.REQUEUED
                    : first.duplicate ? Outcome.DUPLICATE : Outcome.HANDLED;
            for (Incoming message : messages) {
                message.delivery.end(verdict.end());
                tools.report(settings.id(), message.delivery, outcome, nanos);
            }
            first.trace.end(null);
        } else if (messages.size() == 1) {
            listener.settler().fail(first.delivery, failure, first.trace, nanos);
        } else {
            first.trace.end(failure.exception());
            // Only the guilty item should spend an attempt.
            listener.dispatcher()
                    .againAlone(
                            messages.stream().map(message -> message.delivery).toList());
        }
    }

    /** One that is settled early is still watched, or a stage that never completes would keep its turn. */
    private void forgetIfOver(Attempt attempt) {
        if (attempt.isOver()) {
            attempts.remove(attempt);
        }
    }

    /** Fails what has been unsettled for longer than {@code ack-timeout}. */
    void enforceTimeout(Executor threads) {
        long now = System.nanoTime();
        for (Attempt attempt : attempts) {
            forgetIfOver(attempt);
            if (now - attempt.began >= settings.ackTimeout().toNanos() && !attempt.hasTimedOut()) {
                threads.execute(() -> attempt.timeOut(this::timeout, settings.ordered()));
            }
        }
    }

    private Failure timeout(StackTraceElement[] whereItIs) {
        TimeoutException exception =
                new TimeoutException("Not settled within ack-timeout (" + Text.of(settings.ackTimeout()) + ")");
        exception.setStackTrace(whereItIs);
        return Failure.of(null, exception);
    }

    /** How long the oldest attempt has been running. */
    Duration oldest() {
        long now = System.nanoTime();
        return Duration.ofNanos(attempts.stream()
                .mapToLong(attempt -> now - attempt.began)
                .max()
                .orElse(0));
    }
}
