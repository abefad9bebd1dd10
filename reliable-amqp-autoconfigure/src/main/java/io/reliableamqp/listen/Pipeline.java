package io.reliableamqp.listen;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.send.HandlerSends;
import io.reliableamqp.support.SerialExecutor;
import io.reliableamqp.support.Tracing;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The path of a delivery, from top to bottom: it waits for its turn, is read, is handled in an {@link Attempt}, and is
 * settled by that attempt's first verdict. The ack comes last.
 */
final class Pipeline {
    private static final Logger log = LoggerFactory.getLogger(Pipeline.class);
    private static final CompletableFuture<?> DONE = CompletableFuture.completedFuture(null);

    final Dispatcher dispatcher;
    final Attempts attempts;
    final Settler settler;

    private final ListenerSettings settings;
    private final ListenerMethod method;
    private final Tools tools;
    private final Transactions transactions;
    private final Executor serial;

    Pipeline(ListenerSettings settings, ListenerMethod method, Tools tools) {
        this.settings = settings;
        this.method = method;
        this.tools = tools;
        this.transactions = new Transactions(settings, method, tools);
        this.serial = new SerialExecutor(tools.threads());
        // Starting a stage takes no waiting, so a few threads serve any concurrency.
        int workers = method.isAsynchronous()
                ? Math.min(2 * Runtime.getRuntime().availableProcessors(), settings.concurrency())
                : settings.concurrency();
        this.dispatcher = new Dispatcher(
                settings.concurrency(),
                settings.batchSize(),
                workers,
                tools.threads(),
                tools.broker().timer(),
                this::handle);
        this.attempts = new Attempts(settings, serial);
        this.settler = new Settler(settings, tools, dispatcher);
    }

    /** Does not block. */
    void accept(Delivery delivery) {
        if (!settings.ordered()) {
            dispatcher.add(delivery);
            return;
        }
        // Keys are computed in the order of arrival, and away from the client's threads, which all listeners share.
        serial.execute(() -> {
            try {
                delivery.key = delivery.mayStart() ? method.orderKey(delivery) : null;
            } catch (RuntimeException | Error e) {
                settler.fail(delivery, Failure.of(Reason.UNREADABLE, e));
                return;
            }
            dispatcher.add(delivery);
        });
    }

    /** Never throws. The turn lasts until the future completes. */
    @SuppressWarnings("FutureReturnValueIgnored")
    private CompletableFuture<?> handle(List<Delivery> batch) {
        List<Incoming> messages = read(batch);
        if (messages.isEmpty()) {
            return DONE;
        }
        boolean provisional =
                settings.transactional() || settings.idempotent() || settings.ordered() || method.replies();
        // A batch belongs to no one sender's trace.
        Incoming first = messages.get(0);
        first.trace = tools.tracing().attempt(settings.id(), messages.size() == 1 ? first.delivery.properties : null);
        HandlerSends sends = HandlerSends.begin();
        Attempt attempt = new Attempt(provisional, (ended, verdict) -> settleAfter(sends, messages, ended, verdict));
        attempts.watch(attempt);
        CompletableFuture<?> result;
        try (sends;
                Tracing.Scope scope = first.trace.enter()) {
            result = transactions.run(messages, attempt, sends);
        } catch (Throwable e) {
            result = CompletableFuture.failedFuture(e);
        }
        attempt.leaveThread();
        result.whenComplete((value, failure) -> {
            finish(attempt, failure);
            attempts.forgetIfOver(attempt);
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
                settler.fail(delivery, Failure.of(ListenerMethod.whyUnfit(e), e));
            }
        }
        return messages;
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

    /** An ack waits for the sends that the handler began, and becomes a failure if one that it ignored has failed. */
    @SuppressWarnings("FutureReturnValueIgnored")
    private void settleAfter(HandlerSends sends, List<Incoming> messages, Attempt attempt, Attempt.Verdict verdict) {
        if (!verdict.equals(Attempt.Verdict.HANDLED)) {
            settle(messages, attempt, verdict);
            return;
        }
        sends.ended()
                .whenComplete((ended, failure) -> settle(
                        messages,
                        attempt,
                        failure == null ? verdict : Attempt.Verdict.failed(Failure.of(null, failure))));
    }

    private void settle(List<Incoming> messages, Attempt attempt, Attempt.Verdict verdict) {
        attempts.forgetIfOver(attempt);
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
            settler.fail(first.delivery, failure, first.trace, nanos);
        } else {
            first.trace.end(failure.exception());
            // Only the guilty item should spend an attempt.
            dispatcher.againAlone(
                    messages.stream().map(message -> message.delivery).toList());
        }
    }
}
