package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.annotation.RabbitListenerConfigurer;
import org.springframework.amqp.rabbit.config.ContainerCustomizer;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.adapter.MessageListenerAdapter;
import org.springframework.amqp.rabbit.listener.adapter.ReplyingMessageListener;
import org.springframework.amqp.rabbit.retry.MessageRecoverer;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecoverer;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.Lifecycle;
import org.springframework.context.annotation.Bean;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.core.env.Environment;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.messaging.handler.annotation.support.DefaultMessageHandlerMethodFactory;
import org.springframework.transaction.support.TransactionTemplate;

/** {@code @RabbitListener} methods that were there before the starter. */
class PlainListenersTest extends Fixture {
    record Order(String orderId, LocalDate due) {}

    static class Reader {
        final BlockingQueue<Object> read = new LinkedBlockingQueue<>();

        @RabbitListener(queues = "${q}")
        void order(Order order) {
            read.add(order);
        }

        Object next() throws InterruptedException {
            return read.poll(Conditions.PATIENCE.toSeconds(), SECONDS);
        }
    }

    static class OwnJson {
        @Bean
        ContainerCustomizer<SimpleMessageListenerContainer> customizer() {
            return container -> container.setListenerId("customized");
        }

        @Bean
        RabbitListenerConfigurer configurer() {
            DefaultMessageHandlerMethodFactory factory = new DefaultMessageHandlerMethodFactory();
            Boot.readSnakeCase(factory, "dd.MM.yyyy");
            factory.afterPropertiesSet();
            return registrar -> registrar.setMessageHandlerMethodFactory(factory);
        }
    }

    private void sendJson(String to, String json) {
        wire.send("", to, Wire.withId("m").contentType("application/json"), json);
    }

    @Test
    void aListenerWithItsOwnConversionReadsWhatItReadBeforeAndRefusesWhatItRefused() throws Exception {
        classic(queue, Map.of());
        Reader reader = new Reader();
        App app = start(reader, OwnJson.class);
        assertThat(app.bean(RabbitListenerEndpointRegistry.class).getListenerContainers())
                .extracting("listenerId")
                .containsExactly("customized");

        sendJson(queue, "{\"order_id\":\"a\"}");
        assertThat(reader.next()).isEqualTo(new Order("a", null));
        sendJson(queue, "{\"order_id\":\"refused\",\"due\":\"2030-12-24\"}");
        sendJson(queue, "{\"order_id\":\"b\",\"due\":\"24.12.2030\"}");
        assertThat(reader.next()).isEqualTo(new Order("b", LocalDate.of(2030, 12, 24)));
    }

    record Raw(String text) {
        public static Raw of(byte[] body) {
            return new Raw(new String(body, UTF_8));
        }
    }

    static class Shapes extends Reader {
        @RabbitListener(queues = "${q}.raw")
        void raw(Raw raw) {
            read.add(raw);
        }

        @RabbitListener(queues = "${q}.list")
        void list(List<Order> orders) {
            read.add(orders);
        }

        @RabbitListener(queues = "${q}.number")
        void number(long number) {
            read.add(number);
        }

        @RabbitListener(queues = "${q}.message")
        void message(org.springframework.messaging.Message<Order> message) {
            read.add(message.getPayload());
        }

        @RabbitListener(queues = "${q}.optional")
        void optional(Optional<Order> order) {
            read.add(order.orElseThrow());
        }
    }

    @Test
    void jsonIsReadOnlyWhereSpringHasNoConversionOfItsOwn() throws Exception {
        Stream.of("", ".raw", ".list", ".number", ".message", ".optional")
                .forEach(name -> classic(queue + name, Map.of()));
        Shapes reader = new Shapes();
        start(reader);
        String json = "{\"orderId\":\"a\"}";
        Order order = new Order("a", null);

        sendJson(queue + ".raw", json);
        assertThat(reader.next()).isEqualTo(new Raw(json));
        for (String name : List.of("", ".message", ".optional")) {
            sendJson(queue + name, json);
            assertThat(reader.next()).as(name).isEqualTo(order);
        }
        sendJson(queue + ".list", "[" + json + "]");
        assertThat(reader.next()).isEqualTo(List.of(order));
        sendJson(queue + ".number", "42");
        assertThat(reader.next()).isEqualTo(42L);
    }

