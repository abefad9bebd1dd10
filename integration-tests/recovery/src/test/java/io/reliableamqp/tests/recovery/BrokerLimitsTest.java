package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Connection;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.RefusedException;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.autoconfigure.SharedResources;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.CustomExchange;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.util.StringUtils;

/** A broker with the limits of a hosted one, and refusals that close a whole connection. */
@Tag("slow")
class BrokerLimitsTest {

    @AutoClose
    private static final RabbitNode NODE = RabbitNode.start("channel_max = 32", "frame_max = 8192");

    private final Recorder listener = new Recorder();

    @AutoClose
    private final Wire wire = new Wire(NODE);

    BrokerLimitsTest() throws Exception {}

    private static Message message(String id) {
        return MessageBuilder.withBody(new byte[0]).setMessageId(id).build();
    }

    @Test
    void sendsToMoreExchangesThanThereAreChannelsArriveOnceAndInOrder() {
        String queue = wire.queue(Wire.unique("all"), "x-queue-type", "classic");
        IntStream.range(0, 100).forEach(i -> wire.bind(queue, queue + "-" + i, "#"));
        try (App app = App.on(NODE).start()) {
            Wire.ids(2000).stream()
                    .map(id -> app.publisher().publish(queue + "-" + Integer.parseInt(id) % 100, "key", message(id)))
                    .toList()
                    .forEach(CompletableFuture::join);
            assertThatThrownBy(() -> app.template().send("missing", "key", message("bad")))
                    .isInstanceOf(RefusedException.class)
                    .hasMessageContaining("no exchange 'missing'");
        }

        List<Delivery> stored = wire.drain(queue);
        assertThat(Wire.idsOf(stored).stream().sorted())
                .isEqualTo(Wire.ids(2000).stream().sorted().toList());
        assertThat(stored.stream()
                        .collect(
                                Collectors.groupingBy(each -> each.getEnvelope().getExchange()))
                        .values())
                .allSatisfy(ofExchange -> assertThat(Wire.idsOf(ofExchange).stream()
                                .map(Integer::valueOf)
                                .toList())
                        .isSorted());
    }

    @Test
    void aCopyAndItsStackAreFittedToSmallFrames() {
        listener.work = message -> {
            throw new IllegalStateException("long ".repeat(10_000));
        };
        try (App app = listener.start(App.on(NODE).with("reliable-amqp.listener.retry-delays=100ms"))) {
            eventually(() -> assertThat(wire.consumers(listener.queue)).isOne());
            wire.send("", listener.queue, Wire.withId("plain").headers(Map.of("own", "kept")), "");
            wire.send("", listener.queue, Wire.withId("crowded").headers(Map.of("own", "x".repeat(7000))), "");

            Map<String, Delivery> parked = wire.take(listener.queue + ".dlq", 2).stream()
                    .collect(Collectors.toMap(each -> each.getProperties().getMessageId(), each -> each));

            assertThat(Wire.header(parked.get("plain"), "own")).isEqualTo("kept");
            assertThat(Wire.header(parked.get("plain"), "reliable-stack")).contains("IllegalStateException");
            assertThat(Wire.header(parked.get("crowded"), "reliable-error")).contains("Headers dropped", "own");
        }
    }

    @Test
    void aSendToAQueueThatTheVirtualHostHasNoRoomForSaysSo() {
        NODE.ctl("eval", """
                rabbit_vhost:add(<<"small">>, <<"test">>),
                rabbit_auth_backend_internal:set_permissions(
                  <<"guest">>, <<"small">>, <<".*">>, <<".*">>, <<".*">>, <<"test">>),
                rabbit_vhost_limit:update_limit(<<"small">>, <<"max-queues">>, 0, <<"test">>).""");
        try (App app = App.on(NODE)
                .with("spring.rabbitmq.virtual-host=small", "reliable-amqp.topology.queues[0].name=extra")
                .start()) {
            assertThatThrownBy(() -> app.template().send("extra", message("1")))
                    .isInstanceOf(UnroutableException.class)
                    .hasMessageContaining("queue limit")
                    .hasMessageNotContaining("Bind a queue");
        }
    }

    /** A listener of its own, which is started late. */
    static class Latecomer {
        final Set<String> handled = ConcurrentHashMap.newKeySet();

        @ReliableListener(id = "late", queue = "${queue}-late")
        void on(Message message) {
            handled.add(message.getMessageProperties().getMessageId());
        }
    }

