package io.reliableamqp;

import org.jspecify.annotations.Nullable;

/** Time ran out. The message may or may not have arrived. */
public final class UnconfirmedException extends PublishException {

    public UnconfirmedException(
            String exchange, String routingKey, @Nullable String messageId, String why, @Nullable Throwable cause) {
        super(exchange, routingKey, messageId, "was not confirmed, and may or may not have arrived: " + why, cause);
    }
}
