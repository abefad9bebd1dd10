package io.reliableamqp;

import org.jspecify.annotations.Nullable;

/** No queue took the message. */
public final class UnroutableException extends PublishException {

    public UnroutableException(String exchange, String routingKey, @Nullable String messageId) {
        super(
                exchange,
                routingKey,
                messageId,
                "reached no queue (NO_ROUTE). Bind a queue for this key. If it may have no subscriber, send it with"
                        + " SendOptions.allowUnroutable(), or list the exchange in reliable-amqp.publisher.allow-unroutable.",
                null);
    }
}
