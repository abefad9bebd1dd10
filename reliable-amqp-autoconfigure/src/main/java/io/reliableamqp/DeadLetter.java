package io.reliableamqp;

import java.time.Instant;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;

/**
 * A parked message, and its last failure.
 *
 * @param id its message id or, if it has none, a fingerprint that starts with {@code sha256:}
 * @param reason {@code exhausted}, {@code not-retryable}, {@code unreadable}, {@code rejected} or {@code redelivered};
 *     {@code broker-} and the broker's reason if the broker dead-lettered it; otherwise {@code unknown}
 * @param exception the class name
 * @param exchange where it was first sent
 * @param message its body, and the properties and headers that its sender gave it
 * @param fingerprint tells it from other messages with the same id, and from itself when it is parked again
 */
public record DeadLetter(
        String id,
        String reason,
        @Nullable String exception,
        @Nullable String error,
        @Nullable String stack,
        int attempts,
        @Nullable Instant failedAt,
        String exchange,
        String routingKey,
        Message message,
        long fingerprint) {

    /** Without the payload, or texts that may quote it. */
    @Override
    public String toString() {
        return "DeadLetter[" + id + ", " + reason + (exception == null ? "" : ", " + exception) + "]";
    }
}
