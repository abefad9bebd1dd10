package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MINUTES;

import com.rabbitmq.client.Channel;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.ReplyToAddressCallback;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactoryUtils;
import org.springframework.amqp.rabbit.core.ChannelCallback;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.util.Assert;

/** Takes the template's own two steps of {@code receiveAndReply}, but confirms the reply and acknowledges last. */
record ReceiveAndReply(RabbitTemplate template, Function<ConnectionFactory, BrokerClient> brokers, SendPath path) {
    private static final Logger log = LoggerFactory.getLogger(ReceiveAndReply.class);
    private static final TemplateField DEFAULT_ADDRESS = TemplateField.named("defaultReplyToAddressCallback");
    private static final TemplateField SELECTOR = TemplateField.named("receiveConnectionFactorySelectorExpression");
    private static final TemplateMethod EXECUTE = TemplateMethod.named("execute", 2);
    private static final TemplateMethod RECEIVE = TemplateMethod.named("receiveForReply", 2);
    private static final TemplateMethod REPLY = TemplateMethod.named("sendReply", 4);

    /** Every overload is: queue?, callback, and then nothing, an address callback, or an exchange and a routing key. */
    boolean run(Class<?>[] types, @Nullable Object[] arguments) {
        int first = types[0] == String.class ? 1 : 0;
        String queue = first == 1 ? (String) arguments[0] : template.getDefaultReceiveQueue();
        Assert.state(queue != null, "No 'queue' specified. Check configuration of RabbitTemplate.");
        Object address =
                switch (types.length - first) {
                    case 1 -> DEFAULT_ADDRESS.of(template);
                    case 2 -> arguments[first + 1];
                    default ->
                        (ReplyToAddressCallback<?>)
                                (request, reply) -> new Address((String) requireNonNull(arguments[first + 1]), (String)
                                        requireNonNull(arguments[first + 2]));
                };
        ConnectionFactory factory = ProtectedTemplate.selectFactory(template, SELECTOR, queue);
        ChannelCallback<Boolean> work = channel -> answerOne(channel, factory, queue, arguments[first], address);
        return Boolean.TRUE.equals(EXECUTE.call(template, work, factory));
    }

    private boolean answerOne(
            Channel channel,
            ConnectionFactory factory,
            String queue,
            @Nullable Object callback,
            @Nullable Object address)
            throws IOException {
        // Asked before the callback can bind a key of its own.
        BrokerClient broker = brokers.apply(factory);
        boolean bound =
                template.isChannelTransacted() && ConnectionFactoryUtils.isChannelTransactional(channel, factory);
        PolledRequest held = new PolledRequest(channel, queue);
        try {
            // Spring settles a request on a bound channel with its transaction.
            if (!(RECEIVE.call(template, queue, bound ? channel : held.asChannel()) instanceof Message request)) {
                return false;
            }
            Address replyTo = request.getMessageProperties().getReplyToAddress();
            Channel ours = ProtectedTemplate.publishingTo(SendRequest.Kind.IMMEDIATE, sent -> {
                SendRequest reply = Objects.equals(replyTo, new Address(sent.exchange(), sent.routingKey()))
                        ? sent.as(SendRequest.Kind.IMMEDIATE_REPLY)
                        : sent;
                if (bound) {
                    path.sendOn(channel, broker, reply, false);
                } else {
                    Publisher.await(path.reply(broker, reply));
                }
            });
            REPLY.call(template, callback, address, ours, request);
        } catch (RuntimeException | Error e) {
            try {
                held.fail(copy -> isKept(broker, copy));
                commit(channel, bound);
            } catch (IOException | RuntimeException closed) {
                e.addSuppressed(closed);
            }
            throw e;
        }
        held.acknowledge();
        commit(channel, bound);
        return true;
    }

    private boolean isKept(BrokerClient broker, OutboundMessage copy) {
        return path.commitReturns()
                .storeOnce(broker, copy)
                .handle((stored, failure) -> {
                    if (failure != null) {
                        log.error(
                                "A failed request is requeued, since '{}' does not take it. Declare that queue, or grant the right: {}",
                                CommitReturns.QUEUE,
                                Text.oneLine(failure.getMessage()));
                    }
                    return failure == null;
                })
                .completeOnTimeout(false, 1, MINUTES)
                .join();
    }

    private void commit(Channel channel, boolean bound) throws IOException {
        if (template.isChannelTransacted() && !bound) {
            channel.txCommit();
        }
    }
}