    static class Batches extends Reader {
        @Bean
        static SimpleRabbitListenerContainerFactory batches(ConnectionFactory connections) {
            SimpleRabbitListenerContainerFactory factory = new SimpleRabbitListenerContainerFactory();
            factory.setConnectionFactory(connections);
            factory.setConsumerBatchEnabled(true);
            factory.setBatchListener(true);
            factory.setBatchSize(2);
            factory.setReceiveTimeout(200L);
            return factory;
        }

        @RabbitListener(queues = "${q}.batch", containerFactory = "batches")
        void batch(List<Order> orders) {
            read.addAll(orders);
        }
    }

    @Test
    @ResourceLock("reliable-amqp.unroutable")
    void jsonThatWouldBeMisreadIsKeptAndReachesNoListenerAndNoCaller() throws Exception {
        List<String> queues = List.of(queue, queue + ".batch", queue + ".polled");
        String misnamed = "{\"order_id\":\"secret\"}";
        for (String name : queues) {
            sendJson(classic(name, Map.of()), misnamed);
            sendJson(name, "{\"orderId\":\"good\"}");
        }
        App app = start(Batches.class);
        Reader reader = app.bean(Batches.class);
        var order = new ParameterizedTypeReference<Order>() {};

        assertThatThrownBy(() -> app.template().receiveAndConvert(queue + ".polled", order))
                .isInstanceOf(MessageConversionException.class);
        Order good = new Order("good", null);
        assertThat(app.template().receiveAndConvert(queue + ".polled", order)).isEqualTo(good);
        assertThat(Arrays.asList(reader.next(), reader.next())).containsExactly(good, good);

        List<Delivery> kept = takeKept(3);
        assertThat(kept).map(Wire::text).containsOnly(misnamed);
        assertThat(kept).map(each -> Wire.header(each, "reliable-routing-key")).hasSameElementsAs(queues);
        assertThat(log.with("ERROR", queue, "cannot be read as")).hasSize(3).noneMatch(line -> line.contains("secret"));
    }

    @Test
    @ResourceLock("reliable-amqp.unroutable")
    void jsonThatCannotBeReadAtAllIsKeptToo() throws Exception {
        List<String> bodies = List.of("{\"orderId\":\"a\",\"due\":\"2027-02-31\"}", "{\"orderId\":");
        classic(queue, Map.of());
        for (String body : bodies) {
            sendJson(queue, body);
        }

        start(Reader.class);

        assertThat(takeKept(2)).map(Wire::text).containsExactlyElementsOf(bodies);
    }

    @Test
    @ResourceLock("reliable-amqp.unroutable")
    void misreadJsonIsKeptAfterAnEarlierRejectionAndTakesNoOtherItemOfASendersBatchWithIt() throws Exception {
        String misnamed = "{\"order_id\":\"a\"}";
        var death = Map.of("reason", "rejected", "queue", classic(queue, Map.of()), "count", 1L);
        MessageProperties json = new MessageProperties();
        json.setContentType("application/json");
        App app = start(Reader.class);
        ByteBuffer items = ByteBuffer.allocate(100);
        for (String item : List.of(misnamed, "{\"orderId\":\"good\"}")) {
            items.putInt(item.length()).put(item.getBytes(UTF_8));
        }
        json.setHeader("springBatchFormat", "lengthHeader4");
        Message batch = new Message(Arrays.copyOf(items.array(), items.position()), json);

        wire.send(
                "",
                queue,
                Wire.withId("m").contentType("application/json").headers(Map.of("x-death", List.of(death))),
                misnamed);
        app.template().send(queue, batch);

        assertThat(app.bean(Reader.class).next()).isEqualTo(new Order("good", null));
        assertThat(takeKept(2)).map(Wire::text).containsOnly(misnamed);
    }

