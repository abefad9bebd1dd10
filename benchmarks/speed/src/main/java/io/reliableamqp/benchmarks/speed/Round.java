package io.reliableamqp.benchmarks.speed;

import io.reliableamqp.test.AmqpEndpoint;
import io.reliableamqp.test.TcpProxy;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.util.Assert;

/** One contender's one turn: fresh queues, and the clients that it starts, all gone at the end. */
final class Round implements AutoCloseable {

    static final String QUEUE = "bench.0";
    static final String OUTPUT = "bench.output";
    static final String DEAD_LETTERS = QUEUE + ".dlq";

    record Route(String exchange, String key) {}

    final Lab lab;
    final Load load;
    final Stopwatch stopwatch;
    final Work work;
    final List<String> queues;
    private final double scale;
    private final List<Route> routes = new ArrayList<>();
    private final Deque<AutoCloseable> clients = new ArrayDeque<>();
    private final @Nullable TcpProxy proxy;

    Round(Lab lab, Load load, double scale) throws IOException {
        this.lab = lab;
        this.load = load;
        this.scale = scale;
        this.stopwatch = new Stopwatch(lab.brokerProcesses());
        this.work = new Work(load);
        this.queues =
                IntStream.range(0, load.queues).mapToObj(i -> "bench." + i).toList();
        Duration roundTrip = (lab.options.cluster() ? load.distant() : load).roundTrip;
        this.proxy = roundTrip.isZero() ? null : lab.broker().proxy();
        if (proxy != null) {
            proxy.delay(roundTrip);
        }
        for (String queue : allQueues()) {
            lab.channel().queueDeclare(queue, true, false, false, arguments());
        }
        for (int i = 0; i < Math.max(load.exchanges, load.queues); i++) {
            Route route = new Route("bench." + i % load.exchanges, queues.get(i % load.queues));
            lab.channel().exchangeDeclare(route.exchange(), "direct", true);
            lab.channel().queueBind(route.key(), route.exchange(), route.key());
            routes.add(route);
        }
    }

    private List<String> allQueues() {
        return Stream.concat(queues.stream(), Stream.ofNullable(load.output)).toList();
    }

    /** As the starter would declare it, for every contender. */
    private Map<String, Object> arguments() {
        Map<String, Object> arguments = new HashMap<>(Map.of("x-queue-type", load.queueType));
        if (load.queueType.equals("quorum")) {
            arguments.put("x-delivery-limit", Integer.MAX_VALUE);
        }
        if (load.keys > 0) {
            arguments.put("x-single-active-consumer", true);
        }
        return arguments;
    }

    /** Another round on the same queues, to be played to its end before this one begins. */
    Round rehearsal() throws IOException {
        return new Round(lab, load, lab.options.scale());
    }

    AmqpEndpoint endpoint() {
        return proxy != null ? proxy : lab.broker();
    }

    Route route(int number) {
        return routes.get(number % routes.size());
    }

    /** In whole hundreds if there are that many, so that no batch or ack is left waiting to fill. */
    int messages() {
        int scaled = scaled(load.messages);
        return load.messages < 100 ? scaled : (scaled + 99) / 100 * 100;
    }

    Duration scaled(Duration duration) {
        return Duration.ofNanos((long) (duration.toNanos() * scale));
    }

    int scaled(int count) {
        return (int) Math.ceil(count * scale);
    }

    long depth() {
        return queues.stream().mapToLong(lab::depth).sum();
    }

    <T extends AutoCloseable> T using(T client) {
        clients.push(client);
        return client;
    }

    void stopClients() {
        Lab.closeAll(clients);
    }

    /** Stops the clients, and checks that they handled this many once each and left none unacknowledged. */
    void checkHandled(long expected) {
        stopClients();
        work.check(expected);
        Assert.state(depth() == 0, () -> depth() + " messages were handled but not acknowledged");
    }

    @Override
    public void close() throws IOException {
        stopClients();
        if (proxy != null) {
            proxy.close();
        }
        for (String queue : allQueues()) {
            lab.channel().queueDelete(queue);
        }
    }
}
