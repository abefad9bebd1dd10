package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.MessageCopy;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.SerialExecutor;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Tracing;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Decides what a failure means for a delivery, and carries it out: a confirmed copy first and the ack second. While the
 * copy cannot be confirmed the delivery is kept and the copy is tried again, so the handler does not run again.
 */
final class Settler {

    private static final Logger log = LoggerFactory.getLogger(Settler.class);
    private static final Duration PAUSE = Duration.ofMillis(500);

    private final ListenerSettings settings;
    private final Tools tools;
    private final BrokerClient broker;
    private final Dispatcher dispatcher;
    private final Executor retries;
    private final Set<Delivery> stuck = ConcurrentHashMap.newKeySet();
    private volatile String lastProblem = "";

    Settler(ListenerSettings settings, Tools tools, Dispatcher dispatcher) {
        this.settings = settings;
        this.tools = tools;
        this.broker = tools.broker();
        this.dispatcher = dispatcher;
        this.retries = new SerialExecutor(tools.threads());
    }

    /** For a failure before the method was called. */
    void fail(Delivery delivery, Failure failure) {
        fail(delivery, failure, tools.tracing().attempt(settings.id(), delivery.properties), 0);
    }

    /** Ends the trace. Blocks only while the publisher has no room. */
    void fail(Delivery delivery, Failure failure, Tracing.Trace trace, long nanos) {
        try (Tracing.Scope scope = trace.enter()) {
            tools.report(settings.id(), delivery, decide(delivery, failure, trace), nanos);
        } finally {
            trace.end(failure.exception());
        }
    }

    private Outcome decide(Delivery delivery, Failure failure, Tracing.Trace trace) {
        if (!delivery.source.isOpen()) {
            // The broker has requeued it, and a copy would make two.
            delivery.end(Delivery.End.DROP);
            return Outcome.REQUEUED;
        }
        int attempts = delivery.history.attempts() + (failure.reason() == Reason.REDELIVERED ? 0 : 1);
        delivery.history = delivery.history.withAttempts(attempts);
        try {
            Reason reason = failure.reason() != null
                    ? failure.reason()
                    : settings.retries().verdict(failure.exception(), attempts);
            log.trace("Listener '{}' failed on message {}", settings.id(), delivery.id(), failure.exception());
            // A message that came without a trace keeps the one that its first attempt began.
            MessageCopy copy = delivery.copy().with(trace.headers());
            return reason == null
                    ? retry(delivery, copy, failure, settings.retries().delayAfter(attempts))
                    : park(delivery, copy, failure.because(reason));
        } catch (RuntimeException | Error e) {
            // Given back, it is parked in the end as redelivered.
            log.error("Listener '{}' could not copy message {}, and gives it back", settings.id(), delivery.id(), e);
            delivery.end(Delivery.End.REQUEUE);
            return Outcome.REQUEUED;
        }
    }

    private Outcome retry(Delivery delivery, MessageCopy draft, Failure failure, Duration delay) {
        OutboundMessage copy = settings.ordered()
                ? null
                : draft.after(failure).whole(settings.queues().retry(delay));
        if (copy == null && !settings.ordered()) {
            // A retry without some of its headers would be another message.
            return park(delivery, draft, failure.because(Reason.NOT_RETRYABLE));
        }
        log.warn(
                "Listener '{}' failed on message {} (attempt {}), and tries again in {}: {}",
                settings.id(),
                delivery.id(),
                delivery.history.attempts(),
                Text.of(delay),
                failure.summary());
        if (copy == null) {
            dispatcher.againAfter(delay, delivery);
        } else {
            replace(delivery, copy);
        }
        return Outcome.RETRIED;
    }

    private Outcome park(Delivery delivery, MessageCopy copy, Failure failure) {
        String queue = settings.queues().deadLetters();
        log.error(
                "Listener '{}' parks message {} in '{}' as {}, with the error's text in its headers: {}",
                settings.id(),
                delivery.id(),
                queue,
                requireNonNull(failure.reason()).label(),
                failure.summary());
        replace(delivery, copy.after(failure).fitted(queue));
        return Outcome.PARKED;
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    private void replace(Delivery delivery, OutboundMessage copy) {
        broker.publisher()
                .publish(copy)
                .whenCompleteAsync(
                        (returned, failure) -> {
                            if (failure == null) {
                                end(delivery, Delivery.End.ACK);
                                return;
                            }
                            lastProblem = String.valueOf(failure.getMessage());
                            if (stuck.add(delivery) && stuck.size() == 1) {
                                log.warn(
                                        "Listener '{}' keeps failed messages until their copies are confirmed: {}",
                                        settings.id(),
                                        lastProblem);
                            }
                            broker.timer()
                                    .after(
                                            PAUSE,
                                            () -> retries.execute(() -> {
                                                if (delivery.source.isRetiring()) {
                                                    end(delivery, Delivery.End.DROP);
                                                } else {
                                                    replace(delivery, copy);
                                                }
                                            }));
                        },
                        broker.acks());
    }

    private void end(Delivery delivery, Delivery.End end) {
        stuck.remove(delivery);
        delivery.end(end);
    }

    /** Why copies cannot be confirmed at present, or null. */
    @Nullable
    String problem() {
        return stuck.isEmpty() ? null : lastProblem;
    }
}
