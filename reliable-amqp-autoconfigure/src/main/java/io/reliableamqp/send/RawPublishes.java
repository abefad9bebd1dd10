package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.Objects.requireNonNullElseGet;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Command;
import com.rabbitmq.client.impl.AMQCommand;
import com.rabbitmq.client.impl.AMQImpl;
import com.rabbitmq.client.impl.ChannelN;
import io.reliableamqp.PublishException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.DaemonThread;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.Connection;
import org.springframework.beans.DirectFieldAccessor;

/**
 * Stands in for a channel of Spring's own connection, on which {@code execute}, a template that is no bean or a plain
 * listener may publish. Nothing would confirm that, and during an alarm the broker would stop reading the connection,
 * with every plain listener's acks. So the message goes through our publisher, as it is, and the channel's listeners
 * are told what the broker would have told them. A transactional channel is left alone, since its commit would not
 * cover what went on another.
 */
public final class RawPublishes implements Forwarding {
    private final ChannelN springs;
    private final Supplier<SendPath> path;
    private final Supplier<BrokerClient> broker;

    /** With direct reply-to a request must go on the channel that awaits its reply, so the whole channel moves. */
    private volatile @Nullable Channel moved;

    private final AtomicLong published = new AtomicLong();

    private RawPublishes(ChannelN springs, Supplier<SendPath> path, Supplier<BrokerClient> broker) {
        this.springs = springs;
        this.path = path;
        this.broker = broker;
    }

    /** The factory's {@code createConnection} is final, so this steps in between its cache and each real connection. */
    public static void install(
            CachingConnectionFactory factory, Supplier<SendPath> path, Supplier<BrokerClient> broker) {
        Object shared = new DirectFieldAccessor(factory).getPropertyValue("connection");
        factory.addConnectionListener(created -> {
            // The listener is also told of the publishing connection.
            if (created == null || !created.equals(shared) || factory.getPublisherConnectionFactory() == null) {
                return;
            }
            DirectFieldAccessor cache = new DirectFieldAccessor(created);
            Object real = requireNonNull(cache.getPropertyValue("target"));
            cache.setPropertyValue("target", Forwarding.proxy(Connection.class, (method, arguments) -> {
                Object result = Forwarding.to(real, method, arguments);
                return result instanceof ChannelN channel && !(Boolean) arguments[0]
                        ? Forwarding.proxy(Channel.class, new RawPublishes(channel, path, broker))
                        : result;
            }));
        });
    }

    @Override
    public @Nullable Object handle(Method method, Object[] arguments) throws Throwable {
        switch (method.getName()) {
            case "basicPublish" -> {
                if (diverts()) {
                    publish(method, arguments);
                    return null;
                }
            }
            case "getNextPublishSeqNo" -> {
                if (confirms() && diverts()) {
                    return published.get() + 1;
                }
            }
            case "basicConsume" -> {
                if (Address.AMQ_RABBITMQ_REPLY_TO.equals(arguments[0]) && diverts()) {
                    move();
                }
            }
            case "basicCancel" -> {
                try {
                    return Forwarding.to(current(), method, arguments);
                } finally {
                    moveBack();
                }
            }
            case "close", "abort" -> moveBack();
            default -> {}
        }
        return Forwarding.to(method.getName().contains("Listener") ? springs : current(), method, arguments);
    }

    private Channel current() {
        return requireNonNullElse(moved, springs);
    }

    private boolean diverts() {
        return moved == null && !path.get().isClosed();
    }

    private boolean confirms() {
        return springs.getNextPublishSeqNo() > 0;
    }

    /** Newer clients also take a buffer, and a listener that is told when the buffer is free again. */
    private void publish(Method method, Object[] arguments) throws IOException, ReflectiveOperationException {
        int last = arguments.length - 1;
        if (method.getParameterTypes()[last] == byte[].class) {
            publish(
                    arguments,
                    (BasicProperties) arguments[last - 1],
                    requireNonNullElse((byte[]) arguments[last], new byte[0]).clone());
            return;
        }
        ByteBuffer buffer = requireNonNullElse((ByteBuffer) arguments[last - 1], ByteBuffer.allocate(0));
        byte[] body = new byte[buffer.remaining()];
        buffer.duplicate().get(body);
        if (arguments[last] != null) {
            method.getParameterTypes()[last]
                    .getMethod("done", boolean.class, Throwable.class)
                    .invoke(arguments[last], true, null);
        }
        publish(arguments, (BasicProperties) arguments[last - 2], body);
    }

    /** Every overload begins with: exchange, routing key, mandatory?. */
    private void publish(Object[] arguments, @Nullable BasicProperties given, byte[] body) throws IOException {
        String exchange = (String) arguments[0];
        String routingKey = (String) arguments[1];
        BasicProperties properties = requireNonNullElseGet(given, BasicProperties::new);
        long tag = confirms() ? published.incrementAndGet() : 0;
        try {
            SendRequest send = new SendRequest(exchange, routingKey, properties, body, SendRequest.Kind.IMMEDIATE);
            path.get().sendAsItIs(broker.get(), send, Boolean.TRUE.equals(arguments[2]));
        } catch (UnroutableException e) {
            // Spring expects the header types that come from the wire.
            var wire = new DataInputStream(
                    new ByteArrayInputStream(properties.toFrame(0, body.length).getPayload()));
            returned(
                    AMQP.NO_ROUTE,
                    "NO_ROUTE",
                    exchange,
                    routingKey,
                    (BasicProperties) AMQImpl.readContentHeaderFrom(wire),
                    body);
        } catch (PublishException e) {
            nacked(tag, false);
            throw e;
        }
        acked(tag, false);
    }

    private void returned(
            int code, String text, String exchange, String routingKey, BasicProperties properties, byte[] body)
            throws IOException {
        springs.processAsync(
                new Returned(new AMQImpl.Basic.Return(code, text, exchange, routingKey), properties, body));
    }

    /** The client's own class has no constructor for this that all its versions share. */
    @SuppressWarnings("ArrayRecordComponent")
    private record Returned(AMQImpl.Basic.Return getMethod, BasicProperties getContentHeader, byte[] getContentBody)
            implements Command {}

    private void acked(long tag, boolean multiple) throws IOException {
        if (tag > 0) {
            springs.processAsync(new AMQCommand(new AMQImpl.Basic.Ack(tag, multiple)));
        }
    }

    private void nacked(long tag, boolean multiple) throws IOException {
        if (tag > 0) {
            springs.processAsync(new AMQCommand(new AMQImpl.Basic.Nack(tag, multiple, false)));
        }
    }

    private void move() throws IOException {
        Channel opened = broker.get().publishing().openChannel();
        moved = opened;
        opened.addShutdownListener(signal -> {
            // Spring drops a channel that is no longer open, and does not close it.
            if (opened.equals(moved)) {
                DaemonThread.run("close", () -> ManagedConnection.closeQuietly(springs));
            }
        });
        opened.addReturnListener(this::returned);
        if (confirms()) {
            opened.confirmSelect();
            opened.addConfirmListener(this::acked, this::nacked);
        }
    }

    private void moveBack() {
        Channel left = moved;
        moved = null;
        ManagedConnection.closeQuietly(left);
    }
}
