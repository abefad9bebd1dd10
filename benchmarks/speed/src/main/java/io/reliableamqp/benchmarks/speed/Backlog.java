package io.reliableamqp.benchmarks.speed;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Connection;
import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.Future;
import java.util.function.IntFunction;
import java.util.zip.GZIPOutputStream;

/** Fills a queue before the clock starts, in the same way for every contender. */
final class Backlog {

    private static final int BYTES_IN_FLIGHT = 32 * 1024 * 1024;

    private static final Map<String, Object> BATCH = Map.of("springBatchFormat", "lengthHeader4");

    private Backlog() {}

    static void fill(Round round, String queue) throws Exception {
        fill(round, queue, Map.of());
    }

    static void fill(Round round, String queue, Map<String, Object> headers) throws Exception {
        send(round, key -> new Round.Route("", queue), headers);
        Lab.await("Filled", () -> round.lab.depth(queue), round.messages() / round.load.perBatch);
    }

    static void send(Round round, IntFunction<Round.Route> routeOfKey, Map<String, Object> headers) throws Exception {
        Load load = round.load;
        Random keys = new Random(1);
        String run = UUID.randomUUID().toString().substring(0, 28);
        int window = Math.min(4000, BYTES_IN_FLIGHT / load.bodyBytes);
        Deque<Future<?>> outstanding = new ArrayDeque<>();
        try (Connection connection = round.lab.broker().connectionFactory().newConnection()) {
            BareClient client = new BareClient(connection);
            for (int number = 0; number < round.messages(); number += load.perBatch) {
                int key = keys.nextInt(Math.max(1, load.keys));
                BasicProperties properties = new BasicProperties.Builder()
                        .deliveryMode(2)
                        .messageId(run + number)
                        .type(load.types > 0 ? TwentyMethods.typeOf(number % load.types) : null)
                        .contentType(
                                load.json
                                        ? "application/json"
                                        : load.gzip ? "text/plain; charset=ISO-8859-1" : "application/octet-stream")
                        .contentEncoding(load.gzip ? "gzip" : null)
                        .replyTo(load.requests ? load.output : null)
                        .headers(load.perBatch > 1 ? BATCH : load.keys == 0 ? headers : Map.of("key", key))
                        .build();
                outstanding.add(client.send(routeOfKey.apply(key), properties, body(round, number)));
                if (outstanding.size() > window) {
                    Producer.await(outstanding.remove());
                }
            }
            outstanding.forEach(Producer::await);
        }
    }

    private static Object body(Round round, int first) throws IOException {
        Load load = round.load;
        if (load.perBatch == 1 && !load.gzip) {
            return round.work.payload(first, 0);
        }
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (DataOutputStream out = new DataOutputStream(load.gzip ? new GZIPOutputStream(bytes) : bytes)) {
            for (int number = first; number < first + load.perBatch; number++) {
                if (load.perBatch > 1) {
                    out.writeInt(load.bodyBytes);
                }
                out.write((byte[]) round.work.payload(number, 0));
            }
        }
        return bytes.toByteArray();
    }
}
