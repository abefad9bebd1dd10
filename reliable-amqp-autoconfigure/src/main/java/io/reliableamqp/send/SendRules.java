package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.OutboundMessage.Routing;
import io.reliableamqp.support.Headers;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.core.MessageDeliveryMode;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.util.PatternMatchUtils;
import org.springframework.util.StringUtils;

/** What is done to each message of the application: it becomes persistent, mandatory, and gets an id. */
public final class SendRules {

    /** Ids count up from a random start: as unique as random ones, with no lock on the way. */
    private static final UUID FIRST_ID = UUID.randomUUID();

    private static final AtomicLong idsGiven = new AtomicLong();

    private final String[] allowUnroutable;
    private final boolean transactional;
    private final UnaryOperator<BasicProperties> traced;

    /**
     * @param allowUnroutable patterns of exchanges that may have no subscriber, or be gone
     * @param transactional whether every send uses a transactional channel
     * @param traced adds the calling thread's trace to a message
     */
    public SendRules(List<String> allowUnroutable, boolean transactional, UnaryOperator<BasicProperties> traced) {
        this.allowUnroutable = allowUnroutable.toArray(String[]::new);
        this.transactional = transactional;
        this.traced = traced;
    }

    boolean transactional() {
        return transactional;
    }

    OutboundMessage apply(SendRequest draft) {
        BasicProperties properties = traced.apply(draft.properties())
                .builder()
                .deliveryMode(OutboundMessage.PERSISTENT)
                .messageId(orNewId(draft.properties().getMessageId()))
                .build();
        Routing routing = draft.kind() == SendRequest.Kind.ANSWER
                ? Routing.UNCHECKED
                : routing(draft.exchange(), draft.routingKey(), Headers.of(properties));
        // The body is written later, and the caller may use its array again.
        return new OutboundMessage(
                draft.exchange(), draft.routingKey(), properties, draft.body().clone(), routing);
    }

    /** For a message that Spring will send itself. */
    static void identify(MessageProperties properties) {
        properties.setDeliveryMode(MessageDeliveryMode.PERSISTENT);
        properties.setMessageId(orNewId(properties.getMessageId()));
    }

    private static String orNewId(@Nullable String id) {
        if (StringUtils.hasLength(id)) {
            return id;
        }
        long low = FIRST_ID.getLeastSignificantBits() + idsGiven.getAndIncrement();
        return new UUID(FIRST_ID.getMostSignificantBits(), low).toString();
    }

    Routing routing(String exchange, String routingKey, Map<String, Object> headers) {
        if (exchange.isEmpty() && routingKey.startsWith(Address.AMQ_RABBITMQ_REPLY_TO)) {
            return Routing.UNCHECKED;
        }
        if (headers.get(MessageProperties.X_DELAY) instanceof Number delay && delay.longValue() > 0) {
            return Routing.DELAYED;
        }
        return PatternMatchUtils.simpleMatch(allowUnroutable, exchange) ? Routing.OPTIONAL : Routing.REQUIRED;
    }
}
