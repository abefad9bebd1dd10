package io.reliableamqp.handler;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.LongString;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.support.Headers;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.amqp.rabbit.support.MessagePropertiesConverter;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.amqp.support.SimpleAmqpHeaderMapper;
import org.springframework.messaging.MessageHeaders;

/** A message as the method sees it during one attempt. Each form is made when first needed. */
public final class Invocation {
    private static final MessagePropertiesConverter PROPERTIES =
            new DefaultMessagePropertiesConverter(Integer.MAX_VALUE);
    private static final SimpleAmqpHeaderMapper HEADERS = new SimpleAmqpHeaderMapper();

    @Nullable
    Object[] arguments = {};

    Inbox.@Nullable Key idempotencyKey;

    /** Whether the inbox let the method have it. */
    boolean fresh;

    /** From the commit of its inbox record until the after-commit hooks have ended well. */
    volatile boolean hooksUnfinished;

    private final ReceivedMessage received;
    private final Function<Message, @Nullable Object> reader;
    private @Nullable Message message;
    private @Nullable MessageHeaders headers;
    private @Nullable MessageHeaders sentHeaders;
    private @Nullable Object payload;

    public Invocation(ReceivedMessage received, Function<Message, @Nullable Object> reader) {
        this.received = received;
        this.reader = reader;
    }

    public ReceivedMessage received() {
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
            Map<String, Object> sent = Headers.of(raw);
            properties.getHeaders().replaceAll((name, value) -> HeaderValues.keepingBinary(sent.get(name), value));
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

    /** The sender's own headers, and the properties under Spring's names. Nothing in it is made up on arrival. */
    MessageHeaders sentHeaders() {
        if (sentHeaders == null) {
            sentHeaders = new SentHeaders(headers(), message().getMessageProperties(), received.properties());
        }
        return sentHeaders;
    }

    private static final class SentHeaders extends MessageHeaders {
        private static final long serialVersionUID = 1;

        SentHeaders(MessageHeaders springs, MessageProperties converted, BasicProperties raw) {
            super(springs, ID_VALUE_NONE, -1L);
            Map<String, Object> all = getRawHeaders();
            Headers.of(raw).forEach((name, value) -> {
                // Spring leaves out a header whose name it has another use for. A property that was sent still wins.
                boolean free = name.equals(CONTENT_TYPE) ? raw.getContentType() == null : !all.containsKey(name);
                if (free && value != null && !name.startsWith(AmqpHeaders.PREFIX)) {
                    all.put(
                            name,
                            converted
                                    .getHeaders()
                                    .getOrDefault(name, value instanceof LongString ? value.toString() : value));
                }
            });
        }
    }

    /** As Spring makes them, with an {@code id} and a {@code timestamp} of its own, on whose types it relies. */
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
