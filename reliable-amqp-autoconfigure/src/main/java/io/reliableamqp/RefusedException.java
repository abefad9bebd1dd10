package io.reliableamqp;

import org.jspecify.annotations.Nullable;

/** The broker or the encoder said no; the message says why. */
public final class RefusedException extends PublishException {

    public RefusedException(
            String exchange, String routingKey, @Nullable String messageId, String why, @Nullable Throwable cause) {
        super(exchange, routingKey, messageId, "was refused: " + why, cause);
    }
}
