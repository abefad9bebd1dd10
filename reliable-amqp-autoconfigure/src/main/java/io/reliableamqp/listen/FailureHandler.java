package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.RetryLaterException;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.deadletter.MessageCopy;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.Replies;
import io.reliableamqp.handler.RetryPolicy;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Tracing;
import io.reliableamqp.support.WallClock;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.util.StringUtils;

/** Decides what a failure means for a delivery, logs it, and makes the copy that takes the delivery's place. */
final class FailureHandler {
    private static final Logger log = LoggerFactory.getLogger(FailureHandler.class);

    /** A message that waits without a retry queue changes places with those behind it this often. */
    private static final long TURN_MILLIS = 1000;
    /** It waits like that, and so may hold others up, only for this long, unless there is no retry queue at all. */
    private static final long LONGEST_WITHOUT_QUEUE_MILLIS = 30_000;
    /** A handler that always asks for no delay must not spin. */
    private static final Duration SHORTEST_WAIT = Duration.ofMillis(100);

    /** Well within what nanoseconds can count. */
    private static final Duration LONGEST_WAIT_IN_PLACE = Duration.ofDays(36_500);

    record Decision(Disposition disposition, Outcome outcome) {}

    private final ListenerSettings settings;
    private final BrokerClient broker;
    private final WallClock clock;
    private final ListenerHooks hooks;
    private final ListenerEvents events;
    private final OverdueRetries overdueRetries;

    FailureHandler(
            ListenerSettings settings, ListenerContext context, ListenerEvents events, OverdueRetries overdueRetries) {
        this.events = events;
        this.clock = context.clock();
        this.hooks = context.hooks();
        this.settings = settings;
        this.broker = context.broker();
        this.overdueRetries = overdueRetries;
    }

    Decision decide(Delivery delivery, Failure failure, Tracing.Trace trace) {
        try {
            RetryLaterException wait = RetryPolicy.waitIn(failure);
            if (wait != null) {
                return postpone(delivery, wait, failure, trace);
            }
            Blame blame = settings.retries().pausesOn(failure) ? blameFor(delivery, failure) : Blame.MESSAGE;
            if (blame == Blame.DEPENDENCY) {
                return new Decision(Disposition.SET_ASIDE, Outcome.POSTPONED);
            }
            if (blame == Blame.DEPENDENCY_AND_NO_ROOM) {
                return copyTo(
                        settings.queues().retry(Collections.min(settings.queuedDelays())),
                        delivery,
                        clock.now(),
                        trace.headers());
            }
            delivery.attempts += failure.reason() == Reason.REDELIVERED ? 0 : 1;
            Reason reason = failure.reason() != null
                    ? failure.reason()
                    : settings.retries().reasonToPark(failure.exception(), delivery.attempts);
            if (reason == null && answersFailureOf(delivery)) {
                reason = Reason.NOT_RETRYABLE;
            }
            // A message that came without a trace keeps the one that its first attempt began.
            MessageCopy copy = copyOf(delivery, delivery.history()).with(trace.headers());
            return reason == null ? retry(delivery, copy, failure) : park(delivery, copy, failure.because(reason));
        } catch (RuntimeException | Error e) {
            return requeue(delivery, e);
        }
    }

    private Blame blameFor(Delivery delivery, Failure failure) {
        String cause = failure.summary();
        return requireNonNullElse(
                events.apply((machine, now) -> machine.blame(delivery, cause, now)), Blame.DEPENDENCY);
    }

    private Decision postpone(Delivery delivery, RetryLaterException wait, Failure failure, Tracing.Trace trace) {
        log.debug("Listener '{}' postpones message {} by {}", settings.id(), idOf(delivery), wait.delay());
        Duration delay = Collections.max(List.of(wait.delay(), SHORTEST_WAIT));
        if (!settings.ordered() && !wait.pausesListener()) {
            return hop(delivery, clock.after(delay), trace.headers());
        }
        return new Decision(
                new Disposition.Postpone(
                        Collections.min(List.of(delay, LONGEST_WAIT_IN_PLACE)),
                        wait.pausesListener() ? failure.summary() : null),
                Outcome.POSTPONED);
    }

    /** Requeued again and again, it is parked in the end. */
    private Decision requeue(Delivery delivery, Throwable cause) {
        log.error("Listener '{}' could not copy message {}, and requeues it", settings.id(), idOf(delivery), cause);
        return new Decision(Disposition.REQUEUE, Outcome.REQUEUED);
    }

    /** How a delivery goes on waiting. Null if it is due. */
    @Nullable
    Disposition ifEarly(Delivery delivery) {
        long due = delivery.due;
        long remaining = due == 0 || settings.ordered() ? 0 : due - clock.now();
        if (remaining <= 0) {
            return null;
        }
        if (delivery.notBefore == 0 && retryQueueFor(remaining) == null) {
            return new Disposition.RetryInPlace(Duration.ofMillis(Math.min(remaining, TURN_MILLIS)));
        }
        try {
            return hop(delivery, due, Map.of()).disposition();
        } catch (RuntimeException | Error e) {
            return requeue(delivery, e).disposition();
        }
    }

    /** Even a wait without a retry queue begins with a copy, so that the due time outlives this process. */
    private Decision hop(Delivery delivery, long due, Map<String, String> trace) {
        delivery.due = due;
        return copyTo(
                requireNonNullElse(
                        retryQueueFor(due - clock.now()), settings.queues().work()),
                delivery,
                due,
                trace);
    }

