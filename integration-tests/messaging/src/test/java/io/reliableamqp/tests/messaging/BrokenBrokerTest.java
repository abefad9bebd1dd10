package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.work;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.PublishException;
import io.reliableamqp.RefusedException;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Instant;
import java.util.Date;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.messaging.handler.annotation.Header;

/** What needs a node of its own, to limit or to kill. */
class BrokenBrokerTest {

    static RabbitNode node;

    @BeforeAll
    static void startNode() {
        node = RabbitNode.start("max_message_size = 1000000");
    }

    @AfterAll
    static void stopNode() {
        node.close();
    }

    static Message message(String id) {
        return MessageBuilder.withBody(new byte[100]).setMessageId(id).build();
    }

    /** Threads that send until closed, and record what was accepted. */
    static final class Senders implements AutoCloseable {
        final Set<String> accepted = ConcurrentHashMap.newKeySet();
        final List<PublishException> failures = new CopyOnWriteArrayList<>();
        final AtomicBoolean stopped = new AtomicBoolean();
        final List<Thread> threads;

        Senders(int count, RabbitTemplate template, String exchange, String key) {
            threads = IntStream.range(0, count)
                    .mapToObj(thread -> new Thread(() -> {
                        for (int i = 0; i < 20_000 && !stopped.get(); i++) {
                            try {
                                template.send(exchange, key, message(thread + "-" + i));
                                accepted.add(thread + "-" + i);
                            } catch (PublishException e) {
                                failures.add(e);
                                work(20);
                            }
                        }
                    }))
                    .toList();
            threads.forEach(Thread::start);
        }

        void awaitMore(int count) {
            int wanted = accepted.size() + count;
            eventually(() -> assertThat(accepted.size()).isGreaterThanOrEqualTo(wanted));
        }

        @Override
        public void close() {
            stopped.set(true);
            eventually(() -> assertThat(threads).noneMatch(Thread::isAlive));
        }
    }

    @Test
    void eachBadSendFailsAloneWithItsCauseWhileSixteenThreadsLoseNothing() throws Exception {
        try (Wire wire = new Wire(node);
                App app = App.on(node).start()) {
            wire.bind(wire.queue("good"), "shop", "good");
            wire.bind(
                    wire.queue("full", "x-queue-type", "classic", "x-max-length", 0, "x-overflow", "reject-publish"),
                    "shop",
                    "full");
            RabbitTemplate template = app.template();
            Senders senders = new Senders(16, template, "shop", "good");
            try (senders) {
                senders.awaitMore(100);
                assertThatThrownBy(() -> template.send("missing", "good", message("bad1")))
                        .isInstanceOf(RefusedException.class)
                        .hasMessageContainingAll("bad1", "'missing'", "'good'", "no exchange");
                assertThatThrownBy(() -> template.send("shop", "nowhere", message("bad2")))
                        .isInstanceOf(UnroutableException.class)
                        .hasMessageContainingAll("bad2", "'shop'", "'nowhere'", "NO_ROUTE");
                assertThatThrownBy(() -> template.send(
                                "shop",
                                "good",
                                MessageBuilder.fromMessage(message("bad3"))
                                        .setHeader("big", "x".repeat(200_000))
                                        .build()))
                        .isInstanceOf(RefusedException.class)
                        .hasMessageContainingAll("bad3", "headers take");
                assertThatThrownBy(() -> template.send("shop", "k".repeat(300), message("bad4")))
                        .isInstanceOf(RefusedException.class)
                        .hasMessageContainingAll("bad4", "255 bytes");
                assertThatThrownBy(() -> template.send(
                                "shop",
                                "good",
                                MessageBuilder.withBody(new byte[2_000_000])
                                        .setMessageId("bad5")
                                        .build()))
                        .isInstanceOf(RefusedException.class)
                        .hasMessageContainingAll("bad5", "message size 2000000");
                assertThatThrownBy(() -> template.send(
                                "shop",
                                "good",
                                MessageBuilder.fromMessage(message("bad6"))
                                        .setUserId("another")
                                        .build()))
                        .isInstanceOf(RefusedException.class)
                        .hasMessageContainingAll("bad6", "user_id");
                assertThatThrownBy(() -> template.send("shop", "full", message("bad7")))
                        .isInstanceOf(RefusedException.class)
                        .hasMessageContainingAll("bad7", "nack", "full");
                senders.awaitMore(100);
            }
            assertThat(senders.failures).isEmpty();
            assertThat(new HashSet<>(Wire.idsOf(wire.drain("good")))).isEqualTo(senders.accepted);
        }
    }

    @Test
    void aMissingExchangeOrAnUnencodableMessageDuplicatesNobodyElses() throws Exception {
        try (Wire wire = new Wire(node);
                App app = App.on(node).start()) {
            wire.queue("once");
            Senders senders = new Senders(16, app.template(), "", "once");
            try (senders) {
                for (int i = 0; i < 20; i++) {
                    senders.awaitMore(20);
                    assertThat(catchThrowable(app.publisher().publish("missing", "once", "a")::join))
                            .hasCauseInstanceOf(RefusedException.class);
                    assertThat(catchThrowable(app.publisher().publish("", "once", message("i".repeat(300)))::join))
                            .hasCauseInstanceOf(RefusedException.class);
                }
            }
            assertThat(Wire.idsOf(wire.drain("once")))
                    .hasSameSizeAs(senders.accepted)
                    .doesNotHaveDuplicates();
        }
    }

