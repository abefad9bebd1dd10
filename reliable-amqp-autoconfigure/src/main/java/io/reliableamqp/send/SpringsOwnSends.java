package io.reliableamqp.send;

import com.rabbitmq.client.ReturnListener;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Text;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.AsyncRabbitTemplate;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConsumerChannelRegistry;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** The sends of a protected template that must stay on Spring's channel. They still get an id, and are persistent. */
final class SpringsOwnSends {

    private static final Logger log = LoggerFactory.getLogger(SpringsOwnSends.class);

    private static final ReturnListener LOGS_RETURNS =
            (code, text, exchange, routingKey, properties, body) -> log.error(
                    "A transaction that Spring committed has lost a message. {}",
                    Text.oneLine(
                            new UnroutableException(exchange, routingKey, properties.getMessageId()).getMessage()));

    private SpringsOwnSends() {}

    /** A transacted channel that Spring has bound to this thread, and will commit or roll back after the send returns. */
    private static boolean hasBoundChannel(RabbitTemplate template) {
        ConnectionFactory factory = template.getConnectionFactory();
        return template.isChannelTransacted()
                && (TransactionSynchronizationManager.hasResource(factory)
                        || ConsumerChannelRegistry.getConsumerChannel(factory) != null);
    }

    /** Its caller waits for the reply, so it must not be held, and learns of a failure from the future. */
    private static boolean isAsyncRequest(Message message) {
        return message.getMessageProperties().getReplyTo() != null
                && StackWalker.getInstance()
                        .walk(frames -> frames.dropWhile(
                                        frame -> !ProtectedTemplate.SENDS.contains(frame.getMethodName())
                                                || frame.getClassName().equals(ProtectedTemplate.class.getName()))
                                .limit(2)
                                .anyMatch(frame -> frame.getClassName().equals(AsyncRabbitTemplate.class.getName())));
    }

    /** Returns false, having done nothing, if it is not one of them. */
    static boolean trySend(
            RabbitTemplate template,
            SendRules rules,
            String exchange,
            String routingKey,
            Message message,
            @Nullable CorrelationData correlation) {
        boolean bound = hasBoundChannel(template);
        if (!bound && !isAsyncRequest(message)) {
            return false;
        }
        MessageProperties properties = message.getMessageProperties();
        SendRules.identify(properties);
        OutboundMessage.checkNames(exchange, routingKey, properties.getMessageId());
        if (!bound
                || rules.routing(exchange, routingKey, properties.getHeaders()) != OutboundMessage.Routing.REQUIRED) {
            template.send(exchange, routingKey, message, correlation);
            return true;
        }
        template.execute(channel -> {
            // The broker returns an unroutable message only at the commit, so all that can be done is to log it.
            // Spring reuses its channels, and this one may have the listener already.
            channel.removeReturnListener(LOGS_RETURNS);
            channel.addReturnListener(LOGS_RETURNS);
            template.doSend(channel, exchange, routingKey, message, true, correlation);
            return true;
        });
        return true;
    }
}
