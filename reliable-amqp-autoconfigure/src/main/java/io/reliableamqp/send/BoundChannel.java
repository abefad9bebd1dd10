package io.reliableamqp.send;

import com.rabbitmq.client.ReturnListener;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.support.Text;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConsumerChannelRegistry;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** A transacted channel that Spring has bound to this thread, and will commit or roll back after the send returns. */
final class BoundChannel {

    private static final Logger log = LoggerFactory.getLogger(BoundChannel.class);

    private static final ReturnListener LOGS_RETURNS =
            (code, text, exchange, routingKey, properties, body) -> log.error(
                    "A transaction that Spring committed has lost a message. {}",
                    Text.oneLine(
                            new UnroutableException(exchange, routingKey, properties.getMessageId()).getMessage()));

    private BoundChannel() {}

    static boolean existsFor(RabbitTemplate template) {
        ConnectionFactory factory = template.getConnectionFactory();
        return template.isChannelTransacted()
                && (TransactionSynchronizationManager.hasResource(factory)
                        || ConsumerChannelRegistry.getConsumerChannel(factory) != null);
    }

    /** The broker returns an unroutable message only at the commit, so all that can be done is to log it. */
    static void sendMandatory(
            RabbitTemplate template,
            String exchange,
            String routingKey,
            Message message,
            @Nullable CorrelationData correlation) {
        template.execute(channel -> {
            // Spring reuses its channels.
            channel.removeReturnListener(LOGS_RETURNS);
            channel.addReturnListener(LOGS_RETURNS);
            template.doSend(channel, exchange, routingKey, message, true, correlation);
            return true;
        });
    }
}
