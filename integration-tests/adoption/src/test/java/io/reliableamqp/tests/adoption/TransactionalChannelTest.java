package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Wire.unique;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Collections.nCopies;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.PublishException;
import io.reliableamqp.RefusedException;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.SendOptions;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.ReceiveAndReplyCallback;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.config.ContainerCustomizer;
import org.springframework.amqp.rabbit.connection.Connection;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionListener;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.transaction.RabbitTransactionManager;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;

@ResourceLock("reliable-amqp.unroutable")
class TransactionalChannelTest extends Fixture {

    private static final String KEPT = "reliable-amqp.unroutable";
    private static final String CONFIRMS = "spring.rabbitmq.publisher-confirm-type=correlated";

    static class Transacted {
        @Bean
        RabbitTemplate transacted(ConnectionFactory factory) {
            RabbitTemplate template = new RabbitTemplate(factory);
            template.setChannelTransacted(true);
            return template;
        }
    }

    private String full(String name) {
        return classic(name, Map.of("x-max-length", 0, "x-overflow", "reject-publish"));
    }

    /** Only a transactional channel gets this answer; a confirm channel gets a nack. */
    private static final String FAILED_COMMIT = "partial tx completion";

    private void assertTransactional(RabbitTemplate template) {
        wire.queue(queue);
        String full = full(unique("full"));

        IntStream.range(0, 40).parallel().forEach(i -> template.convertAndSend(queue, "" + i));

        assertThatThrownBy(() -> template.convertAndSend(unique("nowhere"), "x"))
                .isInstanceOf(UnroutableException.class);
        assertThatThrownBy(() -> template.convertAndSend(exchange, "key", "x"))
                .isInstanceOf(RefusedException.class)
                .hasMessageContaining(exchange);
        assertThatThrownBy(() -> template.convertAndSend(full, "x"))
                .isInstanceOf(RefusedException.class)
                .hasMessageContaining(FAILED_COMMIT);
        template.convertAndSend(queue, "40");
        assertThat(bodies(queue)).containsExactlyInAnyOrderElementsOf(Wire.ids(41));
    }

    @Test
    void transactionModeCommitsEachSendAndReportsReturnsAndFailedCommits() {
        App app = closing(
                app("reliable-amqp.publisher.mode=transaction", CONFIRMS).start());

        assertTransactional(app.template());
        assertThatThrownBy(app.publisher().publish("", full(unique("full")), "x")::join)
                .hasMessageContaining(FAILED_COMMIT);
    }

    @Test
    void aTransactedTemplateCommitsEachSendAndReportsReturnsAndFailedCommits() {
        assertTransactional(closing(app(CONFIRMS).start(Transacted.class)).template());
    }

    @Test
    void theBrokerCommitsWhatAFullQuorumQueueDropsWhereConfirmsReportIt() {
        wire.queue(queue, "x-max-length", 5, "x-overflow", "reject-publish");
        RabbitTemplate template =
                closing(app("reliable-amqp.publisher.timeout=1s").start()).template();

        wire.call(channel -> {
            channel.txSelect();
            for (int i = 0; i < 50; i++) {
                channel.basicPublish("", queue, true, Wire.withId("m" + i).build(), new byte[0]);
                channel.txCommit();
            }
            return true;
        });

        assertThat(wire.depth(queue)).isBetween(5, 25);
        assertThatThrownBy(() -> {
                    for (int i = 0; i < 25; i++) {
                        template.convertAndSend(queue, "x");
                    }
                })
                .isInstanceOf(PublishException.class);
    }

    static class Forwarder {
        final Map<String, Integer> runs = new ConcurrentHashMap<>();

        @Autowired
        RabbitTemplate template;

        @Autowired
        ReliablePublisher publisher;

        @Value("${q}.out")
        String out;