    static class Forwarder {
        final List<Long> runs = new CopyOnWriteArrayList<>();

        @Autowired
        RabbitTemplate template;

        @Autowired
        ReliablePublisher publisher;

        @Value("${x}")
        String exchange;

        @RabbitListener(queues = "${q}")
        @SuppressWarnings("FutureReturnValueIgnored")
        void on(String by, Channel channel) throws IOException {
            runs.add(System.nanoTime());
            if (by.equals("template")) {
                template.convertAndSend(exchange, "key", by);
            } else if (by.equals("channel")) {
                channel.basicPublish(exchange, "key", null, by.getBytes(UTF_8));
            } else {
                publisher.publish(exchange, "key", by);
            }
        }
    }

    @ParameterizedTest
    @CsvSource({"simple, template", "direct, publisher", "simple, channel"})
    void aListenerWhoseSendFailsKeepsItsMessageAndDoesNotSpin(String container, String by) {
        wire.sendAll(classic(queue, Map.of()), List.of(by));
        Forwarder listener = new Forwarder();
        App app = closing(app("spring.rabbitmq.listener.type=" + container).start(listener));

        eventually(() -> assertThat(listener.runs).hasSizeGreaterThan(1));
        assertThat(Duration.ofNanos(listener.runs.get(1) - listener.runs.get(0)))
                .isGreaterThan(Duration.ofMillis(900));
        assertThat(log.with("WARN", queue, exchange, "SendOptions.allowUnroutable()"))
                .isNotEmpty();

        String out = classic(queue + ".out", Map.of());
        wire.bind(out, exchange, "key");
        assertThat(Wire.text(wire.take(out))).isEqualTo(by);
        assertAllSettled(app);
    }

    /** One queue for each way in which a listener can send. */
    static class Senders extends Forwarder {
        private void run() {
            runs.add(System.nanoTime());
        }

        @RabbitListener(queues = "${q}.returned")
        CompletableFuture<Void> returned(String text) {
            run();
            return publisher.publish(exchange, "key", text);
        }

        @RabbitListener(queues = "${q}.elsewhere")
        CompletableFuture<Void> elsewhere(String text) {
            run();
            return CompletableFuture.runAsync(() -> template.convertAndSend(exchange, "key", text));
        }

        @RabbitListener(queues = "${q}.thrown")
        CompletableFuture<Void> thrown(String text) {
            run();
            template.convertAndSend(exchange, "key", text);
            return CompletableFuture.completedFuture(null);
        }

        @RabbitListener(queues = "${q}.dropped")
        CompletableFuture<Void> dropped(String text) {
            var unused = returned(text);
            return CompletableFuture.completedFuture(null);
        }

        @RabbitListener(queues = "${q}.reply")
        @SendTo("${x}/key")
        String reply(String text, Channel channel) {
            run();
            return text;
        }

        @RabbitListener(queues = "${q}.later")
        @SendTo("${x}/key")
        CompletableFuture<String> later(String text) {
            run();
            return CompletableFuture.supplyAsync(() -> text);
        }

        @RabbitListener(queues = "${q}.nacked", ackMode = "MANUAL")
        void nacked(String text, Channel channel, @Header(AmqpHeaders.DELIVERY_TAG) long tag) throws IOException {
            try {
                unsettled(text, channel, tag);
            } catch (RuntimeException e) {
                channel.basicNack(tag, false, true);
            }
        }

        @RabbitListener(queues = "${q}.unsettled", ackMode = "MANUAL")
        void unsettled(String text, Channel channel, @Header(AmqpHeaders.DELIVERY_TAG) long tag) throws IOException {
            run();
            template.convertAndSend(exchange, "key", text);
            channel.basicAck(tag, false);
        }

