package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.stream.Collectors.partitioningBy;

import io.reliableamqp.DeliveryAttempt;
import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.handler.Interception;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.MessageHandler;
import io.reliableamqp.handler.MethodHandler;
import io.reliableamqp.handler.ReceivedMessage;
import io.reliableamqp.handler.RetryPolicy;
import io.reliableamqp.handler.Verdict;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Tracing;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The path of an attempt, on a worker's thread: its messages are read, handled, and settled by the first verdict. */
final class AttemptRunner {
    private static final Logger log = LoggerFactory.getLogger(AttemptRunner.class);
    private static final ThreadLocal<@Nullable AttemptRunner> CURRENT = new ThreadLocal<>();

    private final ListenerSettings settings;
    private final MessageHandler handler;
    private final ListenerEvents events;
    private final FailureHandler failures;
    private final OverdueRetries overdueRetries;
    private final Tracing tracing;
    private final List<ListenerInterceptor> interceptors;
    private final List<OutcomeObserver> observers;
    private final AtomicInteger workers = new AtomicInteger();
    private final AtomicInteger stoppingWorkers = new AtomicInteger();

    AttemptRunner(
            ListenerSettings settings,
            MessageHandler handler,
            ListenerContext context,
            ListenerEvents events,
            FailureHandler failures,
            OverdueRetries overdueRetries) {
        this.settings = settings;
        this.handler = handler;
        this.events = events;
        this.failures = failures;
        this.overdueRetries = overdueRetries;
        this.tracing = context.tracing();
        this.interceptors = handler.isIntercepted() ? context.hooks().interceptors() : List.of();
        this.observers = context.observers();
    }

    /** Runs attempts for as long as one is due. */
    void work() {
        workers.incrementAndGet();
        try {
            CURRENT.set(this);
            Attempt attempt = events.ask((machine, now) -> machine.nextAttempt(null, true, now));
            while (attempt != null) {
                Attempt previous = attempt;
                boolean slotIsFree = run(attempt);
                attempt = events.ask((machine, now) -> machine.nextAttempt(previous, slotIsFree, now));
            }
        } finally {
            workers.decrementAndGet();
            CURRENT.remove();
        }
    }

    boolean isOnThisThread() {
        return equals(CURRENT.get());
    }

    /** For a handler that has stopped its own listener. Others that have done the same are not waited for. */
    void awaitOtherWorkers(Duration limit) {
        stoppingWorkers.incrementAndGet();
        try {
            Wait.until(() -> workers.get() <= stoppingWorkers.get(), limit);
        } finally {
            stoppingWorkers.decrementAndGet();
        }
    }

    boolean hasWorkers() {
        return workers.get() > 0;
    }

    /** Returns whether its slot is free. */
    @SuppressWarnings("FutureReturnValueIgnored")
    private boolean run(Attempt attempt) {
        attempt.withoutVerdict().forEach(delivery -> settleUnlessReady(attempt, delivery));
        List<Delivery> batch = attempt.withoutVerdict();
        CompletableFuture<?> finished = null;
        if (batch.isEmpty()) {
            notCalled();
        } else {
            attempt.trace = batch.size() == 1
                    ? traceOf(batch.get(0))
                    : tracing.batch(settings.queues().work(), batch.size());
            try (Tracing.Scope scope = attempt.trace.enter()) {
                finished = handle(attempt, batch);
            }
        }
        attempt.leaveThread();
        Failure timeout = attempt.timeout;
        if (timeout != null) {
            // Its stage, if it has one, may never complete.
            settle(attempt, new Verdict.Failed(timeout));
        } else if (finished != null && !finished.isDone()) {
            finished.whenComplete((value, failure) -> events.post((machine, now) -> machine.slotFreed(attempt, now)));
            return false;
        }
        return true;
    }

    private void notCalled() {
        if (settings.rateLimit() != null) {
            events.post((machine, now) -> machine.notCalled());
        }
    }

    private void settleUnlessReady(Attempt attempt, Delivery delivery) {
        Disposition waiting = failures.ifEarly(delivery);
        if (waiting != null) {
            if (attempt.claim(delivery)) {
                settleAll(List.of(delivery), waiting);
            }
            return;
        }
        if (delivery.attempts > 0 && delivery.historyAsReceived().due() == 0) {
            overdueRetries.cameBack();
        }
        Failure unreadable = delivery.unreadable;
        if (unreadable != null && attempt.claim(delivery)) {
            fail(List.of(delivery), unreadable, traceOf(delivery), 0);
        }
    }

    private Tracing.Trace traceOf(Delivery delivery) {
        History history = delivery.historyAsReceived();
        return tracing.attempt(history.queue(), history.exchange(), history.routingKey(), delivery.properties);
    }