    @Test
    void refusedMessagesAmongThousandsInFlightFailAlone() throws Exception {
        try (Wire wire = new Wire(node);
                App app =
                        App.on(node).with("reliable-amqp.publisher.timeout=60s").start()) {
            wire.queue("mixed");
            Set<String> bad = Set.of("700", "701", "2500");
            Map<String, CompletableFuture<Void>> sent = new HashMap<>();
            for (String id : Wire.ids(4000)) {
                sent.put(
                        id,
                        app.publisher()
                                .publish(
                                        "",
                                        "mixed",
                                        MessageBuilder.fromMessage(message(id))
                                                .setExpiration(bad.contains(id) ? "soon" : null)
                                                .build()));
            }

            Map<Boolean, Set<String>> failed = sent.keySet().stream()
                    .collect(Collectors.partitioningBy(
                            id -> catchThrowable(sent.get(id)::join) != null, Collectors.toSet()));

            assertThat(failed.get(true)).isEqualTo(bad);
            assertThat(new HashSet<>(Wire.idsOf(wire.drain("mixed")))).isEqualTo(failed.get(false));
        }
    }

    static class Failing {
        final Set<String> handled = ConcurrentHashMap.newKeySet();

        @ReliableListener(queue = "fragile", retryDelays = "100ms")
        void fail(Message message) {
            throw new IllegalStateException(
                    message.getMessageProperties().getMessageId().equals("verbose") ? "ü".repeat(100_000) : "no");
        }

        @ReliableListener(queue = "live")
        void handle(@Header(AmqpHeaders.MESSAGE_ID) String id) {
            handled.add(id);
        }
    }

    @Test
    void killingTheBrokerLosesNoSendThatReturnedAndNoParkedMessage() throws Exception {
        Failing listeners = new Failing();
        try (App app = App.on(node).with("reliable-amqp.publisher.timeout=2s").start(listeners)) {
            try (Wire wire = new Wire(node)) {
                wire.bind(wire.queue("stored"), "load", "#");
                wire.bind("live", "load", "#");
                wire.queue("copied");
                sendFragileMessages(wire);
                eventually(() -> assertThat(wire.depth("fragile.dlq")).isEqualTo(6));
                assertThat(Wire.idsOf(wire.drain("copied"))).containsExactly("cc");
            }
            node.syncQueues();

            Senders senders = new Senders(8, app.template(), "load", "key");
            try (senders) {
                senders.awaitMore(1000);
                node.kill();
                eventually(() -> assertThat(senders.failures).isNotEmpty());
                node.restart();
                senders.awaitMore(1000);
            }

            assertThat(senders.failures).allMatch(UnconfirmedException.class::isInstance);
            eventually(() ->
                    assertThat(listeners.handled.containsAll(senders.accepted)).isTrue());
            try (Wire wire = new Wire(node)) {
                Set<String> lost = new HashSet<>(senders.accepted);
                Wire.idsOf(wire.drain("stored")).forEach(lost::remove);
                assertThat(lost).isEmpty();
                List<Delivery> parked = wire.drain("fragile.dlq");
                assertThat(Wire.idsOf(parked))
                        .containsExactlyInAnyOrder("transient", "expiring", "cc", "foreign", "dead", "verbose");
                assertThat(parked)
                        .allSatisfy(each ->
                                assertThat(each.getProperties().getExpiration()).isNull());
                assertThat(Stream.of("copied", "fragile", "fragile.retry.100ms").map(wire::depth))
                        .containsOnly(0);
            }
        }
    }

    private static void sendFragileMessages(Wire wire) throws Exception {
        wire.send("", "fragile", Wire.withId("transient").deliveryMode(1), "");
        wire.send("", "fragile", Wire.withId("expiring").expiration("3000"), "");
        wire.send("", "fragile", Wire.withId("cc").headers(Map.of("CC", List.of("copied"))), "");
        wire.send("", "fragile", Wire.withId("verbose"), "");
        Map<String, Object> death = Map.of(
                "queue",
                "fragile",
                "reason",
                "expired",
                "count",
                1L,
                "exchange",
                "",
                "routing-keys",
                List.of("fragile"),
                "time",
                Date.from(Instant.now()));
        wire.send("", "fragile", Wire.withId("dead").headers(Map.of("x-death", List.of(death))), "");
        node.ctl(
                "eval",
                "rabbit_auth_backend_internal:add_user(<<\"other\">>, <<\"secret\">>, <<\"test\">>),"
                        + " rabbit_auth_backend_internal:set_permissions(<<\"other\">>, <<\"/\">>, <<\".*\">>, <<\".*\">>, <<\".*\">>, <<\"test\">>).");
        var factory = node.connectionFactory();
        factory.setUsername("other");
        factory.setPassword("secret");
        try (Wire other = new Wire(factory)) {
            other.send("", "fragile", Wire.withId("foreign").userId("other"), "");
        }
    }
}
