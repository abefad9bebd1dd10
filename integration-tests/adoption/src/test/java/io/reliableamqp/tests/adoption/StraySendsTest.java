package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.RefusedException;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import jakarta.annotation.PreDestroy;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.SendTo;

/** A future that a handler makes on another thread, where nothing says whose it is, and then drops. */
class StraySendsTest extends Fixture {

    private static final String KEPT = "reliable-amqp.unroutable";
    private static final Executor LATER = CompletableFuture.delayedExecutor(20, TimeUnit.MILLISECONDS);
    private static final List<String> WAYS =
            List.of("stage", "replying", "joined", "worker", "plainFuture", "plainWorker");
    private static final List<String> ASYNCHRONOUS =
            WAYS.stream().filter(way -> !way.equals("joined")).toList();

    @SuppressWarnings("FutureReturnValueIgnored")
    static class Handlers {
        final List<String> sent = new CopyOnWriteArrayList<>();

        @Autowired
        ReliablePublisher publisher;

        @Value("${x}")
        String exchange;

        private void send(String text) {
            CompletableFuture<Void> future =
                    publisher.publish(exchange, text.equals("unroutable") ? "nobody" : "key", text);
            if (text.equals("looked at")) {
                future.exceptionally(e -> null);
            }
            sent.add(text);
        }

        /** Works on another thread, once somebody waits for the result. */
        private <T> CompletableFuture<T> elsewhere(String text, T result) {
            CompletableFuture<T> done = new CompletableFuture<>();
            LATER.execute(() -> {
                eventually(() -> assertThat(done.getNumberOfDependents()).isPositive());
                send(text);
                done.complete(result);
            });
            return done;
        }

        @ReliableListener(queue = "${q}.stage")
        CompletableFuture<Void> stage(String text) {
            return elsewhere(text, null);
        }

        @ReliableListener(queue = "${q}.replying")
        @SendTo("${q}")
        CompletableFuture<String> replying(String text) {
            return elsewhere(text, text);
        }

        @ReliableListener(queue = "${q}.joined")
        void joined(String text) {
            stage(text).join();
        }

        @ReliableListener(queue = "${q}.worker")
        void worker(String text, Acknowledgment acknowledgment) {
            stage(text).thenRun(acknowledgment::ack);
        }

        @RabbitListener(queues = "${q}.plainFuture")
        CompletableFuture<Void> plainFuture(String text) {
            return stage(text);
        }

        @RabbitListener(queues = "${q}.plainWorker", ackMode = "MANUAL")
        void plainWorker(String text, Channel channel, @Header(AmqpHeaders.DELIVERY_TAG) long tag) {
            stage(text).thenRun(() -> {
                try {
                    channel.basicAck(tag, false);
                } catch (IOException e) {
                    throw new UncheckedIOException(e);
                }
            });
        }
    }