        @RabbitListener(queues = "${q}.callback", ackMode = "MANUAL")
        void callback(String text, Channel channel, @Header(AmqpHeaders.DELIVERY_TAG) long tag) {
            var unused = returned(text).whenCompleteAsync((sent, failure) -> {
                try {
                    if (failure == null) {
                        channel.basicAck(tag, false);
                    } else {
                        channel.basicReject(tag, true);
                    }
                } catch (IOException e) {
                    throw new UncheckedIOException(e);
                }
            });
        }

        @RabbitListener(queues = "${q}.acked", ackMode = "MANUAL")
        void acked(String text, Channel channel, @Header(AmqpHeaders.DELIVERY_TAG) long tag) throws IOException {
            var unused = returned(text);
            channel.basicAck(tag, false);
        }
    }

    private static final List<String> WAYS = List.of(
            "returned", "elsewhere", "thrown", "dropped", "reply", "later", "nacked", "unsettled", "acked", "callback");

    @Test
    @Tag("slow")
    void howeverAListenerSendsAndSettlesAFailedSendKeepsItsMessageAndDoesNotSpin() {
        classic(queue, Map.of());
        WAYS.forEach(way -> classic(queue + "." + way, Map.of()));
        String out = classic(queue + ".out", Map.of());
        wire.bind(out, exchange, "another");
        Senders listener = new Senders();
        App app = start(listener);

        for (String way : WAYS) {
            listener.runs.clear();
            wire.sendAll(queue + "." + way, List.of(way));
            eventually(() -> assertThat(listener.runs).as(way).hasSizeGreaterThan(1));
            assertThat(Duration.ofNanos(listener.runs.get(1) - listener.runs.get(0)))
                    .as(way)
                    .isGreaterThan(Duration.ofMillis(900));
            assertThat(log.with("WARN", queue + "." + way, "SendOptions.allowUnroutable()"))
                    .isNotEmpty();

            wire.bind(out, exchange, "key");
            assertThat(Wire.text(wire.take(out))).isEqualTo(way);
            wire.call(channel -> channel.queueUnbind(out, exchange, "key"));
        }
        app.close();
        WAYS.forEach(way -> assertThat(wire.depth(queue + "." + way)).as(way).isZero());
    }

    @ParameterizedTest
    @ValueSource(ints = {2, 20})
    @Tag("slow")
    void aMessageIsKeptBeforeItsFailingSendRunsItIntoTheBrokersDeliveryLimit(int limit) throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        own.sendAll(own.queue(queue, "x-delivery-limit", limit), List.of("template"));
        for (int i = 0; i < limit - 1; i++) {
            eventually(() -> assertThat(own.<Object>call(channel -> channel.basicGet(queue, false)))
                    .isNotNull());
        }

        App app = closing(App.on(node).with("q=" + queue, "x=" + exchange).start(new Forwarder()));