    /** RabbitMQ 3 closes the connection for the exchange, and RabbitMQ 4 for the queue. */
    @Test
    void declarationsThatCloseAConnectionLeaveAHealthyListenerAlone() {
        AtomicInteger runs = new AtomicInteger();
        CompletableFuture<Void> mayFinish = new CompletableFuture<>();
        listener.work = message -> {
            runs.incrementAndGet();
            mayFinish.join();
        };
        wire.sendAll(wire.queue(listener.queue), List.of("held"));
        String late = listener.queue + "-late";
        int refusedBefore = closedConnections();

        try (App app = App.on(NODE)
                .with(
                        "queue=" + listener.queue,
                        "spring.rabbitmq.dynamic=false",
                        "reliable-amqp.topology.allow-non-durable=" + late,
                        "reliable-amqp.topology.exchanges[0].name=" + late,
                        "reliable-amqp.topology.exchanges[0].type=x-delayed-message")
                .start(listener, new Latecomer(), QueueBuilder.nonDurable(late).build())) {
            try {
                eventually(() -> assertThat(runs).hasPositiveValue());
                int refused = Math.max(refusedBefore, closedConnections());
                eventually(() -> assertThat(closedConnections()).isGreaterThan(refused));
            } finally {
                mayFinish.complete(null);
            }
            listener.awaitRoundTrip(app);

            assertThat(listener.handled).containsOnlyOnce("held");
            assertThat(runs).hasValue(2);
        }
    }

    @Test
    void anExchangeTypeThatTheBrokerLacksIsReportedWithItsPlugin() {
        boolean hasModulusHash = !NODE.version().matches("(3|4\\.[012])\\..*");
        String exchange = Wire.unique("hash");

        try (App app = App.on(NODE)
                .with(
                        "reliable-amqp.topology.exchanges[0].name=" + exchange,
                        "reliable-amqp.topology.exchanges[0].type="
                                + (hasModulusHash ? "x-consistent-hash" : "x-modulus-hash"))
                .start()) {
            assertThatThrownBy(() -> app.template().convertAndSend(exchange, "key", "body"))
                    .isInstanceOf(RefusedException.class)
                    .hasMessageContaining(hasModulusHash ? "rabbitmq_consistent_hash_exchange" : "rabbitmq_sharding");
        }
    }

    @Test
    void aRefusedDeclarationOfSpringsAdminLeavesAHealthyListenerAlone() throws IOException {
        AtomicInteger runs = new AtomicInteger();
        CompletableFuture<Void> mayFinish = new CompletableFuture<>();
        listener.work = message -> {
            runs.incrementAndGet();
            mayFinish.join();
        };
        wire.sendAll(wire.queue(listener.queue), List.of("held"));

        try (App app = listener.start(App.on(NODE))) {
            Connection before;
            try {
                eventually(() -> assertThat(runs).hasPositiveValue());
                before = receiving(app);
                AmqpAdmin admin = app.bean(AmqpAdmin.class);
                assertThatThrownBy(() -> {
                            admin.declareQueue(new Queue(Wire.unique("transient"), false));
                            admin.declareExchange(new CustomExchange(Wire.unique("delayed"), "x-delayed-message"));
                        })
                        .rootCause()
                        .hasMessageContaining("connection error");
            } finally {
                mayFinish.complete(null);
            }
            listener.awaitRoundTrip(app);

            assertThat(listener.handled).containsOnlyOnce("held");
            assertThat(receiving(app)).isSameAs(before);
        }
    }

    private static Connection receiving(App app) throws IOException {
        return app.bean(SharedResources.class).brokers().named("").consuming().connect();
    }

    private static int closedConnections() {
        return StringUtils.countOccurrencesOf(NODE.log(), "caused a connection exception");
    }

    @Test
    void aUsersChannelLimitIsLearnedAndItsLiftingIsNoticed() throws IOException {
        NODE.ctl("eval", """
                rabbit_auth_backend_internal:add_user(<<"few">>, <<"secret">>, <<"test">>),
                rabbit_auth_backend_internal:set_permissions(
                  <<"few">>, <<"/">>, <<".*">>, <<".*">>, <<".*">>, <<"test">>).""");
        Latecomer latecomer = new Latecomer();
        try (App app = App.on(NODE)
                .with(
                        "queue=" + listener.queue,
                        "spring.rabbitmq.username=few",
                        "spring.rabbitmq.password=secret",
                        "reliable-amqp.listeners.late.auto-startup=false")
                .start(listener, latecomer)) {
            eventually(() -> assertThat(wire.consumers(listener.queue)).isOne());
            String inUse = NODE.ctl("eval", "rabbit_channel_tracking:count_tracked_items_in({user, <<\"few\">>}).");
            NODE.ctl("set_user_limits", "few", "{\"max-channels\": " + inUse.strip() + "}");
            Set<Connection> connections = new HashSet<>(Set.of(receiving(app)));
            int refused = closedConnections();

            app.bean(RabbitListenerEndpointRegistry.class)
                    .getListenerContainer("late")
                    .start();
            eventually(() -> {
                connections.add(receiving(app));
                assertThat(closedConnections()).isGreaterThanOrEqualTo(refused + 3);
            });

            // No client can ask for the limit, so the first refusal costs the connection.
            assertThat(connections).hasSize(2);
            NODE.ctl("clear_user_limits", "few", "all");
            wire.sendAll(listener.queue, List.of("healthy"));
            wire.sendAll(listener.queue + "-late", List.of("late"));
            eventually(() -> assertThat(latecomer.handled).containsExactly("late"));
            eventually(() -> assertThat(listener.handled).containsExactly("healthy"));
        }
    }
}
