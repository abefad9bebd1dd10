package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Instant;
import java.util.Arrays;
import java.util.Collections;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Message;
import org.springframework.messaging.handler.annotation.Headers;

class OddMessagesTest extends OnSharedBroker {

    static class Picky {
        final Set<String> handled = ConcurrentHashMap.newKeySet();

        @ReliableListener(queue = "${q}")
        void on(Message message, @Headers Map<String, Object> headers) {
            String name = new String(message.getBody(), UTF_8);
            if (name.startsWith("fail")) {
                throw new IllegalStateException("e".repeat(5000));
            }
            handled.add(name);
        }
    }

    final Picky picky = new Picky();

    /** Each goes once to be handled, and once to fail through its retry into the dead-letter queue. */
    List<Delivery> assertHandledAndParked(List<BasicProperties> odd) {
        App app = start(picky);
        for (int i = 0; i < odd.size(); i++) {
            wire.send("", queue, odd.get(i), ("ok" + i).getBytes(UTF_8));
            wire.send("", queue, odd.get(i), ("fail" + i).getBytes(UTF_8));
        }
        List<Delivery> parked = wire.take(dlq, odd.size());
        assertThat(parked)
                .extracting(Wire::text)
                .containsExactlyInAnyOrderElementsOf(
                        Wire.ids(odd.size()).stream().map(i -> "fail" + i).toList());
        eventually(() -> assertThat(picky.handled).hasSameSizeAs(odd));
        assertAllSettled(app);
        return parked;
    }

    /** RabbitMQ 3.10 refuses mode 0 at the door. */
    int lowestDeliveryMode() {
        return node.version().startsWith("3.") ? 1 : 0;
    }

    static BasicProperties headers(Map<String, Object> headers) {
        return new BasicProperties.Builder().headers(headers).build();
    }

    @Test
    void oddPropertiesNeverStallAListener() {
        assertHandledAndParked(Arrays.asList(
                null,
                new BasicProperties.Builder().deliveryMode(lowestDeliveryMode()).build(),
                new BasicProperties.Builder()
                        .contentType(";;=")
                        .contentEncoding("")
                        .replyTo("")
                        .priority(255)
                        .build(),
                headers(Map.of("x-death", "dead")),
                headers(Map.of("x-death", List.of(Map.of("count", "many")))),
                headers(Map.of(
                        "reliable-queue",
                        queue,
                        "reliable-attempts",
                        "three",
                        "reliable-exchange",
                        7,
                        "reliable-routing-key",
                        "k".repeat(999))),
                headers(Map.of("reliable-queue", queue, "reliable-attempts", Long.MAX_VALUE)),
                headers(Map.of("reliable-queue", queue, "reliable-attempts", Long.MIN_VALUE)),
                headers(Map.of("reliable-queue", List.of(), "id", 5, "timestamp", "now", "x-delivery-count", 99))));
    }

    @Test
    void headersThatNearlyFillAFrameAreParkedWithAllThatFit() {
        List<Delivery> parked = assertHandledAndParked(IntStream.of(120_000, 127_500, 130_500)
                .mapToObj(size -> headers(Map.of("big", "h".repeat(size), "small", "kept")))
                .toList());

        assertThat(parked).allSatisfy(each -> {
            boolean tooLarge = Wire.text(each).equals("fail2");
            assertThat(Wire.header(each, "small")).isEqualTo("kept");
            assertThat(each.getProperties().getHeaders().containsKey("big")).isEqualTo(!tooLarge);
            assertThat(Wire.header(each, "reliable-error").contains("[big]")).isEqualTo(tooLarge);
        });
    }

    @Test
    void generatedPropertiesNeverStallAListener() {
        Random random = new Random(20270101);
        List<String> names = List.of(
                "reliable-attempts",
                "reliable-exchange",
                "reliable-routing-key",
                "reliable-reason",
                "reliable-stack",
                "x-death",
                "x-first-death-queue",
                "x-delay",
                "x-acquired-count",
                "retry_count",
                "__TypeId__",
                "contentType",
                "ключ",
                "");
        assertHandledAndParked(Stream.generate(() -> {
                    Map<String, Object> headers =
                            new HashMap<>(random.nextBoolean() ? Map.of("reliable-queue", queue) : Map.of());
                    random.ints(random.nextInt(6), 0, names.size())
                            .forEach(name -> headers.put(names.get(name), value(random, 2)));
                    return new BasicProperties.Builder()
                            .headers(headers)
                            .deliveryMode(random.nextInt(lowestDeliveryMode(), 3))
                            .priority(random.nextInt(256))
                            .contentType(text(random))
                            .contentEncoding(text(random))
                            .messageId(text(random))
                            .correlationId(text(random))
                            .type(text(random))
                            .build();
                })
                .limit(150)
                .toList());
    }

    static String text(Random random) {
        return Arrays.asList(null, "", "application/json", "text/plain; charset=nope", "строка\n", "x".repeat(255))
                .get(random.nextInt(6));
    }

    static Object value(Random random, int depth) {
        return switch (random.nextInt(depth > 0 ? 10 : 8)) {
            case 0 -> random.nextInt();
            case 1 -> random.nextLong();
            case 2 -> random.nextDouble();
            case 3 -> random.nextBoolean();
            case 4 -> new byte[random.nextInt(20)];
            case 5 -> Date.from(Instant.ofEpochSecond(random.nextInt(1 << 30)));
            case 6, 7 -> text(random);
            case 8 -> Arrays.asList(value(random, depth - 1), value(random, depth - 1));
            default -> Collections.singletonMap("count", value(random, depth - 1));
        };
    }

    static class Sized {
        final List<Integer> sizes = seen();

        @ReliableListener(queue = "${q}", maxAttempts = 1)
        void on(byte[] body) {
            sizes.add(body.length);
            if (body.length > 0) {
                throw new IllegalStateException();
            }
        }
    }

    @Test
    void anEmptyBodyAndTheLargestThatTheBrokerAcceptsGetThrough() {
        int largest = (node.version().startsWith("3.") ? 128 : 16) << 20;
        Sized sized = new Sized();
        App app = closing(app("reliable-amqp.publisher.timeout=60s").start(sized));

        wire.send("", queue, null, new byte[largest]);
        wire.send("", queue, null, new byte[0]);

        assertThat(wire.take(dlq).getBody().length).isEqualTo(largest);
        eventually(() -> assertThat(copy(sized.sizes)).containsExactly(largest, 0));
        assertAllSettled(app);
    }
}
