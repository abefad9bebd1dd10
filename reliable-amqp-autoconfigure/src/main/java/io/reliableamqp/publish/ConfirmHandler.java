package io.reliableamqp.publish;

import static java.util.Objects.requireNonNullElse;

import com.rabbitmq.client.AMQP;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.broker.TopologyReconciler;
import io.reliableamqp.support.Backoff;
import io.reliableamqp.support.Scheduler;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** What each answer of the broker means for a send: its end, or another attempt. Never blocks. */
final class ConfirmHandler {

    private static final Backoff AFTER_NACK = new Backoff(Duration.ofMillis(50), Duration.ofMillis(800));

    private final Duration timeout;
    private final TopologyReconciler reconciler;
    private final Scheduler timer;
    private final Consumer<PendingSend> sendAgain;
    private final SilentDestinations silent = new SilentDestinations();
    private volatile long lastHeard = System.nanoTime();

    ConfirmHandler(Duration timeout, TopologyReconciler reconciler, Scheduler timer, Consumer<PendingSend> sendAgain) {
        this.timeout = timeout;
        this.reconciler = reconciler;
        this.timer = timer;
        this.sendAgain = sendAgain;
    }

    void heard() {
        lastHeard = System.nanoTime();
    }

    long lastHeard() {
        return lastHeard;
    }

    SilentDestinations silent() {
        return silent;
    }

    boolean hasExpired(long began) {
        return System.nanoTime() - began >= timeout.toNanos();
    }

    /** The broker confirms an unroutable message too, after returning it. */
    void confirmed(PendingSend send) {
        List<OutboundMessage> returned = send.returned;
        if (returned.isEmpty()) {
            send.succeed();
            return;
        }
        List<OutboundMessage> required =
                returned.stream().filter(ConfirmHandler::isRequired).toList();
        send.tolerated = PendingSend.plus(
                send.tolerated,
                returned.stream().filter(each -> !isRequired(each)).toList());
        if (required.isEmpty()) {
            send.succeed();
            return;
        }
        send.keepOnly(Set.copyOf(required)::contains);
        if (!repair(send, required)) {
            send.reject(
                    message -> message.unroutable(reconciler.obstacleFor(message.exchange(), message.routingKey())));
        }
    }

    void nacked(PendingSend send) {
        Duration pause = AFTER_NACK.after(++send.nacks);
        // A last attempt that ran into the deadline would turn a clear "no" into "unknown".
        if (send.endsAtNack
                || hasExpired(send.began - pause.plus(timeout.dividedBy(5)).toNanos())) {
            send.reject(message -> message.refused(
                    "the broker answered with a nack " + send.nacks + " times. A queue that it routes to is full or"
                            + " unavailable; other queues may have taken it.",
                    null));
        } else {
            timer.after(pause, () -> sendAgain.accept(send));
        }
    }

    /** The broker closed the channel because of this send. */
    void refused(PendingSend send, Refusal refusal, @Nullable Throwable cause) {
        heard();
        List<OutboundMessage> messages = send.remaining();
        List<OutboundMessage> withoutExchange = messages.stream()
                .filter(each ->
                        messages.size() == 1 ? refusal.isNotFound() : refusal.namesMissingExchange(each.exchange()))
                .toList();
        if (withoutExchange.isEmpty()) {
            if (refusal.isPartialCommit()) {
                send.mayBeStored |= messages.size() > 1;
            } else if (refusal.code() == AMQP.PRECONDITION_FAILED) {
                // The fault is in the message itself, such as its size, so every attempt was refused.
                send.mayBeStored = false;
            }
            send.reject(message -> message.refused(refusal.text(), cause));
        } else if (!repair(send, withoutExchange)) {
            OutboundMessage required = withoutExchange.stream()
                    .filter(each -> each.routing().needsExchange())
                    .findFirst()
                    .orElse(null);
            if (required != null) {
                String advice = requireNonNullElse(
                        reconciler.obstacleFor(required.exchange(), required.routingKey()),
                        "Declare the exchange, for instance under reliable-amqp.topology.");
                send.reject(first -> required.refused(refusal.text() + ". " + advice, cause));
            } else if (withoutExchange.size() == messages.size()) {
                send.succeed();
            } else {
                send.keepOnly(Predicate.not(Set.copyOf(withoutExchange)::contains));
                sendAgain.accept(send);
            }
        }
    }

    /** If we declared the route of the first of these, it may have been deleted: declares it and tries once more. */
    private boolean repair(PendingSend send, List<OutboundMessage> undelivered) {
        OutboundMessage first = undelivered.get(0);
        if (send.repaired.stream()
                .anyMatch(done -> done.exchange().equals(first.exchange())
                        && (!first.exchange().isEmpty() || done.routingKey().equals(first.routingKey())))) {
            return false;
        }
        send.repaired = PendingSend.plus(send.repaired, List.of(first));
        return reconciler.repair(first.exchange(), first.routingKey(), () -> sendAgain.accept(send));
    }

    private static boolean isRequired(OutboundMessage message) {
        return message.routing() == OutboundMessage.Routing.REQUIRED;
    }
}