        eventually(() -> assertThat(log.with("WARN", queue, "requeued in 2 s")).isNotEmpty());
        eventually(() ->
                assertThat(log.with("ERROR", queue, "reliable-amqp.unroutable")).isNotEmpty());
        app.close();
        assertThat(own.drain("reliable-amqp.unroutable")).singleElement().satisfies(kept -> {
            assertThat(kept.getProperties().getMessageId()).isEqualTo("template");
            assertThat(kept.getProperties().getDeliveryMode()).isEqualTo(2);
            assertThat(Wire.header(kept, "reliable-routing-key")).isEqualTo(queue);
        });
    }

    @Test
    @Tag("slow")
    void aListenerWhoseSendsKeepFailingIsDownUntilThatEnds() {
        wire.sendAll(classic(queue, Map.of()), List.of("template"));
        App app = start(new Forwarder());

        eventually(
                () -> assertThat(Boot.health(app).getDetails().get("problems").toString())
                        .contains(queue, exchange));
        assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("DOWN");

        assertThat(afterPause(1)).containsExactly("template");
        eventually(() -> assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"default-requeue-rejected=false", "retry.enabled=true"})
    @Tag("slow")
    void aMessageThatSpringWouldRejectForAFailedSendIsKeptAlsoInAnAlarm(String setting) throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        own.sendAll(own.queue(queue), List.of("template"));
        App app = closing(App.on(node)
                .with("q=" + queue, "x=" + exchange, "reliable-amqp.publisher.timeout=1s")
                .with("spring.rabbitmq.listener.simple.auto-startup=false")
                .with("spring.rabbitmq.listener.simple.retry.initial-interval=10ms")
                .with("spring.rabbitmq.listener.simple." + setting)
                .start(new Forwarder()));

        try (var alarm = node.memoryAlarm()) {
            app.bean(RabbitListenerEndpointRegistry.class)
                    .getListenerContainers()
                    .forEach(Lifecycle::start);
            Conditions.work(5000);
        }

        eventually(() -> assertThat(log.with("ERROR", queue, "Spring drops", "reliable-amqp.unroutable"))
                .isNotEmpty());
        assertThat(own.take("reliable-amqp.unroutable")).satisfies(kept -> {
            assertThat(kept.getProperties().getMessageId()).isEqualTo("template");
            assertThat(Wire.header(kept, "reliable-routing-key")).isEqualTo(queue);
        });
    }

    static class Failing {
        @Bean
        static MessageRecoverer recoverer(RabbitTemplate template, @Value("${x}") String exchange) {
            return new RepublishMessageRecoverer(template, exchange, "key");
        }

        @RabbitListener(queues = "${q}")
        void on(String text) {
            throw new IllegalStateException(text);
        }
    }

    @Test
    void aRecovererWhoseSendFailsLeavesTheMessageInItsQueue() {
        wire.sendAll(classic(queue, Map.of()), List.of("input"));
        closing(app(
                        "spring.rabbitmq.listener.simple.retry.enabled=true",
                        "spring.rabbitmq.listener.simple.retry.initial-interval=10ms")
                .start(Failing.class));

        assertThat(afterPause(1)).containsExactly("input");
    }

    /** Binds a queue once the listener has paused, and gives what then arrives. */
    private List<String> afterPause(int count) {
        eventually(() -> assertThat(log.with("WARN", queue, "is requeued in")).isNotEmpty());
        String out = classic(queue + ".out", Map.of());
        wire.bind(out, exchange, "key");
        return wire.take(out, count).stream().map(Wire::text).toList();
    }

    @Test
    void aTransactedListenerWhoseExchangeIsMissingOrDeletedPauses() {
        wire.sendAll(classic(queue, Map.of()), List.of("template"));
        start(
                new Forwarder(),
                TransactionalChannelTest.TransactedContainers.class,
                TransactionalChannelTest.Transacted.class);
        assertThat(afterPause(1)).containsExactly("template");

        int pauses = log.with("WARN", queue, "is requeued in").size();
        wire.call(channel -> channel.exchangeDelete(exchange));
        wire.sendAll(queue, List.of("template"));
        eventually(() -> assertThat(log.with("WARN", queue, "is requeued in")).hasSizeGreaterThan(pauses));
    }

    @Test
    void aTransactedListenerWhoseSendTheBrokerForbidsPauses() {
        wire.call(channel -> channel.exchangeDeclare(exchange, "topic", true, false, true, Map.of()));
        wire.sendAll(classic(queue, Map.of()), List.of("template"));
        Forwarder listener = new Forwarder();
        start(listener, TransactionalChannelTest.TransactedContainers.class, TransactionalChannelTest.Transacted.class);

        eventually(() -> assertThat(listener.runs.size() > 10
                        || !log.with("WARN", queue, "is requeued in", "internal")
                                .isEmpty())
                .isTrue());
        assertThat(listener.runs).hasSizeLessThan(10);

        wire.call(channel -> channel.exchangeDelete(exchange));
        assertThat(afterPause(1)).containsExactly("template");
    }

    static class Adapted {
        @Bean
        SimpleMessageListenerContainer container(
                ConnectionFactory factory, @Value("${q}") String queue, @Value("${x}") String exchange) {
            MessageListenerAdapter adapter =
                    new MessageListenerAdapter((ReplyingMessageListener<Object, Object>) body -> "reply");
            adapter.setResponseAddress(exchange + "/key");
            SimpleMessageListenerContainer container = new SimpleMessageListenerContainer(factory);
            container.setQueueNames(queue);
            container.setMessageListener(adapter);
            return container;
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void anAdaptersReplyIsConfirmedAlsoOnARoutingFactory(boolean routing) {
        wire.bind(classic(queue, Map.of()), exchange, "another");
        wire.sendAll(queue, List.of("request"));
        start(routing ? new Object[] {Adapted.class, MovingFactoriesTest.Routing.class} : new Object[] {Adapted.class});

        assertThat(afterPause(1)).containsExactly("reply");
    }

    record ManualBatch(RabbitTemplate template, Environment settings) {
        @RabbitListener(queues = "${q}", ackMode = "MANUAL")
        void on(List<Message> batch, Channel channel) throws IOException {
            for (Message each : batch) {
                String id = each.getMessageProperties().getMessageId();
                if (!id.equals("first")) {
                    template.convertAndSend(settings.getProperty("x"), "key", id);
                }
                channel.basicAck(each.getMessageProperties().getDeliveryTag(), false);
            }
        }
    }

    @Test
    void whatABatchHasNotAcknowledgedWhenItsSendFailsIsRequeued() {
        wire.sendAll(classic(queue, Map.of()), List.of("first", "second", "third"));
        App app = closing(app(
                        "spring.rabbitmq.listener.simple.consumer-batch-enabled=true",
                        "spring.rabbitmq.listener.simple.batch-size=3")
                .start(ManualBatch.class));

        assertThat(afterPause(2)).containsExactlyInAnyOrder("second", "third");
        assertAllSettled(app);
    }

    static class Later {
        final CompletableFuture<String> result = new CompletableFuture<>();

        @RabbitListener(queues = "${q}")
        @SendTo("${q}.out")
        CompletableFuture<String> on(String text) {
            return result;
        }
    }

    @Test
    void aReplyDoesNotJoinTheTransactionThatCompletesItsFuture() {
        wire.sendAll(classic(queue, Map.of()), List.of("request"));
        String out = classic(queue + ".out", Map.of());
        Later listener = new Later();
        App app = start(listener, TransactionalChannelTest.databaseManager());
        eventually(() -> assertThat(listener.result.getNumberOfDependents()).isPositive());

        new TransactionTemplate(app.bean(JdbcTransactionManager.class)).executeWithoutResult(status -> {
            listener.result.complete("reply");
            status.setRollbackOnly();
        });

        assertThat(Wire.text(wire.take(out))).isEqualTo("reply");
    }

    record Discarding(ReliablePublisher publisher, Environment settings) {
        @RabbitListener(queues = "${q}")
        void on(String text, @Header(AmqpHeaders.REDELIVERED) boolean again) {
            Executor pool = again ? Runnable::run : task -> {};
            var unused = publisher
                    .publish("", settings.getProperty("q") + ".out", again ? "again" : text)
                    .thenRunAsync(() -> {}, pool);
        }
    }

    @Test
    @Tag("slow")
    void aCallbackThatItsPoolDiscardsDoesNotHangTheListener() {
        wire.sendAll(classic(queue, Map.of()), List.of("first"));
        String out = classic(queue + ".out", Map.of());
        closing(app("reliable-amqp.publisher.timeout=1s").start(Discarding.class));

        assertThat(wire.take(out, 2)).extracting(Wire::text).containsExactly("first", "again");
    }
}
