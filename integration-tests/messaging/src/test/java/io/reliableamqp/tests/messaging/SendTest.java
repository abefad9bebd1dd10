package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.RefusedException;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.Declarable;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.ExchangeBuilder;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.MessageDeliveryMode;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;

class SendTest extends OnSharedBroker {

    record Order(String id) {}

    @Test
    void aSendIsPersistentAndGetsAnIdWithoutTouchingTheCallersMessage() {
        wire.queue(queue);
        App app = start();
        Message message = MessageBuilder.withBody(new byte[] {1})
                .setDeliveryMode(MessageDeliveryMode.NON_PERSISTENT)
                .build();

        app.template().send(queue, message);
        app.publisher().publish("", queue, message).join();
        app.template().convertAndSend(queue, (Object) "text", each -> {
            each.getMessageProperties().setMessageId("mine");
            return each;
        });

        List<Delivery> stored = wire.take(queue, 3);
        assertThat(stored)
                .allSatisfy(each ->
                        assertThat(each.getProperties().getDeliveryMode()).isEqualTo(2));
        assertThat(Wire.idsOf(stored))
                .doesNotContainNull()
                .doesNotHaveDuplicates()
                .endsWith("mine");
        assertThat(message.getMessageProperties().getMessageId()).isNull();
    }

    @Test
    void oneThreadsMessagesArriveInOrderThoughItReusesItsBuffer() {
        wire.queue(queue);
        ReliablePublisher publisher = start().publisher();
        ByteBuffer buffer = ByteBuffer.allocate(4);

        // More than may be unconfirmed, so the caller also has to wait for room.
        List<CompletableFuture<Void>> sent = IntStream.range(0, 10_000)
                .mapToObj(i -> publisher.publish("", queue, buffer.putInt(0, i).array()))
                .toList();
        sent.forEach(CompletableFuture::join);

        assertThat(wire.take(queue, 10_000).stream()
                        .map(each -> ByteBuffer.wrap(each.getBody()).getInt())
                        .toList())
                .isEqualTo(IntStream.range(0, 10_000).boxed().toList());
    }

    @Test
    void returnsStayWithTheirOwnSendThoughAllIdsAndBodiesAreEqual() {
        wire.queue(queue);
        wire.call(channel -> {
            channel.exchangeDeclare(exchange, "headers", true);
            return channel.queueBind(queue, exchange, "", Map.of("wanted", true));
        });
        ReliablePublisher publisher = start().publisher();

        List<CompletableFuture<Void>> sent = IntStream.range(0, 300)
                .mapToObj(i -> publisher.publish(
                        exchange,
                        "",
                        MessageBuilder.withBody(new byte[1])
                                .setMessageId("same")
                                .setHeader("wanted", i % 3 != 2)
                                .setHeader("list", List.of("a", 1))
                                .build()))
                .toList();

        for (int i = 0; i < 300; i++) {
            assertThat(catchThrowable(sent.get(i)::join) != null)
                    .as("send %d failed", i)
                    .isEqualTo(i % 3 == 2);
        }
        assertThat(wire.take(queue, 200)).hasSize(200);
    }

    @Test
    void anExchangeThatMayHaveNoSubscriberOrBeGoneFailsNoSend() {
        wire.bind(wire.queue(queue), "events." + exchange, "wanted");
        RabbitTemplate template = closing(
                        app("reliable-amqp.publisher.allow-unroutable=events.*").start())
                .template();
        List<String> returned = seen();
        template.setReturnsCallback(each -> returned.add(each.getRoutingKey()));

        template.convertAndSend("events." + exchange, "unwanted", "a");
        template.convertAndSend("events.gone", "wanted", "b");
        template.convertAndSend("events." + exchange, "wanted", "c");

        assertThat(Wire.text(wire.take(queue))).isEqualTo("c");
        assertThat(returned).containsExactly("unwanted");
        assertThatThrownBy(() -> template.convertAndSend("amq.topic", "unwanted", "d"))
                .isInstanceOf(UnroutableException.class);
    }

    @Test
    void aDelayedMessageIsNotFailedForComingBackButNeedsItsExchange() {
        // The test broker has no plugin. A topic exchange with no binding returns every message just as its does.
        RabbitTemplate template = start(new Declarables(Stream.of("amq.topic", exchange)
                        .map(name -> ExchangeBuilder.topicExchange(name)
                                .delayed()
                                .suppressDeclaration()
                                .<Exchange>build())
                        .toArray(Declarable[]::new)))
                .template();
        MessagePostProcessor delayed = message -> {
            message.getMessageProperties().setDelayLong(1000L);
            return message;
        };

        assertThat(catchThrowable(() -> template.convertAndSend("amq.topic", "later", "a", delayed)))
                .isNull();
        assertThatThrownBy(() -> template.convertAndSend(exchange, "later", "a", delayed))
                .isInstanceOf(RefusedException.class);
    }

