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
import java.nio.ByteBuffer;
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

    private byte @Nullable [] digest;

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

    /** Whether it meets the selection's conditions, other than the fingerprints and the limit. */
    boolean isIn(Selection selection) {
        return (selection.exception() == null || selection.exception().equals(exception()))
                && (selection.reason() == null || selection.reason().equals(reason()))
                && (selection.ids() == null || selection.ids().contains(id()))
                && (selection.condition() == null || selection.condition().test(describe()));
    }

    String reason() {
        return failure.getOrDefault(History.REASON, "unknown");
    }

    @Nullable
    String exception() {
        return failure.get(History.EXCEPTION);
    }

    private String id() {
        return StringUtils.hasLength(properties.getMessageId())
                ? properties.getMessageId()
                : "sha256:" + HexFormat.of().formatHex(digest(), 0, 12);
    }

    long fingerprint() {
        return ByteBuffer.wrap(digest()).getLong();
    }

    /** Made only of what a renewal keeps. It may shorten the error and the stack. */
    private byte[] digest() {
        if (digest == null) {
            String description = String.join(
                    "\0",
                    properties.getMessageId(),
                    properties.getCorrelationId(),
                    properties.getType(),
                    properties.getContentType(),
                    history.exchange(),
                    history.routingKey(),
                    reason(),
                    exception(),
                    failure.get(History.FAILED_AT),
                    Headers.textOf(MessageCopy.sendersHeaders(properties)));
            digest = Sha256.of(description.getBytes(UTF_8), delivery.getBody());
        }
        return digest;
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
                exception(),
                failure.get(History.ERROR),
                failure.get(History.STACK),
                history.attempts(),
                failedAt(),
                history.exchange(),
                history.routingKey(),
                new Message(
                        delivery.getBody(),
                        new DefaultMessagePropertiesConverter(Integer.MAX_VALUE)
                                .toMessageProperties(sent, null, "UTF-8")),
                fingerprint());
    }

    @Nullable
    Instant failedAt() {
        String time = failure.get(History.FAILED_AT);
        try {
            return time == null ? null : Instant.parse(time);
        } catch (DateTimeParseException foreign) {
            return null;
        }
    }
}
