package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.FileNotFoundException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.time.Instant;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.messaging.handler.annotation.Header;

class RetryTest extends OnSharedBroker {

    record Order(String id, int quantity) {}

    static class Orders {
        final List<String> runs = seen();

        @ReliableListener(
                queue = "${q}",
                exchange = "${x}",
                routingKeys = "order.*",
                retryDelays = {"100ms", "300ms"},
                maxAttempts = 4,
                noRetryFor = FileNotFoundException.class)
        void on(
                Order order,
                @Header(name = AmqpHeaders.RECEIVED_EXCHANGE, required = false) String exchange,
                @Header(AmqpHeaders.RECEIVED_ROUTING_KEY) String key) {
            runs.add(order.id() + " " + exchange + " " + key);
            switch (order.id()) {
                case "bad" -> throw new IllegalStateException("out of stock");
                case "hopeless" -> throw new RuntimeException(new UncheckedIOException(new FileNotFoundException()));
                case "refused" -> throw new AmqpRejectAndDontRequeueException("no");
                case "error" -> throw new OutOfMemoryError("pretend");
                case "circular" -> {
                    RuntimeException first = new RuntimeException();
                    throw (RuntimeException) first.initCause(new RuntimeException(first));
                }
                default -> {}
            }
        }
    }

    final Orders orders = new Orders();

    @Test
    void anAlwaysFailingMessageRunsExactlyItsAttemptsIsParkedIntactAndHoldsUpNoOther() {
        App app = start(orders);
        String other = wire.queue(unique("other"));
        wire.bind(other, exchange, "#");
        String body = "{\"id\":\"bad\", \"quantity\":1}";

        wire.send(
                exchange,
                "order.placed",
                Wire.withId("m1").priority(3).contentType("application/json").headers(Map.of("tenant", "ä")),
                body);
        app.template().convertAndSend(exchange, "order.paid", new Order("good", 1));

        Delivery parked = wire.take(dlq);
        assertThat(Wire.text(parked)).isEqualTo(body);
        assertThat(parked.getProperties())
                .extracting("messageId", "priority", "contentType", "deliveryMode")
                .containsExactly("m1", 3, "application/json", 2);
        assertThat(Stream.of("attempts", "exchange", "routing-key", "queue", "reason", "exception", "error")
                        .map(name -> Wire.header(parked, "reliable-" + name)))
                .containsExactly(
                        "4",
                        exchange,
                        "order.placed",
                        queue,
                        "exhausted",
                        "java.lang.IllegalStateException",
                        "out of stock");
        assertThat(Wire.header(parked, "reliable-stack")).contains("RetryTest$Orders.on");
        assertThat(Instant.parse(Wire.header(parked, "reliable-failed-at"))).isBeforeOrEqualTo(Instant.now());
        assertThat(Wire.header(parked, "tenant")).isEqualTo("ä");
        String bad = "bad " + exchange + " order.placed";
        assertThat(copy(orders.runs)).containsExactlyInAnyOrder(bad, bad, bad, bad, "good " + exchange + " order.paid");
        assertThat(wire.depth(other)).isEqualTo(2);
        assertAllSettled(app);
    }

    @Test
    void aMessageWaitingForItsRetryHoldsUpNoOther() {
        App app = closing(
                app("reliable-amqp.listeners." + queue + ".retry-delays=1h").start(orders));

        app.template().convertAndSend(exchange, "order.placed", new Order("bad", 1));
        app.template().convertAndSend(exchange, "order.placed", new Order("good", 1));

        eventually(() -> assertThat(copy(orders.runs)).hasSize(2));
        eventually(() -> assertThat(wire.depth(queue + ".retry.1h")).isOne());
        assertAllSettled(app);
    }

    @Test
    void unreadableJsonParksAtOnceAlsoAfterARetryQueue() {
        start(orders);

        wire.send("", queue, Wire.withId("direct").contentType("application/json"), "{oops");
        wire.send("", queue + ".retry.100ms", Wire.withId("delayed").contentType("application/json"), "{oops");
        wire.send("", queue, Wire.withId("null").contentType("application/json"), "null");
        wire.send("", queue, Wire.withId("empty"), "");

        List<Delivery> parked = wire.take(dlq, 4);
        assertThat(Wire.idsOf(parked)).containsExactlyInAnyOrder("direct", "delayed", "null", "empty");
        assertThat(parked).allSatisfy(each -> {
            assertThat(Wire.header(each, "reliable-reason")).isEqualTo("unreadable");
            assertThat(Wire.header(each, "reliable-attempts")).isEqualTo("1");
        });
        assertThat(orders.runs).isEmpty();
    }

    @Test
    void exceptionsThatAreNotRetriedParkAtOnceWhereverTheyAreInTheChain() {
        App app = start(orders);

        app.template().convertAndSend(queue, new Order("hopeless", 1));
        app.template().convertAndSend(queue, new Order("refused", 1));

        assertThat(wire.take(dlq, 2))
                .allSatisfy(
                        each -> assertThat(Wire.header(each, "reliable-reason")).isEqualTo("not-retryable"));
        assertThat(orders.runs).hasSize(2);
    }