    private Decision copyTo(String queue, Delivery delivery, long due, Map<String, String> trace) {
        OutboundMessage whole =
                copyOf(delivery, delivery.history()).with(trace).dueAt(due).whole(queue);
        if (whole == null) {
            Failure failure =
                    new Failure(Reason.NOT_RETRYABLE, "It is to wait, and its headers leave no room for ours.", null);
            return park(delivery, copyOf(delivery, delivery.history()), failure);
        }
        return new Decision(new Disposition.ReplaceByCopy(whole), Outcome.POSTPONED);
    }

    /** Null if there is none, or the wait is short and any would make it much longer. */
    private @Nullable String retryQueueFor(long remainingMillis) {
        Duration hop = RetryPolicy.hopFor(settings.queuedDelays(), remainingMillis);
        return hop == null
                        || (remainingMillis <= LONGEST_WITHOUT_QUEUE_MILLIS
                                && hop.toMillis() - remainingMillis > TURN_MILLIS)
                ? null
                : settings.queues().retry(hop);
    }

    private Decision retry(Delivery delivery, MessageCopy copy, Failure failure) {
        Duration delay = settings.retries().delayAfter(delivery.attempts);
        Disposition disposition = new Disposition.RetryInPlace(delay);
        if (!settings.ordered()) {
            OutboundMessage whole = copy.after(failure).whole(settings.queues().retry(delay));
            if (whole == null) {
                // A retry without some of its headers would be another message.
                return park(delivery, copy, failure.because(Reason.NOT_RETRYABLE));
            }
            disposition = new Disposition.ReplaceByCopy(whole);
            overdueRetries.expect(ListenerEvents.now() + delay.toNanos());
        }
        log.atWarn()
                .setCause(toLog(failure))
                .log(
                        "Listener '{}' failed on message {} (attempt {}), and tries again in {}: {}",
                        settings.id(),
                        idOf(delivery),
                        delivery.attempts,
                        Text.of(delay),
                        failure.summary());
        return new Decision(disposition, Outcome.RETRIED);
    }

    private Decision park(Delivery delivery, MessageCopy copy, Failure failure) {
        String queue = settings.queues().deadLetters();
        delivery.parkedFor = failure;
        log.atError()
                .setCause(toLog(failure))
                .log(
                        "Listener '{}' parks message {} in '{}' as {}, with the error's text in its headers: {}",
                        settings.id(),
                        idOf(delivery),
                        queue,
                        requireNonNull(failure.reason()).label(),
                        failure.summary());
        return new Decision(new Disposition.ReplaceByCopy(copy.after(failure).fitted(queue)), Outcome.PARKED);
    }

    private @Nullable Throwable toLog(Failure failure) {
        return hooks.logsThrowables() ? failure.exception() : null;
    }

    /** Such a request has one attempt: its caller will not wait for a retry. */
    boolean answersFailureOf(Delivery delivery) {
        return settings.returnExceptions() && StringUtils.hasText(delivery.properties.getReplyTo());
    }

    /**
     * A dead letter is confirmed. Tells the application, and a caller who waits for the reply.
     *
     * @param publishing may block
     */
    void parked(Delivery delivery, OutboundMessage copy, Executor publishing) {
        Failure failure = requireNonNull(delivery.parkedFor);
        if (answersFailureOf(delivery)) {
            publishing.execute(() -> answer(delivery, failure));
        }
        hooks.parkedEvents().parked(settings.id(), settings.queues().work(), copy, failure.exception());
    }

    @SuppressWarnings("FutureReturnValueIgnored") // Its failure is logged.
    private void answer(Delivery request, Failure failure) {
        CompletableFuture.completedFuture(failure)
                .thenCompose(why -> broker.publisher().publish(Replies.toFailed(request.properties, why)))
                .exceptionally(lost -> {
                    log.warn(
                            "Listener '{}' could not tell the sender of message {} that it failed: {}",
                            settings.id(),
                            idOf(request),
                            Text.oneLine(lost.getMessage()));
                    return List.of();
                });
    }

    /** One whose headers leave no room for ours cannot be handled from there, so its copy is a dead letter. */
    OutboundMessage suspectCopyOf(Delivery delivery, int trials, long position) {
        MessageCopy copy = copyOf(delivery, delivery.historyAsReceived())
                .with(delivery.hasUnknownKey() ? Map.of(History.UNKNOWN_KEY, "true") : Map.of());
        OutboundMessage whole = copy.dueAt(delivery.due)
                .with(Map.of(History.TRIALS, Integer.toString(trials), History.POSITION, Long.toString(position)))
                .whole(settings.queues().suspects());
        if (whole != null) {
            return whole;
        }
        Failure failure = new Failure(
                Reason.REDELIVERED, "It was delivered before, and its headers leave no room for ours.", null);
        return ((Disposition.ReplaceByCopy) park(delivery, copy, failure).disposition).copy();
    }

    private MessageCopy copyOf(Delivery delivery, History history) {
        return new MessageCopy(delivery.properties, delivery.body.bytes(), history, broker.maxPropertiesBytes());
    }

    private static String idOf(Delivery delivery) {
        return Text.oneLine(requireNonNullElse(delivery.properties.getMessageId(), "(no id)"));
    }
}
