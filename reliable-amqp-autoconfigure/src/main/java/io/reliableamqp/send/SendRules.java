package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.OutboundMessage.Routing;
import io.reliableamqp.support.Headers;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.BiPredicate;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.core.MessageDeliveryMode;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.util.PatternMatchUtils;
import org.springframework.util.StringUtils;

/** What is done to each message of the application: it becomes persistent, mandatory, and gets an id. */
public final class SendRules {
    /** The delayed-message plugin routes a message with a longer delay at once. */
    private static final long LONGEST_DELAY = (1L << 32) - 1;

    private final String[] allowUnroutable;
    private final boolean transactional;
    private final UnaryOperator<BasicProperties> traced;
    private final BiPredicate<BrokerClient, String> isDelayedExchange;

    /**
     * @param allowUnroutable patterns of exchanges that may have no subscriber, or be gone
     * @param transactional whether every send uses a transactional channel
     * @param traced adds the calling thread's trace to a message
     * @param isDelayedExchange whether an exchange is known to be the delayed-message plugin's
     */
    public SendRules(
            List<String> allowUnroutable,
            boolean transactional,
            UnaryOperator<BasicProperties> traced,
            BiPredicate<BrokerClient, String> isDelayedExchange) {
        this.allowUnroutable = allowUnroutable.toArray(String[]::new);
        this.transactional = transactional;
        this.traced = traced;
        this.isDelayedExchange = isDelayedExchange;
    }

    boolean transactional() {
        return transactional;
    }

    OutboundMessage apply(BrokerClient broker, SendRequest request) {
        BasicProperties given = traced.apply(request.properties());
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
                routing(broker, request));
    }

    /** For a message that Spring will send itself. */
    static void identify(MessageProperties properties) {
        properties.setDeliveryMode(MessageDeliveryMode.PERSISTENT);
        properties.setMessageId(orNewId(properties.getMessageId()));
    }

    /** A seed or a counter would be cheaper, but instances restored from one checkpoint would repeat its ids. */
    private static String orNewId(@Nullable String id) {
        return StringUtils.hasLength(id) ? id : UUID.randomUUID().toString();
    }

    boolean allowsUnroutable(String exchange) {
        return PatternMatchUtils.simpleMatch(allowUnroutable, exchange);
    }

    private Routing routing(BrokerClient broker, SendRequest request) {
        String exchange = request.exchange();
        if (request.kind() == SendRequest.Kind.REQUESTED_REPLY
                || (exchange.isEmpty() && request.routingKey().startsWith(Address.AMQ_RABBITMQ_REPLY_TO))) {
            return Routing.UNCHECKED;
        }
        Map<String, Object> headers = Headers.of(request.properties());
        if (isDelay(headers.get(MessageProperties.X_DELAY)) && isDelayedExchange.test(broker, exchange)) {
            return Routing.DELAYED;
        }
        return SendOptionHeaders.allowsUnroutable(headers) || allowsUnroutable(exchange)
                ? Routing.OPTIONAL
                : Routing.REQUIRED;
    }

    private static boolean isDelay(@Nullable Object header) {
        if (header == null) {
            return false;
        }
        try {
            long millis = header instanceof Number number ? number.longValue() : Long.parseLong(header.toString());
            return millis > 0 && millis <= LONGEST_DELAY;
        } catch (NumberFormatException e) {
            return false;
        }
    }
}