    /** Interceptors surround the reading too, so that a converter sees what they have set up. */
    private @Nullable CompletableFuture<?> handle(Attempt attempt, List<Delivery> batch) {
        Call call = new Call(attempt, batch);
        if (!interceptors.isEmpty()) {
            return Interception.run(
                    settings.id(),
                    interceptors,
                    batch.stream().map(Delivery::message).toList(),
                    intercepted -> read(call, intercepted),
                    call);
        }
        List<MessageHandler.Prepared> messages = read(call, call);
        return messages.isEmpty() ? null : handler.handle(messages, call);
    }

    /**
     * Settles what cannot be read. Empty if the handler is not to be called.
     *
     * @param innermost learns why a single message is unreadable
     */
    private List<MessageHandler.Prepared> read(Call call, MessageHandler.Call innermost) {
        Attempt attempt = call.attempt;
        List<Delivery> batch = call.batch;
        List<MessageHandler.Prepared> messages = new ArrayList<>(batch.size());
        Map<Delivery, MessageHandler.Prepared> byDelivery =
                settings.idempotent() && batch.size() > 1 ? new HashMap<>() : null;
        for (Delivery delivery : batch) {
            ReceivedMessage message = delivery.message();
            try {
                MessageHandler.Prepared prepared = handler.read(message);
                messages.add(prepared);
                if (byDelivery != null) {
                    byDelivery.put(delivery, prepared);
                }
            } catch (Throwable e) {
                // A heap that is full for a moment is not the message's fault.
                Failure failure = e instanceof OutOfMemoryError ? Failure.of(null, e) : MethodHandler.unreadable(e);
                if (batch.size() == 1) {
                    innermost.threw(e, null);
                }
                if (attempt.claim(delivery)) {
                    fail(List.of(delivery), failure, batch.size() == 1 ? attempt.trace : traceOf(delivery), 0);
                }
            }
        }
        if (messages.isEmpty() && batch.size() > 1) {
            attempt.trace.end(null);
        }
        if (messages.isEmpty() || attempt.timeout != null) {
            notCalled();
            return List.of();
        }
        if (byDelivery != null) {
            attempt.prepared = byDelivery;
        }
        call.batch = attempt.withoutVerdict();
        return messages;
    }

    void timeOut(Attempt attempt) {
        TimeoutException exception =
                new TimeoutException("Not settled within ack-timeout (" + Text.of(settings.ackTimeout()) + ")");
        exception.setStackTrace(attempt.stackTrace());
        Failure timeout = attempt.timeoutExplanation.apply(Failure.of(null, exception));
        attempt.timeout = timeout;
        boolean running = attempt.interrupt();
        attempt.cancel();
        // The verdict would let the key's next message start beside a handler that still runs.
        if (!running || !settings.ordered()) {
            settle(attempt, new Verdict.Failed(timeout));
        }
        if (!running) {
            events.send((machine, now) -> machine.slotFreed(attempt, now));
        }
    }

    void parkAsRedelivered(Delivery delivery, String why) {
        fail(List.of(delivery), new Failure(Reason.REDELIVERED, why, null), traceOf(delivery), 0);
    }

    /** Returns false if another verdict came first. */
    private boolean settle(Attempt attempt, Verdict verdict) {
        List<Delivery> batch = attempt.claimAll();
        if (batch.isEmpty()) {
            return false;
        }
        long nanos = observers.isEmpty() ? 0 : ListenerEvents.now() - attempt.began;
        if (verdict instanceof Verdict.Failed failed
                && RetryPolicy.waitIn(failed.failure()) != null
                && (batch.size() == 1 || failed.itemsHandled() == 0)) {
            // A sender's batch that began again after each wait might never get to its end.
            batch.get(0).itemsHandled = Math.max(batch.get(0).itemsHandled, failed.itemsHandled());
            fail(batch, failed.failure(), attempt.trace, nanos);
        } else if (verdict instanceof Verdict.Failed failed && batch.size() == 1) {
            fail(batch, failed.failure(), attempt.trace, nanos);
        } else if (verdict instanceof Verdict.Failed failed) {
            attempt.trace.end(failed.failure().exception());
            Map<Boolean, List<Delivery>> committed = batch.stream()
                    .collect(partitioningBy(delivery -> failed.failure().reason() != null
                            && attempt.inboxSays(delivery, MessageHandler.Prepared::hasUnfinishedHooks)));
            requireNonNull(committed.get(true))
                    .forEach(delivery -> fail(List.of(delivery), failed.failure(), traceOf(delivery), nanos));
            // Only the guilty item should spend an attempt.
            settleAll(requireNonNull(committed.get(false)), Disposition.RETRY_ALONE);
        } else if (verdict instanceof Verdict.Intercepted intercepted) {
            finish(attempt, batch, Outcome.HANDLED, Disposition.SKIP, intercepted.methodRan(), nanos);
        } else if (verdict instanceof Verdict.Handled handled && handled.duplicate()) {
            finish(attempt, batch, Outcome.DUPLICATE, Disposition.SKIP, false, nanos);
        } else if (verdict instanceof Verdict.Handled) {
            finish(attempt, batch, Outcome.HANDLED, Disposition.ACKNOWLEDGE, true, nanos);
        } else if (batch.size() > 1
                && batch.stream().anyMatch(each -> attempt.inboxSays(each, MessageHandler.Prepared::wasDuplicate))) {
            // The method did not see the duplicates, so it has not requeued them.
            attempt.trace.end(null);
            settleAll(batch, Disposition.RETRY_ALONE);
        } else {
            finish(attempt, batch, Outcome.REQUEUED, Disposition.REQUEUE, true, nanos);
        }
        return true;
    }