        @ReliableListener(queue = "${q}", transactional = true)
        void on(String id, Acknowledgment acknowledgment) {
            int run = runs.merge(id, 1, Integer::sum);
            template.convertAndSend(out, id + " first of run " + run);
            publisher.publish("", out, id + " second of run " + run).join();
            acknowledgment.ack();
            if (run == 1 && id.endsWith("1")) {
                throw new IllegalStateException("after the ack");
            }
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 4})
    void aListenerThatSendsTwiceAcksAndThrowsHasSentNothingAndGetsItsMessageAgain(int concurrency) {
        String out = wire.queue(queue + ".out");
        App app = closing(app("reliable-amqp.listener.concurrency=" + concurrency, CONFIRMS)
                .start(new Forwarder()));

        declared(app);
        wire.sendAll(queue, Wire.ids(30));

        assertThat(wire.take(out, 60))
                .extracting(Wire::text)
                .containsExactlyInAnyOrderElementsOf(Wire.ids(30).stream()
                        .flatMap(id -> Stream.of(" first", " second")
                                .map(which -> id + which + " of run " + (id.endsWith("1") ? 2 : 1)))
                        .toList());
        assertAllSettled(app);
        assertThat(wire.depth(out)).isZero();
    }

    @Test
    void aListenersReturnedMessageOrFailedCommitFailsItsAttempt() {
        start(new Forwarder());

        wire.sendAll(queue, List.of("returned"));
        assertThat(Wire.header(wire.take(dlq), "reliable-exception")).contains("UnroutableException");

        full(queue + ".out");
        wire.sendAll(queue, List.of("refused"));
        assertThat(Wire.header(wire.take(dlq), "reliable-error")).contains(FAILED_COMMIT);
    }

    static class RabbitTransactions extends Transacted {
        @Bean
        RabbitTransactionManager transactionManager(ConnectionFactory factory) {
            return new RabbitTransactionManager(factory);
        }
    }

    @Test
    void rabbitTransactionManagerStillCommitsAndRollsBackReceivesWithSends() {
        App app = start(RabbitTransactions.class);
        TransactionTemplate transaction = new TransactionTemplate(app.bean(RabbitTransactionManager.class));
        String out = classic(queue + ".out", Map.of());
        wire.sendAll(classic(queue, Map.of()), List.of("in"));

        for (boolean commits : List.of(false, true)) {
            eventually(() -> assertThat(wire.depth(queue)).isOne());
            transaction.executeWithoutResult(status -> {
                app.template().convertAndSend(out, app.template().receiveAndConvert(queue) + " " + commits);
                assertThat(wire.depth(out)).isZero();
                if (!commits) {
                    status.setRollbackOnly();
                }
            });
        }

        assertThat(bodies(out)).containsExactly("in true");
        assertAllSettled(app);
    }

    @ParameterizedTest
    @CsvSource({"0, false", "90000, false", "0, true"})
    void receiveAndReplyAcknowledgesOnlyARequestThatIsAnsweredOrKept(long timeout, boolean transacted) {
        wire.sendAll(classic(queue, Map.of()), List.of("first", "second"));
        String out = queue + ".out";
        App app = transacted ? start(Transacted.class) : start();
        RabbitTemplate template = app.template();
        template.setReceiveTimeout(timeout);
        ReceiveAndReplyCallback<String, String> answer = text -> "re " + text;
        ReceiveAndReplyCallback<String, String> fail = text -> {
            throw new IllegalStateException(text);
        };

        assertThatThrownBy(() -> template.receiveAndReply(queue, answer, "", out))
                .isInstanceOf(UnroutableException.class);
        eventually(() -> assertThat(wire.depth(queue)).isEqualTo(2));
        assertThat(template.receiveAndReply(queue, answer, "", classic(out, Map.of())))
                .isTrue();
        assertThat(wire.drain(out)).singleElement().satisfies(reply -> {
            assertThat(Wire.text(reply)).isEqualTo("re first");
            assertThat(reply.getProperties().getCorrelationId()).isEqualTo("first");
        });

        for (int i = 0; i < 2; i++) {
            eventually(() -> assertThat(wire.depth(queue)).isOne());
            assertThatThrownBy(() -> template.receiveAndReply(queue, fail)).hasRootCauseMessage("second");
        }
        assertThat(Wire.text(wire.take(KEPT))).isEqualTo("second");

        wire.send("", queue, Wire.withId("3").contentType("text/plain").replyTo(unique("gone")), "third");
        assertThat(template.receiveAndReply(queue, answer)).isTrue();
        template.setReceiveTimeout(0);
        assertThat(template.receiveAndReply(queue, answer)).isFalse();
        assertAllSettled(app);
    }