    @ParameterizedTest
    @ValueSource(strings = {"none", "simple", "correlated"})
    void callbacksFireOncePerSendWithTheFinalOutcome(String confirmType) {
        wire.queue(queue);
        RabbitTemplate template = closing(app("spring.rabbitmq.publisher-confirm-type=" + confirmType)
                        .start())
                .template();
        List<String> events = seen();
        template.setConfirmCallback((data, ack, cause) -> events.add(data.getId() + " " + ack));
        template.setReturnsCallback(returned -> events.add("returned " + returned.getRoutingKey()));
        CorrelationData stored = new CorrelationData("stored");
        CorrelationData unroutable = new CorrelationData("unroutable");
        CorrelationData refused = new CorrelationData("refused");

        template.convertAndSend("", queue, "a", stored);
        assertThatThrownBy(() -> template.convertAndSend("", "nowhere", "b", unroutable))
                .isInstanceOf(UnroutableException.class);
        assertThatThrownBy(() -> template.convertAndSend(exchange, "key", "c", refused))
                .isInstanceOf(RefusedException.class);

        assertThat(events).containsExactly("stored true", "returned nowhere", "unroutable true", "refused false");
        assertThat(Boot.isAck(stored.getFuture().join())).isTrue();
        assertThat(unroutable.getReturned().getReplyText()).isEqualTo("NO_ROUTE");
        assertThat(Boot.reason(refused.getFuture().join())).contains("no exchange");
    }

    @Test
    void aFuturesCallbackMaySendAndWait() {
        wire.queue(queue);
        App app = start();

        List<CompletableFuture<Void>> sent = IntStream.range(0, 50)
                .mapToObj(i -> app.publisher().publish("", queue, "first").thenRun(() -> {
                    app.template().convertAndSend(queue, "second");
                    app.publisher().publish("", queue, "third").join();
                }))
                .toList();

        sent.forEach(CompletableFuture::join);
        assertThat(wire.take(queue, 150))
                .filteredOn(each -> Wire.text(each).equals("third"))
                .hasSize(50);
    }

    @Test
    void aNackedMessageIsSentAgainWithItsIdUntilThereIsRoom() {
        wire.queue(queue, "x-queue-type", "classic", "x-max-length", 1, "x-overflow", "reject-publish");
        String witness = wire.queue(unique("witness"));
        wire.bind(queue, exchange, "#");
        wire.bind(witness, exchange, "#");
        wire.sendAll(queue, List.of("occupant"));

        CompletableFuture<Void> sent = closing(
                        app("reliable-amqp.publisher.timeout=60s").start())
                .publisher()
                .publish(exchange, "key", new Order("1"));
        List<String> attempts = Wire.idsOf(wire.take(witness, 2));
        assertThat(sent).isNotDone();

        assertThat(Wire.idsOf(wire.take(queue, 2)))
                .containsExactly("occupant", attempts.get(0))
                .endsWith(attempts.get(1));
        sent.join();
    }

    /** It has sent one message to the queue, and waits long for a confirm. */
    private App connectedThrough(TcpProxy proxy) {
        wire.queue(queue);
        App app = closing(app("reliable-amqp.publisher.timeout=60s")
                .with(proxy.properties())
                .start());
        app.template().convertAndSend(queue, "warm");
        return app;
    }

    @Test
    void aSendCutOffBeforeItsConfirmIsSentAgainWithItsId() {
        TcpProxy proxy = closing(node.proxy());
        App app = connectedThrough(proxy);
        wire.take(queue);

        CompletableFuture<Void> sent;
        String id;
        try (Fault fault = proxy.dropReplies()) {
            sent = app.publisher().publish("", queue, "a");
            id = wire.take(queue).getProperties().getMessageId();
            proxy.cut();
        }

        sent.join();
        assertThat(wire.take(queue).getProperties().getMessageId()).isEqualTo(id);
    }

    @Test
    void pastTheBoundOfUnconfirmedBytesCallersWait() throws Exception {
        TcpProxy proxy = closing(node.proxy());
        App app = connectedThrough(proxy);
        List<CompletableFuture<Void>> sent = seen();
        Thread sender = new Thread(() ->
                IntStream.range(0, 40).forEach(i -> sent.add(app.publisher().publish("", queue, new byte[1 << 20]))));

        try (Fault fault = proxy.stall()) {
            sender.start();
            // One destination gets three quarters of the 32 MiB.
            steadily(Duration.ofMillis(300), () -> assertThat(copy(sent)).hasSize(24));
        }

        sender.join();
        sent.forEach(CompletableFuture::join);
        assertThat(wire.take(queue, 41)).hasSize(41);
    }

    @Test
    void closingTheApplicationWaitsForUnconfirmedSends() {
        wire.queue(queue);
        App app = start();
        List<CompletableFuture<Void>> sent = Wire.ids(3000).stream()
                .map(id -> app.publisher().publish("", queue, id))
                .toList();

        app.close();

        sent.forEach(CompletableFuture::join);
        assertThat(wire.take(queue, 3000)).hasSize(3000);
    }
}