    private void finish(
            Attempt attempt,
            List<Delivery> batch,
            Outcome outcome,
            Disposition disposition,
            boolean methodRan,
            long nanos) {
        for (Delivery delivery : batch) {
            boolean leftOut = attempt.inboxSays(delivery, MessageHandler.Prepared::wasDuplicate);
            report(delivery, leftOut ? Outcome.DUPLICATE : outcome, nanos);
        }
        attempt.trace.end(null);
        if (!methodRan) {
            notCalled();
        }
        settleAll(batch, disposition);
    }

    /** More than one fail together only when their handler has them wait. */
    private void fail(List<Delivery> batch, Failure failure, Tracing.Trace trace, long nanos) {
        List<FailureHandler.Decision> decisions = new ArrayList<>();
        try (Tracing.Scope scope = trace.enter()) {
            for (Delivery delivery : batch) {
                FailureHandler.Decision decision = failures.decide(delivery, failure, trace);
                report(delivery, decision.outcome(), nanos);
                decisions.add(decision);
            }
        }
        trace.end(
                decisions.stream().allMatch(each -> each.outcome() == Outcome.POSTPONED) ? null : failure.exception());
        for (int i = 0; i < batch.size(); i++) {
            settleAll(List.of(batch.get(i)), decisions.get(i).disposition());
        }
    }

    private void settleAll(List<Delivery> batch, Disposition disposition) {
        events.send((machine, now) -> batch.forEach(delivery -> machine.settle(delivery, disposition, now)));
    }

    private void report(Delivery delivery, Outcome outcome, long nanos) {
        for (OutcomeObserver observer : observers) {
            try {
                observer.observe(settings.id(), delivery.properties, delivery.body.bytes(), outcome, nanos);
            } catch (RuntimeException | LinkageError e) {
                log.warn("An observer of listener '{}' failed", settings.id(), e);
            }
        }
    }

    private final class Call implements MessageHandler.Call {
        private final Attempt attempt;
        /** Once they are read, without the unreadable. */
        private List<Delivery> batch;

        Call(Attempt attempt, List<Delivery> batch) {
            this.attempt = attempt;
            this.batch = batch;
        }

        @Override
        public DeliveryAttempt deliveryAttempt() {
            int number =
                    1 + batch.stream().mapToInt(each -> each.attempts).max().orElse(0);
            return new DeliveryAttempt(
                    number,
                    batch.size() == 1
                            && (settings.retries().isLast(number) || failures.answersFailureOf(batch.get(0))));
        }

        @Override
        public boolean give(Verdict verdict) {
            try {
                boolean counts = !hasTimedOut() && settle(attempt, verdict);
                if (!counts) {
                    events.post((machine, now) -> machine.lateVerdict(attempt, now));
                }
                return counts;
            } catch (Throwable e) {
                // The future that gives the verdict would swallow it.
                events.fail(e);
                return true;
            }
        }

        @Override
        public boolean hasTimedOut() {
            return attempt.timeout != null;
        }

        @Override
        public void cancelAtTimeout(Runnable cancellation) {
            attempt.cancelAtTimeout(cancellation);
        }

        @Override
        public void explainTimeoutBy(UnaryOperator<Failure> explanation) {
            attempt.timeoutExplanation = explanation;
        }

        @Override
        public void awaitTurn() throws InterruptedException {
            if (settings.rateLimit() == null) {
                return;
            }
            long wait = requireNonNullElse(events.apply(ListenerStateMachine::takeTurnForItem), 0L);
            if (ListenerEvents.now() + wait - attempt.began
                    > settings.ackTimeout().toNanos() / 4) {
                notCalled();
                throw RetryLaterException.after(Duration.ofNanos(wait));
            }
            NANOSECONDS.sleep(wait);
        }

        @Override
        public Tracing.Trace trace() {
            return attempt.trace;
        }
    }
}
