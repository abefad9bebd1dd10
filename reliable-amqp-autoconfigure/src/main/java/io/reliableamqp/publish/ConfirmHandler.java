package io.reliableamqp.publish;

import io.reliableamqp.broker.Refusal;
import io.reliableamqp.broker.TopologyReconciler;
import io.reliableamqp.support.Scheduler;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;

/** What each answer of the broker means for a send: its end, or another attempt. Never blocks. */
final class ConfirmHandler {

    private static final Duration FIRST_PAUSE = Duration.ofMillis(50);
    private static final int MAX_DOUBLINGS = 4;

    private final Duration timeout;
    private final TopologyReconciler reconciler;
    private final Scheduler timer;
    private final Consumer<PendingSend> sendAgain;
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
            send.fail(OutboundMessage::unroutable);
        }
    }

    void nacked(PendingSend send) {
        Duration pause = FIRST_PAUSE.multipliedBy(1L << Math.min(send.nacks++, MAX_DOUBLINGS));
        // A last attempt that ran into the deadline would turn a clear "no" into "unknown".
        if (hasExpired(send.began - pause.plus(timeout.dividedBy(5)).toNanos())) {
            send.fail(message -> message.refused(
                    "the broker answered with a nack " + send.nacks + " times. A queue that it routes to is full or"
                            + " unavailable; other queues may have taken it.",
                    null));
        } else {
            timer.after(pause, () -> sendAgain.accept(send));
        }
    }

    /** The broker closed the channel because of this send, and stored nothing of it. */
    void refused(PendingSend send, Refusal refusal, Throwable cause) {
        heard();
        List<OutboundMessage> messages = send.remaining();
        List<OutboundMessage> homeless = messages.stream()
                .filter(each -> refusal.isNotFound()
                        && (messages.size() == 1 || refusal.text().contains("no exchange '" + each.exchange() + "'")))
                .toList();
        if (homeless.isEmpty()) {
            send.fail(message -> message.refused(refusal.text(), cause));
        } else if (!repair(send, homeless)) {
            OutboundMessage required = homeless.stream()
                    .filter(each -> each.routing().needsExchange())
                    .findFirst()
                    .orElse(null);
            if (required != null) {
                send.fail(first -> required.refused(
                        refusal.text() + ". Declare the exchange, for instance under reliable-amqp.topology.", cause));
            } else if (homeless.size() == messages.size()) {
                send.succeed();
            } else {
                send.keepOnly(Predicate.not(Set.copyOf(homeless)::contains));
                sendAgain.accept(send);
            }
        }
    }

    /** If the way of one of these is ours and may have been deleted, declares it and tries once more. */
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
