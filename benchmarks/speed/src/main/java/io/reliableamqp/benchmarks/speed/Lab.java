package io.reliableamqp.benchmarks.speed;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import io.reliableamqp.test.PostgresServer;
import io.reliableamqp.test.RabbitCluster;
import io.reliableamqp.test.RabbitNode;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import org.springframework.util.Assert;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.util.function.ThrowingConsumer;
import org.springframework.util.function.ThrowingSupplier;

/** The servers of one run, each started when it is first needed, and an outside view of the broker's queues. */
final class Lab implements AutoCloseable {

    private static final Duration PATIENCE = Duration.ofMinutes(10);

    final Options options;
    private final Deque<AutoCloseable> started = new ArrayDeque<>();
    private final Supplier<RabbitNode> single = lazily(RabbitNode::start);
    private final Supplier<RabbitCluster> cluster = lazily(RabbitCluster::start);
    private final Supplier<PostgresServer> database = lazily(PostgresServer::start);
    private final Supplier<Connection> connection =
            lazily(() -> broker().connectionFactory().newConnection());
    private final Supplier<Channel> channel = lazily(() -> connection.get().createChannel());
    private final Supplier<List<ProcessHandle>> processes = SingletonSupplier.of(() -> nodes().stream()
            .map(node -> Long.parseLong(node.ctl("eval", "os:getpid().").replaceAll("\\D", "")))
            .map(pid -> ProcessHandle.of(pid).orElseThrow())
            .toList());
    private final Set<String> plugins = new HashSet<>();
    private final Set<String> leftOver = ConcurrentHashMap.newKeySet();

    Lab(Options options) {
        this.options = options;
    }

    private <T extends AutoCloseable> Supplier<T> lazily(ThrowingSupplier<T> start) {
        return SingletonSupplier.of(() -> {
            T resource = start.get();
            started.push(resource);
            return resource;
        });
    }

    private List<RabbitNode> nodes() {
        return options.cluster() ? cluster.get().nodes() : List.of(single.get());
    }

    /** The node that all clients use, and that therefore leads their queues. */
    RabbitNode broker() {
        return nodes().get(0);
    }

    List<ProcessHandle> brokerProcesses() {
        return processes.get();
    }

    void enablePlugin(String plugin) {
        if (plugins.add(plugin)) {
            nodes().forEach(node -> node.enablePlugin(plugin));
        }
    }

    PostgresServer database() {
        return database.get();
    }

    Channel channel() {
        return channel.get();
    }

    /** For the queues that a listener declares beside its own. */
    void deleteAfterRow(List<String> queues) {
        leftOver.addAll(queues);
    }

    void deleteQueues() throws IOException {
        for (String queue : leftOver) {
            channel().queueDelete(queue);
        }
        leftOver.clear();
    }

    long depth(String queue) {
        return ThrowingSupplier.of(() -> channel().messageCount(queue)).get();
    }

    /** Returns once the count has reached the goal. Throws if it overshoots, or stands still for half a minute. */
    static void await(String what, LongSupplier count, long goal) {
        long reached = awaitAtLeast(what, count, goal);
        Assert.state(reached == goal, () -> what + ": " + reached + " instead of " + goal);
    }

    static long awaitAtLeast(String what, LongSupplier count, long goal) {
        long began = System.nanoTime();
        long moved = began;
        long last = count.getAsLong();
        while (last < goal) {
            long asked = System.nanoTime();
            long next = count.getAsLong();
            long now = System.nanoTime();
            moved = next == last ? moved : now;
            last = next;
            if (now - moved > SECONDS.toNanos(30) || now - began > PATIENCE.toNanos()) {
                throw new IllegalStateException(what + ": only " + last + " of " + goal);
            }
            // A question that the broker must answer is asked less often.
            LockSupport.parkNanos(
                    last >= goal
                            ? 0
                            : Math.min(MILLISECONDS.toNanos(10), MILLISECONDS.toNanos(2) + 10 * (now - asked)));
        }
        return last;
    }

    static void closeAll(Deque<AutoCloseable> resources) {
        while (!resources.isEmpty()) {
            ThrowingConsumer.of(AutoCloseable::close).accept(resources.pop());
        }
    }

    @Override
    public void close() {
        closeAll(started);
    }
}
