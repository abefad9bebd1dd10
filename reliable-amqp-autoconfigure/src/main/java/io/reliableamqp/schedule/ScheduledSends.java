package io.reliableamqp.schedule;

import static java.util.Collections.nCopies;
import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.deadletter.MessageCopy;
import io.reliableamqp.handler.RetryPolicy;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.send.Schedule;
import io.reliableamqp.support.WallClock;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Addresses a send to the scheduled queue's listener, which passes it through its delay queues until it is due. */
public final class ScheduledSends implements Schedule {

    /**
     * The waits of a message that its destination does not take. They grow slowly, so that a bounded queue can work off a
     * burst. The seven different ones make ten queues, and are a stored format.
     */
    private static final List<Duration> RETRIES = Stream.of(
                    nCopies(2, Duration.ofSeconds(1)),
                    nCopies(6, Duration.ofSeconds(5)),
                    nCopies(20, Duration.ofSeconds(30)),
                    nCopies(10, Duration.ofMinutes(5)),
                    nCopies(6, Duration.ofMinutes(30)),
                    nCopies(5, Duration.ofHours(4)),
                    nCopies(1, Duration.ofDays(1)))
            .flatMap(List::stream)
            .toList();

    private static final List<Duration> HOPS = RETRIES.stream().distinct().toList();

    public static final RetryPolicy LADDER = new RetryPolicy(RETRIES, RETRIES.size() + 1, List.of(), List.of());

    private static final Pattern MILLIS = Pattern.compile("\\d+");

    private final Queues queues;
    private final Supplier<BrokerClient> home;
    private final WallClock clock;
    private final MissingExchanges missing;

    /** @param threads for questions to the broker */
    public ScheduledSends(Queues queues, Supplier<BrokerClient> home, WallClock clock, Executor threads) {
        this.queues = queues;
        this.home = home;
        this.clock = clock;
        this.missing = new MissingExchanges(home, threads);
    }

    @Override
    public boolean serves(BrokerClient broker) {
        return broker.equals(home.get());
    }

    @Override
    public OutboundMessage wrap(BrokerClient broker, OutboundMessage message, long due, boolean leavesNow) {
        BasicProperties given = message.properties();
        if (given.getExpiration() != null
                && !MILLIS.matcher(given.getExpiration()).matches()) {
            throw message.refused("its expiration is no number of milliseconds.", null);
        }
        if (message.routing() == OutboundMessage.Routing.REQUIRED && missing.includes(message.exchange())) {
            throw message.refused(
                    "there is no such exchange. Declare it, for instance under reliable-amqp.topology.", null);
        }
        // A delay queue counts from the arrival, so a message that is kept first would be late by that time.
        String queue =
                leavesNow ? queues.retry(requireNonNull(RetryPolicy.hopFor(HOPS, due - clock.now()))) : queues.work();
        History history = new History(queues.work(), 0, message.exchange(), message.routingKey());
        OutboundMessage copy = new MessageCopy(
                        Envelopes.wrap(message), message.body(), history, broker.maxPropertiesBytes())
                .dueAt(due)
                .whole(queue);
        if (copy == null) {
            throw message.refused(
                    "its headers leave no room for those of scheduling. Move large values to the body.", null);
        }
        if (given.getUserId() == null) {
            return copy;
        }
        // The broker checks it now, while the sender can still learn of a refusal.
        return new OutboundMessage(
                "", queue, copy.properties().builder().userId(given.getUserId()).build(), copy.body(), copy.routing());
    }
}
