package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.OutboundMessage.Routing;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.WallClock;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.BiPredicate;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.core.MessageDeliveryMode;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.util.PatternMatchUtils;
import org.springframework.util.StringUtils;

/** What is done to each message of the application: it becomes persistent and mandatory, gets an id, and may be scheduled. */
public final class SendRules {
    /** The delayed-message plugin routes a message with a longer delay at once. */
    private static final long LONGEST_DELAY = (1L << 32) - 1;

    private final String[] allowUnroutable;
    private final boolean transactional;
    private final BiPredicate<BrokerClient, String> isDelayedExchange;
    private final @Nullable Schedule schedule;
    private final WallClock clock;
    private volatile BiPredicate<String, String> excused = (exchange, routingKey) -> false;

    /**
     * @param allowUnroutable patterns of exchanges that may have no subscriber, or be gone
     * @param transactional whether every send uses a transactional channel
     * @param isDelayedExchange whether an exchange is known to be the delayed-message plugin's
     * @param schedule null if scheduling is off
     */
    public SendRules(
            List<String> allowUnroutable,
            boolean transactional,
            BiPredicate<BrokerClient, String> isDelayedExchange,
            @Nullable Schedule schedule,
            WallClock clock) {
        this.schedule = schedule;
        this.clock = clock;
        this.allowUnroutable = allowUnroutable.toArray(String[]::new);
        this.transactional = transactional;
        this.isDelayedExchange = isDelayedExchange;
    }

    /** For the test kit, which is asked before each send whether its exchange and routing key need reach no queue. */
    public void excuse(BiPredicate<String, String> destinations) {
        excused = destinations;
    }

    boolean transactional() {
        return transactional;
    }

    /** @param leavesNow false if a transaction or the outbox may keep it for a while */
    OutboundMessage apply(BrokerClient broker, SendRequest request, boolean leavesNow) {
        Map<String, Object> headers = Headers.of(request.properties());
        boolean hasTime = SendOptionHeaders.hasTime(headers);
        long delay = hasTime ? 0 : millisIn(headers.get(MessageProperties.X_DELAY));
        boolean forPlugin =
                delay > 0 && (schedule == null || !schedule.serves(broker)) && pluginDelays(broker, request, delay);
        if (!hasTime && (delay <= 0 || schedule == null || forPlugin)) {
            return messageOf(request, request.properties(), forPlugin);
        }
        long due = hasTime ? SendOptionHeaders.due(headers, clock) : clock.after(Duration.ofMillis(delay));
        // The plugin, where it still runs, would delay it once more.
        Map<String, Object> withoutDelay = new HashMap<>(headers);
        withoutDelay.remove(MessageProperties.X_DELAY);
        OutboundMessage message = messageOf(
                request, request.properties().builder().headers(withoutDelay).build(), false);
        if (schedule == null) {
            throw message.refused(
                    "it has a time, and scheduling is off. Set reliable-amqp.scheduling.enabled to true.", null);
        }
        if (!schedule.serves(broker)) {
            throw message.refused(
                    "it has a time, and only the primary ConnectionFactory, or its default target, has the queues for"
                            + " scheduling. Schedule a message there, and let its listener send this one.",
                    null);
        }
        return due <= clock.now() ? message : schedule.wrap(broker, message, due, leavesNow);
    }

    private OutboundMessage messageOf(SendRequest request, BasicProperties given, boolean forPlugin) {
        BasicProperties properties = given.builder()
                .headers(SendOptionHeaders.withoutOptions(given.getHeaders()))
                .deliveryMode(OutboundMessage.PERSISTENT)
                .messageId(orNewId(given.getMessageId()))
                .build();
        // The body is written later, and the caller may use its array again.
        return new OutboundMessage(
                request.exchange(),
                request.routingKey(),
                properties,
                request.body().clone(),
                routing(request, forPlugin));
    }

    /** For a publish on a channel. Its properties are its caller's business, but for a delivery mode that it left open. */
    OutboundMessage asItIs(BrokerClient broker, SendRequest request) {
        BasicProperties given = request.properties();
        long delay = millisIn(Headers.of(request.properties()).get(MessageProperties.X_DELAY));
        return new OutboundMessage(
                request.exchange(),
                request.routingKey(),
                given.getDeliveryMode() != null
                        ? given
                        : given.builder()
                                .deliveryMode(OutboundMessage.PERSISTENT)
                                .build(),
                request.body().clone(),
                routing(request, pluginDelays(broker, request, delay)));
    }

    private boolean pluginDelays(BrokerClient broker, SendRequest request, long delay) {
        return delay > 0 && delay <= LONGEST_DELAY && isDelayedExchange.test(broker, request.exchange());
    }

    /** For a message that Spring will send itself. */
    static void identify(MessageProperties properties) {
        if (SendOptionHeaders.hasTime(properties.getHeaders())) {
            throw new IllegalStateException("This send cannot be scheduled: a selector chose its transacted channel.");
        }
        properties.setDeliveryMode(MessageDeliveryMode.PERSISTENT);
        properties.setMessageId(orNewId(properties.getMessageId()));
    }

    /** A seed or a counter would be cheaper, but instances restored from one checkpoint would repeat its ids. */
    static String orNewId(@Nullable String id) {
        return StringUtils.hasLength(id) ? id : UUID.randomUUID().toString();
    }

    boolean allowsUnroutable(String exchange) {
        return PatternMatchUtils.simpleMatch(allowUnroutable, exchange);
    }

    private Routing routing(SendRequest request, boolean forPlugin) {
        String exchange = request.exchange();
        if (request.kind() == SendRequest.Kind.REQUESTED_REPLY
                || request.kind() == SendRequest.Kind.IMMEDIATE_REPLY
                || (exchange.isEmpty() && request.routingKey().startsWith(Address.AMQ_RABBITMQ_REPLY_TO))) {
            return Routing.UNCHECKED;
        }
        if (forPlugin) {
            return Routing.DELAYED;
        }
        return excused.test(exchange, request.routingKey())
                        || SendOptionHeaders.allowsUnroutable(Headers.of(request.properties()))
                        || allowsUnroutable(exchange)
                ? Routing.OPTIONAL
                : Routing.REQUIRED;
    }

    /** Zero if it is no number. */
    private static long millisIn(@Nullable Object header) {
        if (header == null) {
            return 0;
        }
        try {
            return header instanceof Number number ? number.longValue() : Long.parseLong(header.toString());
        } catch (NumberFormatException e) {
            return 0;
        }
    }
}
