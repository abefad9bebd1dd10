package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.support.Tracing;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.amqp.rabbit.support.MessagePropertiesConverter;
import org.springframework.amqp.support.SimpleAmqpHeaderMapper;
import org.springframework.messaging.MessageHeaders;

/** A delivery as the method sees it during one attempt. Each form is made when first needed. */
final class Incoming {

    private static final MessagePropertiesConverter PROPERTIES =
            new DefaultMessagePropertiesConverter(Integer.MAX_VALUE);
    private static final SimpleAmqpHeaderMapper HEADERS = new SimpleAmqpHeaderMapper();

    final Delivery delivery;

    @Nullable
    Object[] arguments = {};

    @Nullable
    String idempotencyKey;

    /** Whether the inbox had its key. */
    boolean duplicate;

    Tracing.Trace trace = Tracing.Trace.NONE;

    private final Function<Message, @Nullable Object> reader;
    private @Nullable Message message;
    private @Nullable MessageHeaders headers;
    private @Nullable Object payload;

    Incoming(Delivery delivery, Function<Message, @Nullable Object> reader) {
        this.delivery = delivery;
        this.reader = reader;
    }

    /** With the exchange and routing key that it was first sent to. */
    Message message() {
        if (message == null) {
            History history = delivery.history;
            Envelope envelope = new Envelope(
                    delivery.envelope.getDeliveryTag(),
                    delivery.suspect || delivery.envelope.isRedeliver(),
                    history.exchange(),
                    history.routingKey());
            BasicProperties raw = delivery.properties;
            Integer mode = raw.getDeliveryMode();
            // Spring refuses any other mode, and some clients send 0.
            if (mode != null && mode != 1 && mode != 2) {
                raw = raw.builder().deliveryMode(null).build();
            }
            MessageProperties properties = PROPERTIES.toMessageProperties(raw, envelope, "UTF-8");
            properties.setConsumerQueue(history.queue());
            if (history.attempts() > 0) {
                // A retry in place has no copy to carry the count.
                properties.setHeader(History.ATTEMPTS, history.attempts());
            }
            // The method may write into it, and a copy needs it as it came.
            message = new Message(delivery.body.clone(), properties);
        }
        return message;
    }

    MessageHeaders headers() {
        if (headers == null) {
            headers = HEADERS.toHeaders(message().getMessageProperties());
        }
        return headers;
    }

    @Nullable
    Object payload() {
        if (payload == null) {
            payload = reader.apply(message());
        }
        return payload;
    }

    String idempotencyKey() {
        return requireNonNull(idempotencyKey);
    }
}