    @Test
    void receiveAndReplyCommitsAndRollsBackWithRabbitTransactionManager() {
        App app = start(RabbitTransactions.class);
        TransactionTemplate transaction = new TransactionTemplate(app.bean(RabbitTransactionManager.class));
        String out = classic(queue + ".out", Map.of());
        wire.sendAll(classic(queue, Map.of()), List.of("in"));

        for (boolean commits : List.of(false, true)) {
            eventually(() -> assertThat(wire.depth(queue)).isOne());
            transaction.executeWithoutResult(status -> {
                app.template().receiveAndReply(queue, (String text) -> text + " " + commits, "", out);
                if (!commits) {
                    status.setRollbackOnly();
                }
            });
        }

        assertThat(bodies(out)).containsExactly("in true");
        assertAllSettled(app);
    }

    static class TransactedListeners {
        @Autowired
        RabbitTemplate template;

        @Value("${q}.nowhere")
        String nowhere;

        @RabbitListener(queues = "${q}")
        void on(String id) {
            template.convertAndSend(nowhere, id);
        }
    }

    /** Without a transaction manager bean the container is transacted by itself. */
    @ParameterizedTest
    @CsvSource({"simple, true", "simple, false", "direct, true"})
    void whatATransactedContainerCommitsToNoQueueIsKept(String type, boolean withManager) {
        wire.sendAll(classic(queue, Map.of()), Wire.ids(20));
        App app = closing(
                app("spring.rabbitmq.listener.type=" + type, "spring.rabbitmq.listener." + type + ".auto-startup=false")
                        .start(withManager ? RabbitTransactions.class : Transacted.class, TransactedListeners.class));
        startTransacted(app, withManager ? app.bean(RabbitTransactionManager.class) : null);

        eventually(() -> assertThat(exists(KEPT)).isTrue());
        List<Delivery> kept = wire.take(KEPT, 20);
        assertThat(kept).extracting(Wire::text).containsExactlyInAnyOrderElementsOf(Wire.ids(20));
        assertThat(log.with("ERROR", queue + ".nowhere", KEPT)).isNotEmpty();
        assertThat(Wire.header(kept.get(0), "reliable-routing-key")).isEqualTo(queue + ".nowhere");
        assertAllSettled(app);
    }

    private static void startTransacted(App app, PlatformTransactionManager manager) {
        var container = (AbstractMessageListenerContainer) app.bean(RabbitListenerEndpointRegistry.class)
                .getListenerContainers()
                .iterator()
                .next();
        container.setChannelTransacted(true);
        if (manager != null) {
            container.setTransactionManager(manager);
        }
        container.start();
    }

    static PlatformTransactionManager databaseManager() {
        var server = HeldSendsContract.DATABASE;
        return new JdbcTransactionManager(
                new DriverManagerDataSource(server.jdbcUrl(), server.user(), server.password()));
    }

    static class TransactedContainers {
        @Bean
        ContainerCustomizer<SimpleMessageListenerContainer> transactedContainers() {
            return container -> container.setChannelTransacted(true);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"acknowledge-mode=manual", "batch-size=2"})
    void aContainerWhoseAcksWouldShareTheCommitOfItsSendsIsRefused(String setting) {
        classic(queue, Map.of());

        assertThat(refusal(
                        app("spring.rabbitmq.listener.simple." + setting),
                        Transacted.class,
                        TransactedContainers.class,
                        TransactedListeners.class))
                .contains(queue, "transactional = true");
    }

    static class TransactedReplies {
        @RabbitListener(queues = "${q}")
        @SendTo("${q}.nowhere")
        String on(String id) {
            return id;
        }
    }

