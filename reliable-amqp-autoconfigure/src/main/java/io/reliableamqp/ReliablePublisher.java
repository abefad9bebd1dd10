package io.reliableamqp;

import java.util.concurrent.CompletableFuture;
import org.springframework.amqp.core.MessagePostProcessor;

/**
 * Sends without waiting for the broker. A future completes once the broker has stored the message, or fails with a
 * {@link PublishException} within {@code reliable-amqp.publisher.timeout}. Its callbacks may block, and may send. The
 * call itself waits only while too many messages are unconfirmed.
 *
 * <p>A listener's delivery is acknowledged only once the sends that its handler began have ended. A failed one fails the
 * attempt, unless the application takes the outcome with {@code join}, {@code get}, {@code exceptionally},
 * {@code handle} or {@code whenComplete}. Outside a handler, a failure that nobody looks at is logged as an error.
 *
 * <p>The payload is a {@code Message}, text, bytes, or an object, which is sent as JSON unless the application has a
 * converter bean. In a read-write transaction {@code publish} holds the message for the commit and returns a completed
 * future.
 */
public interface ReliablePublisher {

    default CompletableFuture<Void> publish(String exchange, String routingKey, Object payload) {
        return publish(exchange, routingKey, payload, message -> message);
    }

    CompletableFuture<Void> publish(
            String exchange, String routingKey, Object payload, MessagePostProcessor postProcessor);

    /** Sends at once, whatever becomes of a surrounding transaction. */
    default CompletableFuture<Void> publishNow(String exchange, String routingKey, Object payload) {
        return publishNow(exchange, routingKey, payload, message -> message);
    }

    /** Sends at once, whatever becomes of a surrounding transaction. */
    CompletableFuture<Void> publishNow(
            String exchange, String routingKey, Object payload, MessagePostProcessor postProcessor);
}