    @Test
    @ResourceLock(KEPT)
    void itsMessageIsKeptIfItFailsAlsoWhenTheApplicationStopsAtOnce() {
        WAYS.forEach(way -> classic(queue + "." + way, Map.of()));
        wire.bind(classic(queue, Map.of()), exchange, "another");
        Handlers handlers = new Handlers();
        App app = start(handlers);

        WAYS.forEach(way -> wire.sendAll(queue + "." + way, List.of(way, "looked at")));
        eventually(() -> assertThat(handlers.sent).hasSize(2 * WAYS.size()));
        app.close();

        List<Delivery> kept = wire.drain(KEPT).stream()
                .filter(each -> exchange.equals(Wire.header(each, "reliable-exchange")))
                .toList();
        assertThat(kept).map(Wire::text).containsExactlyInAnyOrderElementsOf(WAYS);
        assertThat(kept).map(each -> Wire.header(each, "reliable-routing-key")).containsOnly("key");
        assertThat(Wire.idsOf(kept)).doesNotContainNull().doesNotHaveDuplicates();
        assertThat(log.with("ERROR", exchange, KEPT)).isNotEmpty();
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    static class Careless extends Handlers {
        @RabbitListener(queues = "${q}.plain", ackMode = "MANUAL")
        void plain(String text, Channel channel, @Header(AmqpHeaders.DELIVERY_TAG) long tag) throws IOException {
            channel.basicAck(tag, false);
            publisher.publish(exchange, "key", text);
        }

        @ReliableListener(queue = "${q}")
        void on(String text, Acknowledgment acknowledgment) {
            acknowledgment.ack();
            switch (text) {
                case "handed on" -> LATER.execute(() -> publisher.publish(exchange, "key", text));
                case "combined" ->
                    LATER.execute(() -> CompletableFuture.allOf(publisher.publish(exchange, "key", text)));
                default -> publisher.publish(exchange, "key", text);
            }
        }
    }

    @Test
    @ResourceLock(KEPT)
    void soIsOneThatBeginsAfterTheAckOrIsDroppedInAllOf() {
        WAYS.forEach(way -> classic(queue + "." + way, Map.of()));
        List<String> ways = List.of("handed on", "combined", "after the ack");
        wire.sendAll(classic(queue, Map.of()), ways);
        wire.sendAll(classic(queue + ".plain", Map.of()), List.of("plain"));
        start(Careless.class);

        assertThat(takeKept(4)).map(Wire::text).containsAll(ways).contains("plain");
    }

    /** A virtual host whose queue for the copies refuses them while it holds a message. */
    private Wire withFullQueueForCopies(String virtualHost) throws Exception {
        var client = NODE.connectionFactory();
        client.setVirtualHost(virtualHost);
        Wire own = closing(new Wire(client));
        own.call(channel -> channel.queueDeclare(
                KEPT, true, false, false, Map.of("x-max-length", 1, "x-overflow", "reject-publish")));
        own.sendAll(KEPT, List.of("in the way"));
        WAYS.forEach(way -> own.queue(queue + "." + way));
        own.bind(own.queue(queue), exchange, "key");
        return own;
    }

    @Test
    @SuppressWarnings("FutureReturnValueIgnored")
    void anUnrelatedSendersFailuresHoldUpNoListenerAndWaitUntilTheyCanBeKept() throws Exception {
        String virtualHost = newVirtualHost();
        Wire own = withFullQueueForCopies(virtualHost);
        Handlers handlers = new Handlers();
        App app = closing(app("reliable-amqp.listener.max-attempts=1", "reliable-amqp.listener.prefetch=1")
                .with("reliable-amqp.publisher.timeout=2s", "spring.rabbitmq.virtual-host=" + virtualHost)
                .start(handlers));
        own.sendAll(queue + ".stage", Wire.ids(20));
        eventually(() -> assertThat(handlers.sent).isNotEmpty());

        app.publisher().publish(exchange, "nobody", "unrelated");

        assertThat(own.take(queue, 20)).map(Wire::text).containsExactlyElementsOf(Wire.ids(20));
        eventually(() -> assertThat(log.with("ERROR", "wait in memory", KEPT)).isNotEmpty());
        assertThat(own.take(KEPT, 2)).map(Wire::text).containsExactly("in the way", "unrelated");
        assertThat(own.depth(queue + ".stage.dlq")).isZero();
    }

    @Test
    void anAsynchronousHandlersInputIsAcknowledgedOnlyOnceItIsKept() throws Exception {
        String virtualHost = newVirtualHost();
        Wire own = withFullQueueForCopies(virtualHost);
        ASYNCHRONOUS.forEach(way -> own.sendAll(queue + "." + way, List.of("unroutable")));
        Handlers handlers = new Handlers();
        App app = closing(app("reliable-amqp.publisher.timeout=1s", "spring.rabbitmq.virtual-host=" + virtualHost)
                .with("spring.lifecycle.timeout-per-shutdown-phase=2s")
                .start(handlers));

        eventually(() -> assertThat(handlers.sent).hasSameSizeAs(ASYNCHRONOUS));
        eventually(() -> assertThat(log.with("ERROR", "wait in memory")).isNotEmpty());
        app.close();

        ASYNCHRONOUS.forEach(
                way -> assertThat(Wire.text(own.take(queue + "." + way))).isEqualTo("unroutable"));
    }

    @Test
    @Tag("slow")
    @SuppressWarnings("FutureReturnValueIgnored")
    void aSenderIsRefusedOnceTooMuchWaitsToBeKeptButNotForFailuresThatItLooksAt() throws Exception {
        String virtualHost = newVirtualHost();
        Wire own = withFullQueueForCopies(virtualHost);
        App app = closing(app("reliable-amqp.publisher.timeout=2s", "spring.rabbitmq.virtual-host=" + virtualHost)
                .start(Handlers.class));
        own.sendAll(queue + ".stage", List.of("first"));
        own.take(queue);
        byte[] large = new byte[8 << 20];

        for (int i = 0; i < 10; i++) {
            assertThat(app.publisher()
                            .publish(exchange, "nobody", large)
                            .handle((sent, failure) -> failure)
                            .join())
                    .isInstanceOf(UnroutableException.class);
        }

        assertThatThrownBy(() -> {
                    for (int i = 0; i < 40; i++) {
                        CompletableFuture<Void> dropped = app.publisher().publish(exchange, "nobody", large);
                        eventually(() ->
                                assertThat(CompletableFuture.allOf(dropped)).isDone());
                    }
                })
                .isInstanceOf(RefusedException.class)
                .hasMessageContainingAll("64 MiB", KEPT);
    }

    @Test
    void noneOfThousandsIsLost() throws Exception {
        var client = NODE.connectionFactory();
        client.setVirtualHost(newVirtualHost());
        Wire own = closing(new Wire(client));
        own.queue(KEPT);
        own.sendAll(own.queue(queue), Wire.ids(3000));

        closing(app("spring.rabbitmq.virtual-host=" + client.getVirtualHost()).start(HandsOn.class));

        assertThat(own.take(KEPT, 3000)).map(Wire::text).hasSameElementsAs(Wire.ids(3000));
    }

    static class HandsOn {
        @Autowired
        ReliablePublisher publisher;

        @ReliableListener(queue = "${q}")
        @SuppressWarnings("FutureReturnValueIgnored")
        void on(String text) {
            ForkJoinPool.commonPool().execute(() -> publisher.publish("amq.direct", "nobody", text));
        }
    }

    static class MixedAcks extends Handlers {
        final List<Long> tags = new CopyOnWriteArrayList<>();
        private final ExecutorService worker = Executors.newSingleThreadExecutor();

        @RabbitListener(queues = "${q}", ackMode = "MANUAL")
        void on(String text, Channel channel, @Header(AmqpHeaders.DELIVERY_TAG) long tag) {
            tags.add(tag);
            var unused = worker.submit(() -> {
                if (text.equals("single")) {
                    var unusedSend = publisher.publish(exchange, "nobody", text);
                }
                channel.basicAck(tag, text.equals("multiple"));
                return null;
            });
        }

        @PreDestroy
        void close() {
            worker.shutdown();
        }
    }

    @Test
    @ResourceLock(KEPT)
    void aWorkersAckOfSeveralMessagesDoesNotOvertakeOneThatWaitsForIt() {
        WAYS.forEach(way -> classic(queue + "." + way, Map.of()));
        wire.sendAll(classic(queue, Map.of()), List.of("single", "multiple"));
        MixedAcks listener = new MixedAcks();
        start(listener);

        assertThat(takeKept(1)).map(Wire::text).containsExactly("single");
        // Time for an ack that would close the channel.
        Conditions.work(300);
        wire.sendAll(queue, List.of("last"));
        eventually(() -> assertThat(listener.tags).hasSize(3));

        assertThat(listener.tags).as("on one channel").containsExactly(1L, 2L, 3L);
    }

    static class Quiet {
        final Set<String> handled = ConcurrentHashMap.newKeySet();

        @ReliableListener(queue = "${q}.quiet")
        CompletableFuture<Void> on(String text) {
            return CompletableFuture.runAsync(
                    () -> handled.add(text), CompletableFuture.delayedExecutor(2, TimeUnit.MILLISECONDS));
        }
    }

    @Test
    @Tag("slow")
    @SuppressWarnings("FutureReturnValueIgnored")
    void inAnAlarmTheAckWaitsForTheHandlersOwnAndNotForAnUnrelatedSenders() throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        WAYS.forEach(way -> own.queue(queue + "." + way));
        own.bind(own.queue(queue), exchange, "key");
        ASYNCHRONOUS.forEach(way -> own.sendAll(queue + "." + way, List.of(way)));
        own.sendAll(own.queue(queue + ".quiet"), Wire.ids(1000));
        Handlers handlers = new Handlers();
        Quiet quiet = new Quiet();
        ScheduledExecutorService unrelated = Executors.newSingleThreadScheduledExecutor();

        try (var alarm = node.memoryAlarm()) {
            App app = closing(App.on(node)
                    .with("q=" + queue, "x=" + exchange, "reliable-amqp.publisher.timeout=1s")
                    .with("spring.lifecycle.timeout-per-shutdown-phase=3s")
                    .start(handlers));
            eventually(() -> assertThat(handlers.sent).containsAll(ASYNCHRONOUS));
            app.close();

            App draining = closing(App.on(node)
                    .with("q=" + queue, "reliable-amqp.listener.prefetch=5")
                    .start(quiet));
            eventually(() -> assertThat(quiet.handled).isNotEmpty());
            List<String> sent = new CopyOnWriteArrayList<>();
            unrelated.scheduleWithFixedDelay(
                    () -> {
                        draining.publisher().publish(exchange, "key", "unrelated");
                        sent.add("unrelated");
                    },
                    0,
                    5,
                    TimeUnit.MILLISECONDS);
            eventually(() -> assertThat(quiet.handled).hasSize(1000));
            assertThat(sent).hasSizeGreaterThan(10);
        } finally {
            unrelated.shutdownNow();
        }

        ASYNCHRONOUS.forEach(
                way -> assertThat(Wire.text(own.take(queue + "." + way))).isEqualTo(way));
    }
}