    /** A copy that cannot be stored ends with the application, as it would in a crash. */
    @ParameterizedTest
    @Tag("slow")
    @ValueSource(strings = {"none", "rabbit", "database", "reply"})
    void anInputIsNotAcknowledgedBeforeItsReturnedOutputIsKept(String manager) {
        wire.call(channel -> channel.queueDelete(KEPT));
        wire.sendAll(classic(queue, Map.of()), List.of("in"));
        App app =
                closing(app("reliable-amqp.topology.mode=verify", "spring.rabbitmq.listener.simple.auto-startup=false")
                        .start(
                                manager.equals("rabbit") ? RabbitTransactions.class : Transacted.class,
                                manager.equals("reply") ? TransactedReplies.class : TransactedListeners.class));
        startTransacted(
                app,
                switch (manager) {
                    case "rabbit" -> app.bean(RabbitTransactionManager.class);
                    case "database" -> databaseManager();
                    default -> null;
                });

        eventually(() -> assertThat(log.with("ERROR", queue + ".nowhere", KEPT)).isNotEmpty());
        app.close();

        eventually(() -> assertThat(wire.depth(queue)).isOne());
    }

    @Test
    void aCommitOfRabbitTransactionManagerThrowsForAMessageThatNoQueueTook() {
        App app = start(RabbitTransactions.class);
        TransactionTemplate transaction = new TransactionTemplate(app.bean(RabbitTransactionManager.class));

        for (int i = 0; i < 2; i++) {
            assertThatThrownBy(() -> transaction.executeWithoutResult(
                            status -> app.template().convertAndSend(queue, "returned")))
                    .isInstanceOf(UnroutableException.class)
                    .hasMessageContaining(queue);
            transaction.executeWithoutResult(
                    status -> app.template().convertAndSend("", queue, "excused", SendOptions.allowUnroutable()));
        }

        app.close();
        assertThat(bodies(KEPT)).containsExactly("returned", "returned");
    }

    @Test
    void whileAReturnedMessageCannotBeKeptItWaitsAndNoOtherIsRisked() {
        wire.call(channel -> channel.queueDelete(KEPT));
        classic(queue, Map.of());
        App app = closing(app("reliable-amqp.topology.mode=verify").start(RabbitTransactions.class));
        TransactionTemplate transaction = new TransactionTemplate(app.bean(RabbitTransactionManager.class));
        Consumer<String> sendTo = name ->
                transaction.executeWithoutResult(status -> app.template().convertAndSend(name, "waited"));

        assertThatThrownBy(() -> sendTo.accept(unique("nowhere"))).isInstanceOf(UnroutableException.class);
        eventually(() -> assertThatThrownBy(() -> sendTo.accept(queue))
                .isInstanceOf(RefusedException.class)
                .hasMessageContaining(KEPT));

        wire.queue(KEPT, "x-delivery-limit", Integer.MAX_VALUE);
        assertThat(Wire.text(wire.take(KEPT))).isEqualTo("waited");
        eventually(() -> assertThat(catchThrowable(() -> sendTo.accept(queue))).isNull());
    }

