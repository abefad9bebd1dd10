package io.reliableamqp;

import org.jspecify.annotations.Nullable;

/** No queue took the message. */
public final class UnroutableException extends PublishException {

    public UnroutableException(String exchange, String routingKey, @Nullable String messageId) {
        this(
                exchange,
                routingKey,
                messageId,
                "Bind a queue for this key. If it may have no subscriber, send it with SendOptions.allowUnroutable(),"
                        + " or list the exchange in reliable-amqp.publisher.allow-unroutable.");
    }

    /** With other advice, for when more is known than that no binding matched. */
    public UnroutableException(String exchange, String routingKey, @Nullable String messageId, String advice) {
        super(exchange, routingKey, messageId, "reached no queue (NO_ROUTE). " + advice, null);
    }
}
