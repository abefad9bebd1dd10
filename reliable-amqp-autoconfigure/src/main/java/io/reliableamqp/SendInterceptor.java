package io.reliableamqp;

import org.springframework.amqp.core.Message;

/**
 * Every bean of this type sees each message that the application sends, in the order of {@code @Order}: through a
 * {@code RabbitTemplate}, through {@link ReliablePublisher}, or as a {@link ReliableListener}'s reply.
 *
 * <p>It runs once, on the sending thread, before a transaction, the outbox or a schedule keeps the message. It does not
 * run for retries and replays, which keep their headers, nor for what it sends itself.
 */
@FunctionalInterface
public interface SendInterceptor {

    /** May change the message's properties. If it throws, nothing is sent, and the sender gets the exception. */
    void intercept(String exchange, String routingKey, Message message);
}
