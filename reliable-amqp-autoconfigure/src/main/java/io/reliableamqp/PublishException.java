package io.reliableamqp;

import org.jspecify.annotations.Nullable;
import org.springframework.amqp.AmqpException;

/** A send that the broker did not confirm as stored. */
public abstract sealed class PublishException extends AmqpException
        permits UnroutableException, RefusedException, UnconfirmedException {

    private final String exchange;
    private final String routingKey;
    private final @Nullable String messageId;

    PublishException(
            String exchange, String routingKey, @Nullable String messageId, String why, @Nullable Throwable cause) {
        // Names come from users and end up in logs, so they must not break a line.
        super(
                "Message %s to exchange '%s' with routing key '%s' %s"
                        .formatted(messageId, exchange, routingKey, why)
                        .replaceAll("\\p{Cntrl}", "?"),
                cause);
        this.exchange = exchange;
        this.routingKey = routingKey;
        this.messageId = messageId;
    }

    public String getExchange() {
        return exchange;
    }

    public String getRoutingKey() {
        return routingKey;
    }

    public @Nullable String getMessageId() {
        return messageId;
    }
}
