package io.reliableamqp.publish;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.RefusedException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.support.Text;
import java.io.IOException;
import org.jspecify.annotations.Nullable;

/** A message that is known to be encodable. Creating any other throws {@link RefusedException}. */
public final class OutboundMessage {

    /** Kept free in a frame for the headers that the broker adds on the way, such as x-death. */
    static final int BROKER_HEADERS_BYTES = 2 * 1024;

    /** What fits in a frame of RabbitMQ's default size. */
    public static final int MAX_PROPERTIES_BYTES = 128 * 1024 - BROKER_HEADERS_BYTES;

    public static final int MAX_NAME_BYTES = 255;

    /** The delivery mode of all that we send. */
    public static final int PERSISTENT = 2;

    /** What it means when no queue takes the message, or its exchange is gone. */
    public enum Routing {
        /** The send fails. */
        REQUIRED,
        /** The send succeeds, and says so. */
        OPTIONAL,
        /** The exchange must exist, but routes later, so it would return every message. */
        DELAYED,
        /** Nobody need be listening, and the broker is not asked: it may return what it does deliver. */
        UNCHECKED;

        boolean isMandatory() {
            return this == REQUIRED || this == OPTIONAL;
        }

        public boolean needsExchange() {
            return this == REQUIRED || this == DELAYED;
        }
    }

    private final String exchange;
    private final String routingKey;
    private final BasicProperties properties;
    private final byte[] body;
    private final Routing routing;
    private final int propertiesSize;

    public OutboundMessage(
            String exchange, String routingKey, BasicProperties properties, byte[] body, Routing routing) {
        this.exchange = exchange;
        this.routingKey = routingKey;
        this.properties = properties;
        this.body = body;
        this.routing = routing;
        checkNames(exchange, routingKey, properties.getMessageId());
        try {
            propertiesSize = encodedSize(properties);
        } catch (IOException | RuntimeException e) {
            throw refused("its properties cannot be encoded (" + e.getMessage() + ").", e);
        }
        if (propertiesSize > MAX_PROPERTIES_BYTES) {
            throw refused(
                    "its headers take %d bytes, and one frame has room for %d. Move large values to the body."
                            .formatted(propertiesSize, MAX_PROPERTIES_BYTES),
                    null);
        }
    }

    public static void checkNames(String exchange, String routingKey, @Nullable String messageId) {
        if (Text.byteLength(exchange) > MAX_NAME_BYTES || Text.byteLength(routingKey) > MAX_NAME_BYTES) {
            throw new RefusedException(
                    exchange,
                    routingKey,
                    messageId,
                    "an exchange name or routing key may have at most 255 bytes. Shorten it.",
                    null);
        }
    }

    public String exchange() {
        return exchange;
    }

    public String routingKey() {
        return routingKey;
    }

    public BasicProperties properties() {
        return properties;
    }

    public byte[] body() {
        return body;
    }

    public Routing routing() {
        return routing;
    }

    Destination destination() {
        return new Destination(exchange, routingKey);
    }

    public long size() {
        return (long) propertiesSize + body.length;
    }

    public static int encodedSize(BasicProperties properties) throws IOException {
        return properties.toFrame(0, 0).size();
    }

    public RefusedException refused(String why, @Nullable Throwable cause) {
        return new RefusedException(exchange, routingKey, properties.getMessageId(), why, cause);
    }

    UnconfirmedException unconfirmed(String why, @Nullable Throwable cause) {
        return new UnconfirmedException(exchange, routingKey, properties.getMessageId(), why, cause);
    }

    UnroutableException unroutable(@Nullable String advice) {
        return advice == null
                ? new UnroutableException(exchange, routingKey, properties.getMessageId())
                : new UnroutableException(exchange, routingKey, properties.getMessageId(), advice);
    }
}
