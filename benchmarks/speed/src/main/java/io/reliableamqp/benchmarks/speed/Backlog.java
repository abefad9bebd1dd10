package io.reliableamqp.benchmarks.speed;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Connection;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.Future;

/** Fills a queue before the clock starts, in the same way for every contender. */
final class Backlog {

    private static final int BYTES_IN_FLIGHT = 32 * 1024 * 1024;

    private Backlog() {}

    static void fill(Round round, String queue) throws Exception {
        fill(round, queue, Map.of());
    }

    static void fill(Round round, String queue, Map<String, Object> headers) throws Exception {
        Load load = round.load;
        Random keys = new Random(1);
        String run = UUID.randomUUID().toString().substring(0, 28);
        int window = Math.min(4000, BYTES_IN_FLIGHT / load.bodyBytes);
        Deque<Future<?>> outstanding = new ArrayDeque<>();
        try (Connection connection = round.lab.broker().connectionFactory().newConnection()) {
            BareClient client = new BareClient(connection);
            for (int number = 0; number < round.messages(); number++) {
                BasicProperties properties = new BasicProperties.Builder()
                        .deliveryMode(2)
                        .messageId(run + number)
                        .type(load.typed ? TwentyMethods.typeOf(number) : null)
                        .contentType(load.json ? "application/json" : "application/octet-stream")
                        .headers(load.keys == 0 ? headers : Map.of("key", keys.nextInt(load.keys)))
                        .build();
                outstanding.add(client.send(new Round.Route("", queue), properties, round.work.payload(number, 0)));
                if (outstanding.size() > window) {
                    Producer.await(outstanding.remove());
                }
            }
            outstanding.forEach(Producer::await);
        }
        Lab.await("Filled", () -> round.lab.depth(queue), round.messages());
    }
}
