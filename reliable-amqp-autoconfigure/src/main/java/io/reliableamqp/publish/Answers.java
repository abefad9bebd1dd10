package io.reliableamqp.publish;

import io.reliableamqp.connection.Refusal;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.topology.Upkeep;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;

/** What each answer of the broker means for a send: its end, or another attempt. Never blocks. */
final class Answers {

    private static final Duration FIRST_PAUSE = Duration.ofMillis(50);
    private static final int MAX_DOUBLINGS = 4;

    private final Duration timeout;
    private final Upkeep upkeep;
    private final Scheduler timer;
    private final Consumer<Send> sendAgain;
    private volatile long lastHeard = System.nanoTime();

    Answers(Duration timeout, Upkeep upkeep, Scheduler timer, Consumer<Send> sendAgain) {
        this.timeout = timeout;
        this.upkeep = upkeep;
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
    void confirmed(Send send) {
        List<Outgoing> returned = send.returned;
        if (returned.isEmpty()) {
            send.succeed();
            return;
        }
        List<Outgoing> required = returned.stream().filter(Answers::isRequired).toList();
        send.tolerated = Send.plus(
                send.tolerated,
                returned.stream().filter(each -> !isRequired(each)).toList());
        if (required.isEmpty()) {
            send.succeed();
            return;
        }
        send.keepOnly(Set.copyOf(required)::contains);
        if (!repair(send, required)) {
            send.fail(Outgoing::unroutable);
        }
    }

    void nacked(Send send) {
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
    void refused(Send send, Refusal refusal, Throwable cause) {
        heard();
        List<Outgoing> messages = send.remaining();
        List<Outgoing> homeless = messages.stream()
                .filter(each -> refusal.isNotFound()
                        && (messages.size() == 1 || refusal.text().contains("no exchange '" + each.exchange() + "'")))
                .toList();
        if (homeless.isEmpty()) {
            send.fail(message -> message.refused(refusal.text(), cause));
        } else if (!repair(send, homeless)) {
            Outgoing required = homeless.stream()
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
    private boolean repair(Send send, List<Outgoing> undelivered) {
        Outgoing first = undelivered.get(0);
        if (send.repaired.stream()
                .anyMatch(done -> done.exchange().equals(first.exchange())
                        && (!first.exchange().isEmpty() || done.routingKey().equals(first.routingKey())))) {
            return false;
        }
        send.repaired = Send.plus(send.repaired, List.of(first));
        return upkeep.repair(first.exchange(), first.routingKey(), () -> sendAgain.accept(send));
    }

    private static boolean isRequired(Outgoing message) {
        return message.routing() == Outgoing.Routing.REQUIRED;
    }
}
