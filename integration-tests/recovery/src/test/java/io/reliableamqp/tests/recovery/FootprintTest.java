package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import ch.qos.logback.classic.spi.ILoggingEvent;
import ch.qos.logback.core.read.ListAppender;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;

/** What outages leave behind. Threads, heap and log belong to the whole JVM, so nothing else runs meanwhile. */
@Isolated
@Tag("slow")
class FootprintTest {

    private final RabbitNode node = RabbitNode.shared();

    private record Client(Recorder listener, App app) implements AutoCloseable {

        static Client of(App.Builder app) {
            Recorder listener = new Recorder();
            return new Client(listener, listener.start(app));
        }

        CompletableFuture<?> sendSome() {
            return CompletableFuture.allOf(IntStream.range(0, 10)
                    .mapToObj(i -> app.publisher().publish("", listener.queue, new byte[10_000]))
                    .toArray(CompletableFuture<?>[]::new));
        }

        void roundTrip() {
            listener.awaitRoundTrip(app);
            listener.handled.clear();
        }

        @Override
        public void close() {
            app.close();
        }
    }

    @Test
    void afterTwoHundredCutConnectionsChannelsThreadsAndHeapAreBackAtTheirBaseline() {
        try (TcpProxy proxy = node.proxy();
                Client first = Client.of(App.on(proxy));
                Client second = Client.of(App.on(proxy));
                Client third = Client.of(App.on(proxy));
                Client fourth = Client.of(App.on(proxy))) {
            List<Client> clients = List.of(first, second, third, fourth);
            int connections = 3 * clients.size();
            // The first cuts load the classes that they need.
            cutUnderLoad(clients, proxy, 3);
            long heap = heap();
            int channels = channels();
            int threads = Thread.activeCount();

            cutUnderLoad(clients, proxy, 200 / connections);

            eventually(() -> assertThat(proxy.openConnections()).isEqualTo(connections));
            eventually(() -> assertThat(channels()).isLessThanOrEqualTo(channels));
            eventually(() -> assertThat(Thread.activeCount()).isLessThanOrEqualTo(threads));
            // One connection's buffers, kept 200 times, would be more than this.
            eventually(() -> assertThat(heap()).isLessThan(heap + 2 * 1024 * 1024));
        }
    }

    private static void cutUnderLoad(List<Client> clients, TcpProxy proxy, int cuts) {
        for (int i = 0; i < cuts; i++) {
            var inFlight = clients.stream().map(Client::sendSome).toList();
            proxy.cut();
            inFlight.forEach(CompletableFuture::join);
            clients.forEach(Client::roundTrip);
        }
    }

    private int channels() {
        return Integer.parseInt(
                node.ctl("eval", "length(rabbit_channel:list_local()).").strip());
    }

    private static long heap() {
        ManagementFactory.getMemoryMXBean().gc();
        return ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
    }

    @Test
    void anOutageLogsAFewLinesBesideSpringsOnePerAttemptHoweverManySendsFail() {
        ListAppender<ILoggingEvent> log = new ListAppender<>();
        AtomicInteger attempts = new AtomicInteger();
        Logger root = (Logger) LoggerFactory.getLogger(Logger.ROOT_LOGGER_NAME);
        try (TcpProxy proxy = node.proxy();
                Client client = Client.of(App.on(proxy).with("reliable-amqp.publisher.timeout=2s"))) {
            client.roundTrip();
            var factory = client.app().bean(CachingConnectionFactory.class).getRabbitConnectionFactory();
            factory.setSocketConfigurator(
                    factory.getSocketConfigurator().andThen(socket -> attempts.incrementAndGet()));
            log.start();
            root.addAppender(log);

            try (Fault refusing = proxy.refuse()) {
                proxy.cut();
                eventually(() -> {
                    var unused = client.sendSome();
                    assertThat(attempts).hasValueGreaterThanOrEqualTo(14);
                });
            }
            eventually(() -> assertThat(proxy.openConnections()).isEqualTo(3));
            client.roundTrip();
        } finally {
            root.detachAppender(log);
        }

        // Spring's factory announces each attempt. For each connection, the rest is the client's complaint, ours, and
        // two lines of success. We say nothing of Spring's own connection.
        Predicate<ILoggingEvent> announcement =
                line -> line.getLevel().equals(Level.INFO) && line.getMessage().startsWith("Attempting to connect");
        assertThat(log.list).filteredOn(announcement.negate()).hasSizeBetween(4, 10);
        assertThat(log.list).filteredOn(announcement).hasSizeLessThanOrEqualTo(attempts.get());
    }
}
