package io.reliableamqp.handler;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.deadletter.History;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.amqp.rabbit.support.MessagePropertiesConverter;
import org.springframework.amqp.support.SimpleAmqpHeaderMapper;
import org.springframework.messaging.MessageHeaders;

/** A message as the method sees it during one attempt. Each form is made when first needed. */
public final class Invocation {
    private static final MessagePropertiesConverter PROPERTIES =
            new DefaultMessagePropertiesConverter(Integer.MAX_VALUE);
    private static final SimpleAmqpHeaderMapper HEADERS = new SimpleAmqpHeaderMapper();

    @Nullable
    Object[] arguments = {};

    @Nullable
    String idempotencyKey;

    private final ReceivedMessage received;
    private final Function<Message, @Nullable Object> reader;
    private @Nullable Message message;
    private @Nullable MessageHeaders headers;
    private @Nullable Object payload;

    Invocation(ReceivedMessage received, Function<Message, @Nullable Object> reader) {
        this.received = received;
        this.reader = reader;
    }

    ReceivedMessage received() {
        return received;
    }

    /** With the exchange and routing key that it was first sent to. */
    Message message() {
        if (message == null) {
            History history = received.history();
            Envelope envelope =
                    new Envelope(received.tag(), received.redelivered(), history.exchange(), history.routingKey());
            BasicProperties raw = received.properties();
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
            message = new Message(received.body().clone(), properties);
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
}
