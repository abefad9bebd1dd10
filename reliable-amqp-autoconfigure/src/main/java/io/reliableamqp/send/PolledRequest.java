package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Consumer;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.GetResponse;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.lang.reflect.Method;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.connection.ChannelProxy;

/** Stands in for the channel from which {@code receiveAndReply} takes a request, and which it would acknowledge at once. */
final class PolledRequest implements Forwarding {
    private static final Logger log = LoggerFactory.getLogger(PolledRequest.class);

    private final Channel channel;
    private final String queue;
    private volatile @Nullable Delivery request;

    /** A cached channel may reopen during the callback, and the tag would then be another message's. */
    private @Nullable Channel physical;

    PolledRequest(Channel channel, String queue) {
        this.channel = channel;
        this.queue = queue;
    }

    Channel asChannel() {
        Class<? extends Channel> type = channel instanceof ChannelProxy ? ChannelProxy.class : Channel.class;
        return Forwarding.proxy(type, this);
    }

    @Override
    public @Nullable Object handle(Method method, Object[] arguments) throws Throwable {
        switch (method.getName()) {
            case "basicGet" -> {
                GetResponse got = channel.basicGet(queue, false);
                if (got != null) {
                    request = new Delivery(got.getEnvelope(), got.getProps(), got.getBody());
                    taken();
                }
                return got;
            }
            case "basicConsume" -> {
                Object own = arguments[arguments.length - 1];
                arguments[arguments.length - 1] = Forwarding.proxy(Consumer.class, (told, of) -> {
                    if (told.getName().equals("handleDelivery")) {
                        request = new Delivery((Envelope) of[1], (BasicProperties) of[2], (byte[]) of[3]);
                    }
                    return Forwarding.to(own, told, of);
                });
            }
            case "basicAck" -> {
                taken();
                return null;
            }
            default -> {}
        }
        return Forwarding.to(channel, method, arguments);
    }

    private void taken() {
        physical = channel instanceof ChannelProxy cached ? cached.getTargetChannel() : channel;
    }

    void acknowledge() throws IOException {
        if (physical != null && request != null) {
            physical.basicAck(request.getEnvelope().getDeliveryTag(), false);
        }
    }

    /** A request that always fails would hold up its queue, or run into a delivery limit, so it has one more try. */
    void fail(Predicate<OutboundMessage> keep) throws IOException {
        Delivery failed = request;
        if (physical == null || failed == null) {
            return;
        }
        if (failed.getEnvelope().isRedeliver()
                && keep.test(CommitReturns.copyOf("", queue, failed.getProperties(), failed.getBody()))) {
            log.error(
                    "receiveAndReply failed for redelivered message {} of '{}', which is now in the queue '{}'",
                    Text.oneLine(failed.getProperties().getMessageId()),
                    Text.oneLine(queue),
                    CommitReturns.QUEUE);
            acknowledge();
        } else {
            physical.basicNack(failed.getEnvelope().getDeliveryTag(), false, true);
        }
    }
}
