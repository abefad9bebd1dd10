package io.reliableamqp.deadletter;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Sha256;
import io.reliableamqp.support.Text;
import java.time.Instant;
import java.time.format.DateTimeParseException;
import java.util.Date;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.util.StringUtils;

/** A delivery from a dead-letter queue, whoever put it there. */
final class ParkedMessage {

    /** Half of RabbitMQ 4's default delivery limit, against which every scan counts. */
    private static final int RENEW_AT_DELIVERIES = 10;

    private final Delivery delivery;
    private final BasicProperties properties;
    private final Map<String, Object> headers;
    private final History history;
    /** The headers that describe its last failure. */
    private final Map<String, String> failure = new HashMap<>();

    ParkedMessage(String workQueue, Delivery delivery) {
        this.delivery = delivery;
        this.properties = delivery.getProperties();
        this.headers = Headers.of(properties);
        Envelope origin = delivery.getEnvelope();
        // Our copies have no x-death, so this is the broker's doing, and later than any failure that we recorded.
        if (headers.get("x-death") instanceof List<?> all && !all.isEmpty() && all.get(0) instanceof Map<?, ?> death) {
            String reason = Text.cut(String.valueOf(death.get("reason")), 64).replace('_', '-');
            note(History.REASON, "broker-" + reason);
            note(History.ERROR, "The broker dead-lettered it from queue '" + death.get("queue") + "': " + reason);
            note(History.FAILED_AT, death.get("time") instanceof Date time ? time.toInstant() : null);
            if (death.get("routing-keys") instanceof List<?> keys && !keys.isEmpty()) {
                origin = new Envelope(0, false, name(death.get("exchange")), name(keys.get(0)));
            }
        } else {
            List.of(History.REASON, History.EXCEPTION, History.ERROR, History.STACK, History.FAILED_AT)
                    .forEach(name -> note(name, headers.get(name)));
        }
        this.history = History.of(workQueue, origin, properties);
    }

    private static String name(@Nullable Object value) {
        return Text.cut(String.valueOf(value), OutboundMessage.MAX_NAME_BYTES);
    }

    private void note(String header, @Nullable Object value) {
        if (value != null) {
            failure.put(header, value.toString());
        }
    }

    long tag() {
        return delivery.getEnvelope().getDeliveryTag();
    }

    int size() {
        return delivery.getBody().length;
    }

    boolean isNearDeliveryLimit() {
        return headers.get("x-delivery-count") instanceof Number count && count.longValue() >= RENEW_AT_DELIVERIES;
    }

    boolean isIn(Selection selection) {
        return (selection.exception() == null || selection.exception().equals(failure.get(History.EXCEPTION)))
                && (selection.reason() == null || selection.reason().equals(reason()))
                && (selection.ids() == null || selection.ids().contains(id()));
    }

    private String reason() {
        return failure.getOrDefault(History.REASON, "unknown");
    }

    private String id() {
        return StringUtils.hasLength(properties.getMessageId()) ? properties.getMessageId() : fingerprint();
    }

    /** Made only of what a renewal keeps. */
    private String fingerprint() {
        String sent = Headers.asText(MessageCopy.sendersHeaders(properties))
                + properties.getCorrelationId()
                + failure.get(History.FAILED_AT);
        return "sha256:" + HexFormat.of().formatHex(Sha256.of(sent.getBytes(UTF_8), delivery.getBody()), 0, 12);
    }

    OutboundMessage replay(int maxPropertiesBytes) {
        return new MessageCopy(properties, delivery.getBody(), history.withAttempts(0), maxPropertiesBytes)
                .fitted(history.queue());
    }

    /** The same dead letter, never delivered yet. */
    OutboundMessage renewal(String queue, int maxPropertiesBytes) {
        return new MessageCopy(properties, delivery.getBody(), history, maxPropertiesBytes)
                .with(failure)
                .fitted(queue);
    }

    DeadLetter describe() {
        BasicProperties sent = properties
                .builder()
                .headers(MessageCopy.sendersHeaders(properties))
                .deliveryMode(null)
                .build();
        return new DeadLetter(
                id(),
                reason(),
                failure.get(History.EXCEPTION),
                failure.get(History.ERROR),
                failure.get(History.STACK),
                history.attempts(),
                failedAt(),
                history.exchange(),
                history.routingKey(),
                new Message(
                        delivery.getBody(),
                        new DefaultMessagePropertiesConverter(Integer.MAX_VALUE)
                                .toMessageProperties(sent, null, "UTF-8")));
    }

    private @Nullable Instant failedAt() {
        try {
            return Instant.parse(failure.getOrDefault(History.FAILED_AT, ""));
        } catch (DateTimeParseException absentOrForeign) {
            return null;
        }
    }
}
