package io.reliableamqp.benchmarks.speed;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentNavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import tools.jackson.databind.json.JsonMapper;

/** The Java client alone, on one channel and with no failure handling: as fast as the broker can be driven. */
final class BareClient implements Producer {

    private static final int PREFETCH = 1000;
    private static final int PER_ACK = 200;
    private static final BasicProperties PERSISTENT =
            new BasicProperties.Builder().deliveryMode(2).build();

    private final Channel channel;
    private final ConcurrentNavigableMap<Long, CompletableFuture<Void>> unconfirmed = new ConcurrentSkipListMap<>();

    BareClient(Round round) throws Exception {
        this(round.using(round.endpoint().connectionFactory().newConnection()));
    }

    BareClient(Connection connection) throws IOException {
        channel = connection.createChannel();
        channel.confirmSelect();
        channel.addConfirmListener(
                (sequence, multiple) -> answer(sequence, multiple, sent -> sent.complete(null)),
                (sequence, multiple) -> answer(sequence, multiple, sent -> sent.cancel(false)));
    }

    /** With the properties that a template's message has, which the broker must parse and store. */
    static Producer withOurProperties(Round round) throws Exception {
        BareClient client = new BareClient(round);
        return (route, payload) -> client.send(
                route,
                PERSISTENT
                        .builder()
                        .messageId(UUID.randomUUID().toString())
                        .contentType("application/octet-stream")
                        .headers(Map.of())
                        .priority(0)
                        .build(),
                payload);
    }

    private void answer(long sequence, boolean multiple, Consumer<CompletableFuture<Void>> outcome) {
        var answered = unconfirmed.subMap(multiple ? 0 : sequence, true, sequence, true);
        answered.values().forEach(outcome);
        answered.clear();
    }

    @Override
    public Future<?> send(Round.Route route, Object payload) {
        return send(route, PERSISTENT, payload);
    }

    Future<?> send(Round.Route route, BasicProperties properties, Object payload) {
        byte[] body =
                payload instanceof byte[] bytes ? bytes : JsonMapper.shared().writeValueAsBytes(payload);
        CompletableFuture<Void> sent = new CompletableFuture<>();
        synchronized (this) {
            unconfirmed.put(channel.getNextPublishSeqNo(), sent);
            try {
                channel.basicPublish(route.exchange(), route.key(), true, properties, body);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
        return sent;
    }

    static void listen(Round round) throws Exception {
        Connection connection = round.using(round.endpoint().connectionFactory().newConnection());
        Channel channel = connection.createChannel();
        int prefetch = round.load.bodyBytes > 64 * Load.KIB ? 25 : PREFETCH;
        int perAck = prefetch * PER_ACK / PREFETCH;
        channel.basicQos(prefetch);
        channel.basicConsume(
                Round.QUEUE,
                (consumer, delivery) -> {
                    long tag = delivery.getEnvelope().getDeliveryTag();
                    byte[] body = delivery.getBody();
                    round.work.handle(round.load.json ? JsonMapper.shared().readValue(body, Order.class) : body);
                    if (tag % perAck == 0) {
                        channel.basicAck(tag, true);
                    }
                },
                consumer -> {});
        round.using(() -> {
            // The last handler may not have written its ack yet; tag 0 covers whatever is left.
            Plays.pause(Duration.ofMillis(20));
            channel.basicAck(0, true);
            channel.close();
        });
    }
}