    @Test
    void anOverlongKeyIsRefusedUnderRabbitTransactionManagerToo() {
        App app = start(RabbitTransactions.class);
        TransactionTemplate transaction = new TransactionTemplate(app.bean(RabbitTransactionManager.class));

        assertThatThrownBy(() -> transaction.executeWithoutResult(
                        status -> app.template().convertAndSend("k".repeat(256), "text")))
                .isInstanceOf(RefusedException.class)
                .hasMessageContaining("at most 255 bytes");
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    @Tag("slow")
    void aTransactedListenerWhoseCommitAFullQueueRefusesPausesAndStopsPrefetching(boolean withManager) {
        wire.bind(full(unique("full")), exchange, "key");
        wire.sendAll(classic(queue, Map.of()), nCopies(3, "template"));
        PlainListenersTest.Forwarder listener = new PlainListenersTest.Forwarder();
        App app = closing(app("spring.rabbitmq.listener.simple.auto-startup=false")
                .start(listener, withManager ? RabbitTransactions.class : Transacted.class));
        startTransacted(app, withManager ? app.bean(RabbitTransactionManager.class) : null);

        eventually(() -> assertThat(listener.runs).hasSizeGreaterThan(1));
        assertThat(Duration.ofNanos(listener.runs.get(1) - listener.runs.get(0)))
                .isGreaterThan(Duration.ofMillis(900));
        assertThat(log.with("WARN", queue, FAILED_COMMIT, "waits")).isNotEmpty();
        if (withManager) {
            steadily(Duration.ofMillis(200), () -> assertThat(wire.depth(queue)).isEqualTo(2));
        }
    }

    @Test
    void aSendFromAConnectionsReaderIsConfirmedOrKeptBeforeItReturns() throws Exception {
        App app = start();
        ConnectionFactory factory = app.bean(ConnectionFactory.class);
        app.template().convertAndSend(classic(queue, Map.of()), "connects");
        CompletableFuture<Boolean> stored = new CompletableFuture<>();
        CompletableFuture<List<String>> kept = new CompletableFuture<>();

        // Return listeners run where blocked listeners do, on the thread that reads the connection.
        try (Channel springs = factory.createConnection().createChannel(false);
                Channel raw = factory.createConnection().createChannel(false);
                Channel publishing = factory.getPublisherConnectionFactory()
                        .createConnection()
                        .createChannel(false)) {
            springs.addReturnListener(returned -> {
                CorrelationData outcome = new CorrelationData();
                app.template().convertAndSend("", queue, "waited for", outcome);
                stored.complete(outcome.getFuture().isDone());
            });
            springs.basicPublish("", dlq, true, null, new byte[0]);
            assertThat(stored).succeedsWithin(Conditions.PATIENCE).isEqualTo(true);

            publishing.addReturnListener((code, text, to, key, properties, body) -> {
                app.template().convertAndSend(dlq, "by template");
                raw.basicPublish("", dlq, null, "raw".getBytes(UTF_8));
                kept.complete(bodies(KEPT).stream().sorted().toList());
            });
            publishing.basicPublish("", dlq, true, null, new byte[0]);
            assertThat(kept).succeedsWithin(Conditions.PATIENCE).isEqualTo(List.of("by template", "raw"));
            assertThat(log.with("ERROR", dlq, KEPT)).hasSize(2);
        }
    }

    @Test
    void aSendFromAConnectionListenerIsStoredWhenItReturnsAndThrowsInAnOutage() {
        classic(queue, Map.of());
        TcpProxy proxy = closing(NODE.proxy());
        App app = closing(app("spring.rabbitmq.port=" + proxy.port(), "reliable-amqp.publisher.timeout=3s")
                .start());
        List<Object> outcomes = new CopyOnWriteArrayList<>();
        AtomicBoolean sends = new AtomicBoolean(true);
        ConnectionListener sender = new ConnectionListener() {
            @Override
            public void onCreate(Connection created) {
                sendOnce("connected");
            }

            @Override
            public void onShutDown(ShutdownSignalException cause) {
                sendOnce("lost");
            }

            @Override
            public void onFailed(Exception cause) {
                try {
                    app.template().convertAndSend(queue, "failed");
                } catch (RefusedException e) {
                    outcomes.add("refused");
                }
            }

            private void sendOnce(String text) {
                if (sends.getAndSet(false)) {
                    try {
                        app.template().convertAndSend(queue, text);
                        outcomes.add(bodies(queue));
                    } catch (UnconfirmedException e) {
                        outcomes.add("unconfirmed");
                    }
                }
            }
        };
        ConnectionFactory factory = app.bean(ConnectionFactory.class);
        factory.addConnectionListener(sender);

        factory.createConnection();
        assertThat(outcomes).containsExactly(List.of("connected"));
        eventually(() -> assertThat(proxy.openConnections()).isOne());

        sends.set(true);
        try (Fault down = proxy.refuse()) {
            proxy.cut();
            eventually(() -> assertThat(outcomes).contains("refused", "unconfirmed"));
        }
    }
}
