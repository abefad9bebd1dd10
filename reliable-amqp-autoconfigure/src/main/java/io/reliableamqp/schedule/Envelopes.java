package io.reliableamqp.schedule;

import static java.util.Objects.requireNonNullElse;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.deadletter.MessageCopy;
import io.reliableamqp.handler.ReceivedMessage;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.OutboundMessage.Routing;
import io.reliableamqp.support.Headers;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The form in which a message waits, which is a stored format. It is a copy as for a retry, so its {@link History} has
 * its destination. What the broker would act on too soon is set aside in one more header.
 */
final class Envelopes {
    private static final String HEADER = "reliable-scheduled";
    private static final String ROUTING = "routing";
    private static final String EXPIRATION = "expiration";
    /** On RabbitMQ 4.0 only the next message expires, so one with a priority would hold up earlier ones. */
    private static final String PRIORITY = "priority";

    private static final String USER_ID = "user-id";
    private static final List<String> FURTHER_KEYS = List.of("CC", "BCC");

    private Envelopes() {}

    /** The properties to make the copy from. */
    static BasicProperties wrap(OutboundMessage message) {
        BasicProperties given = message.properties();
        Map<String, Object> headers = new HashMap<>(Headers.of(given));
        Map<String, Object> aside = new HashMap<>();
        aside.put(ROUTING, message.routing().name());
        aside.put(EXPIRATION, given.getExpiration());
        aside.put(PRIORITY, given.getPriority());
        aside.put(USER_ID, given.getUserId());
        FURTHER_KEYS.forEach(name -> aside.put(name, headers.get(name)));
        aside.values().removeIf(Objects::isNull);
        headers.put(HEADER, aside);
        return given.builder().headers(headers).priority(null).build();
    }

    /** The message as the application sent it. Throws if it is no scheduled send. */
    static OutboundMessage unwrap(ReceivedMessage received) {
        Map<String, Object> headers = MessageCopy.sendersHeaders(received.properties());
        if (!(headers.remove(HEADER) instanceof Map<?, ?> aside)) {
            // Its destination would be this queue again.
            throw new IllegalArgumentException("It is no scheduled send: it has no header " + HEADER);
        }
        FURTHER_KEYS.stream().filter(aside::containsKey).forEach(name -> headers.put(name, aside.get(name)));
        BasicProperties properties = received.properties()
                .builder()
                .headers(headers)
                .expiration(text(aside.get(EXPIRATION)))
                .priority(aside.get(PRIORITY) instanceof Integer priority ? priority : null)
                .userId(text(aside.get(USER_ID)))
                .build();
        History history = received.history();
        Routing routing = Routing.valueOf(requireNonNullElse(text(aside.get(ROUTING)), Routing.REQUIRED.name()));
        return new OutboundMessage(history.exchange(), history.routingKey(), properties, received.body(), routing);
    }

    private static @Nullable String text(@Nullable Object value) {
        return value == null ? null : value.toString();
    }
}
