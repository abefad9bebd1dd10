package io.reliableamqp.tests.support;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.test.AmqpEndpoint;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;

/** The broker as an outsider sees it, through the bare client. */
public final class Wire implements AutoCloseable {

    private static final AtomicInteger names = new AtomicInteger();

    private final Connection connection;

    public Wire(AmqpEndpoint broker) throws IOException, TimeoutException {
        this(broker.connectionFactory());
    }

    public Wire(com.rabbitmq.client.ConnectionFactory factory) throws IOException, TimeoutException {
        factory.setMaxInboundMessageBodySize(Integer.MAX_VALUE);
        connection = factory.newConnection();
    }

    /** A name that no other test of this JVM uses. */
    public static String unique(String prefix) {
        return prefix + names.incrementAndGet();
    }

    public interface Call<T> {
        T on(Channel channel) throws Exception;
    }

    /** Runs the call on a channel of its own. */
    public <T> T call(Call<T> call) {
        try {
            Channel channel = connection.createChannel();
            try {
                return call.on(channel);
            } finally {
                channel.abort();
            }
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    /** Declares a durable quorum queue, with further arguments as names and values. */
    public String queue(String name, Object... arguments) {
        Map<String, Object> all = new HashMap<>(Map.of("x-queue-type", "quorum"));
        for (int i = 0; i < arguments.length; i += 2) {
            all.put((String) arguments[i], arguments[i + 1]);
        }
        return call(channel -> channel.queueDeclare(name, true, false, false, all))
                .getQueue();
    }

    /** Declares a durable topic exchange and binds the queue to it. */
    public void bind(String queue, String exchange, String key) {
        call(channel -> {
            channel.exchangeDeclare(exchange, "topic", true);
            return channel.queueBind(queue, exchange, key);
        });
    }

    public static BasicProperties.Builder withId(String id) {
        return new BasicProperties.Builder().messageId(id).deliveryMode(2);
    }

    public void send(String exchange, String key, BasicProperties.Builder properties, String body) {
        send(exchange, key, properties.build(), body.getBytes(UTF_8));
    }

    public void send(String exchange, String key, BasicProperties properties, byte[] body) {
        confirmed(channel -> {
            channel.basicPublish(exchange, key, properties, body);
            return true;
        });
    }

    /** Sends one message for each id, which is also its body, straight to the queue. */
    public void sendAll(String queue, Collection<String> ids) {
        confirmed(channel -> {
            for (String id : ids) {
                channel.basicPublish(
                        "", queue, withId(id).contentType("text/plain").build(), id.getBytes(UTF_8));
            }
            return true;
        });
    }

    private void confirmed(Call<Boolean> publishing) {
        call(channel -> {
            channel.confirmSelect();
            publishing.on(channel);
            channel.waitForConfirmsOrDie(60_000);
            return true;
        });
    }

    /** "0", "1" and so on. */
    public static List<String> ids(int count) {
        return IntStream.range(0, count).mapToObj(Integer::toString).toList();
    }

    /** The messages that are ready, so not those that a consumer holds. */
    public int depth(String queue) {
        return call(channel -> channel.queueDeclarePassive(queue)).getMessageCount();
    }

    public int consumers(String queue) {
        return call(channel -> channel.queueDeclarePassive(queue)).getConsumerCount();
    }

    /** Takes all that is ready. */
    public List<Delivery> drain(String queue) {
        return take(queue, depth(queue));
    }

    /** Waits until the queue has given this many messages, and removes them. */
    public List<Delivery> take(String queue, int count) {
        List<Delivery> taken = Collections.synchronizedList(new ArrayList<>());
        return count == 0
                ? taken
                : call(channel -> {
                    CountDownLatch left = new CountDownLatch(count);
                    channel.basicQos(Math.min(count, 1000));
                    channel.basicConsume(
                            queue,
                            false,
                            (tag, delivery) -> {
                                if (left.getCount() > 0) {
                                    taken.add(delivery);
                                    // Few acks, because a closing channel drops those that it has not passed on yet.
                                    if (left.getCount() % 500 == 1) {
                                        channel.basicAck(delivery.getEnvelope().getDeliveryTag(), true);
                                    }
                                    left.countDown();
                                }
                            },
                            tag -> {});
                    if (!left.await(Conditions.PATIENCE.toSeconds(), SECONDS)) {
                        throw new AssertionError(queue + " gave " + taken.size() + " of " + count + " messages");
                    }
                    return taken;
                });
    }

    public Delivery take(String queue) {
        return take(queue, 1).get(0);
    }

    public static List<String> idsOf(List<Delivery> deliveries) {
        return deliveries.stream()
                .map(delivery -> delivery.getProperties().getMessageId())
                .toList();
    }

    public static String header(Delivery delivery, String name) {
        return String.valueOf(delivery.getProperties().getHeaders().get(name));
    }

    public static String text(Delivery delivery) {
        return new String(delivery.getBody(), UTF_8);
    }

    @Override
    public void close() {
        connection.abort(1000);
    }
}