    @Test
    void anErrorOrACircularCauseIsOnlyThatMessagesFailure() {
        App app = start(orders);

        app.template().convertAndSend(queue, new Order("error", 1));
        app.template().convertAndSend(queue, new Order("circular", 1));

        assertThat(wire.take(dlq, 2))
                .extracting(each -> Wire.header(each, "reliable-exception") + Wire.header(each, "reliable-attempts"))
                .containsExactlyInAnyOrder("java.lang.OutOfMemoryError4", "java.lang.RuntimeException4");
        app.template().convertAndSend(queue, new Order("good", 1));
        eventually(() -> assertThat(copy(orders.runs)).hasSize(9));
    }

    @Test
    void aDeletedDeadLetterQueueLosesNothingAndRunsNoHandlerAgain() {
        App app = start(orders);
        wire.call(channel -> channel.queueDelete(dlq));

        wire.send("", queue, Wire.withId("m1"), "{\"id\":\"refused\", \"quantity\":1}");

        eventually(() -> assertThat(catchThrowable(() -> wire.depth(dlq))).isNull());
        assertThat(Wire.idsOf(wire.take(dlq, 1))).containsExactly("m1");
        assertAllSettled(app);
        assertThat(orders.runs).hasSize(1);
    }

    @Test
    void aCopyThatCannotBeConfirmedKeepsItsDeliveryAndRunsNoHandlerAgain() {
        wire.queue(dlq, "x-queue-type", "classic", "x-max-length", 1, "x-overflow", "reject-publish");
        wire.sendAll(dlq, List.of("occupant"));
        App app = closing(app("reliable-amqp.publisher.timeout=300ms").start(orders));

        wire.send("", queue, Wire.withId("m1"), "{\"id\":\"refused\", \"quantity\":1}");
        steadily(Duration.ofMillis(1500), () -> assertThat(orders.runs).hasSize(1));

        // With so short a timeout a copy can be stored and not confirmed in time. It is then sent again.
        Set<String> parked = new LinkedHashSet<>();
        eventually(() -> {
            int held = app.bean(Listeners.class).get(queue).status().held();
            parked.addAll(Wire.idsOf(wire.drain(dlq)));
            assertThat(held).isZero();
            assertThat(parked).containsExactly("occupant", "m1");
        });
        assertAllSettled(app);
        assertThat(orders.runs).hasSize(1);
    }

    static class Scribbling {
        @ReliableListener(queue = "${q}")
        void on(byte[] body) {
            body[0]++;
            throw new IllegalStateException();
        }
    }

    @Test
    void aHandlerThatWritesIntoItsBodyChangesNoCopy() {
        start(Scribbling.class);

        wire.sendAll(queue, List.of("abc"));

        assertThat(Wire.text(wire.take(dlq))).isEqualTo("abc");
    }

    @Test
    void theLogShowsNoPayloadAndNoIdBreaksALine() {
        var appender = new ch.qos.logback.core.read.ListAppender<ch.qos.logback.classic.spi.ILoggingEvent>();
        appender.list = seen();
        appender.start();
        var logger = (ch.qos.logback.classic.Logger) LoggerFactory.getLogger("io.reliableamqp.listen");
        logger.addAppender(appender);
        start(orders);

        wire.send("", queue, Wire.withId("first\nsecond"), "{\"id\":\"a\", \"quantity\":\"secret\"}");

        assertThat(Wire.header(wire.take(dlq), "reliable-error")).contains("secret");
        logger.detachAppender(appender);
        assertThat(copy(appender.list))
                .filteredOn(event -> event.getFormattedMessage().contains("'" + queue + "'"))
                .singleElement()
                .satisfies(event -> {
                    assertThat(event.getFormattedMessage())
                            .contains("first?second")
                            .doesNotContain("secret");
                    assertThat(event.getThrowableProxy()).isNull();
                });
    }

    @Test
    void anotherQueuesHeadersAreNotHonoured() {
        start(orders);

        wire.send(
                exchange,
                "order.placed",
                Wire.withId("m1")
                        .headers(Map.of(
                                "reliable-queue", "elsewhere", "reliable-attempts", 99, "reliable-routing-key", "old")),
                "{\"id\":\"bad\", \"quantity\":1}");

        assertThat(Wire.header(wire.take(dlq), "reliable-routing-key")).isEqualTo("order.placed");
        assertThat(orders.runs).hasSize(4);
    }

    @Test
    void aRetryOnAClassicQueueIsNoRedelivery() {
        App app = closing(app("reliable-amqp.topology.queue-type=classic").start(orders));

        app.template().convertAndSend(queue, new Order("bad", 1));

        assertThat(Wire.header(wire.take(dlq), "reliable-reason")).isEqualTo("exhausted");
        assertThat(orders.runs).hasSize(4);
    }
}
