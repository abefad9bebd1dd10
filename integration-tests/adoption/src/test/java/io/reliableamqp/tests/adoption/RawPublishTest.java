package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.PATIENCE;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import io.reliableamqp.RefusedException;
import io.reliableamqp.SendOptions;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.Consumer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.AsyncRabbitTemplate;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.Connection;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionListener;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.connection.ThreadChannelConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.api.ChannelAwareMessageListener;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.context.annotation.Bean;
import org.springframework.context.event.ContextClosedEvent;
import org.springframework.core.env.Environment;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.ClassUtils;

/** {@code basicPublish} on a channel of the application's factory, which is also how a template that is no bean sends. */
@ResourceLock("reliable-amqp.unroutable")
class RawPublishTest extends Fixture {
    private static final byte[] BODY = "raw".getBytes(UTF_8);

    private interface Way {
        void send(String exchange, String key, String text);
    }

    private static Way on(Channel channel) {
        return (exchange, key, text) -> {
            try {
                channel.basicPublish(exchange, key, null, text.getBytes(UTF_8));
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        };
    }

    static class ChannelPerThread {
        @Bean
        ThreadChannelConnectionFactory factory() {
            return new ThreadChannelConnectionFactory(NODE.connectionFactory());
        }
    }

    /** With one channel, so that each user gets that of the one before, and none may go missing. */
    private App withFactory(String kind) {
        App.Builder app = app(
                "reliable-amqp.publisher.allow-unroutable=optional.*",
                "spring.rabbitmq.cache.channel.size=1",
                "spring.rabbitmq.cache.channel.checkout-timeout=90s");
        return closing(
                switch (kind) {
                    case "thread" -> app.start(ChannelPerThread.class);
                    case "routing" -> app.start(MovingFactoriesTest.Routing.class);
                    default ->
                        app.with(
                                        "spring.rabbitmq.publisher-confirm-type=" + kind,
                                        "spring.rabbitmq.publisher-returns=" + kind.equals("correlated"))
                                .start();
                });
    }

    private String full() {
        return classic(unique("full"), Map.of("x-max-length", 0, "x-overflow", "reject-publish"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"none", "simple", "correlated", "thread", "routing"})
    void aPublishThatNobodyConfirmsIsStoredOrThrowsAndIsNotRepeated(String kind) throws Exception {
        App app = withFactory(kind);
        ConnectionFactory factory = app.bean(ConnectionFactory.class);
        String full = full();
        wire.bind(classic(queue, Map.of()), exchange, "both");
        wire.bind(full, exchange, "both");

        // Whoever had the channel before confirmed for itself, and so is told nothing else.
        assertThat(app.template().<Boolean>execute(channel -> {
                    channel.confirmSelect();
                    on(channel).send("", unique("nowhere"), "dropped");
                    on(channel).send("", full, "nacked");
                    return channel.waitForConfirms(PATIENCE.toMillis());
                }))
                .isFalse();

        assertProtected(new RabbitTemplate(factory)::convertAndSend);
        assertProtected((to, key, text) -> app.template().execute(channel -> {
            on(channel).send(to, key, text);
            return true;
        }));
        try (Channel channel = factory.createConnection().createChannel(false)) {
            assertProtected(on(channel));
            Wire.ids(20).parallelStream().forEach(id -> on(channel).send("", queue, id));
        }
        assertThat(bodies(queue)).containsExactlyInAnyOrderElementsOf(Wire.ids(20));
    }

    private void assertProtected(Way way) {
        assertThatThrownBy(() -> way.send(exchange, "nobody", "x"))
                .isInstanceOf(UnroutableException.class)
                .hasMessageContaining("allow-unroutable");
        assertThatThrownBy(() -> way.send(unique("missing"), "", "x")).isInstanceOf(RefusedException.class);
        assertThatThrownBy(() -> way.send(exchange, "both", "nacked")).isInstanceOf(RefusedException.class);
        way.send("optional.gone", "", "x");
        way.send("", "amq.gen-gone", "a reply");
        way.send("", queue, "stored");
        assertThat(bodies(queue)).containsExactly("nacked", "stored");
    }

    @Test
    void codeThatListensForTheOutcomeGetsItFromTheBroker() throws Exception {
        ConnectionFactory factory = withFactory("correlated").bean(ConnectionFactory.class);
        RabbitTemplate template = new RabbitTemplate(factory);
        String full = full();

        CorrelationData correlation = new CorrelationData();
        template.convertAndSend("", full, "x", correlation);
        assertThat(correlation.getFuture()).succeedsWithin(PATIENCE).asString().contains("ack=false");

        CompletableFuture<Boolean> called = new CompletableFuture<>();
        RabbitTemplate calling = new RabbitTemplate(factory);
        calling.setConfirmCallback((data, ack, cause) -> called.complete(ack));
        calling.convertAndSend(full, "x");
        assertThat(called).succeedsWithin(PATIENCE).isEqualTo(false);

        CompletableFuture<Long> nacked = new CompletableFuture<>();
        template.execute(channel -> channel.addConfirmListener((tag, many) -> {}, (tag, many) -> nacked.complete(tag)));
        long tag = template.execute(channel -> {
            long next = channel.getNextPublishSeqNo();
            channel.basicPublish("", full, null, BODY);
            return next;
        });
        assertThat(nacked).succeedsWithin(PATIENCE).isEqualTo(tag);

        // Spring's own return listener is on this channel, and would tell nobody.
        assertThatThrownBy(() -> template.execute(channel -> {
                    channel.basicPublish("", queue, true, null, BODY);
                    return true;
                }))
                .isInstanceOf(UnroutableException.class);
    }

    @Test
    void aReturnListenerDirectReplyToAndAsynchronousRequestsWorkAsBefore() throws Exception {
        App app = start(Answering.class, new org.springframework.amqp.core.Queue(queue));
        ConnectionFactory factory = app.bean(ConnectionFactory.class);
        try (Channel channel = factory.createConnection().createChannel(false)) {
            CompletableFuture<String> returned = new CompletableFuture<>();
            channel.addReturnListener(message -> returned.complete(message.getRoutingKey()));
            channel.basicPublish("", dlq, true, null, BODY);
            assertThat(returned).succeedsWithin(PATIENCE).isEqualTo(dlq);

            // The listener's reply to a requester that has gone does not fail it.
            wire.send("", queue, Wire.withId("first").replyTo(unique("gone")), "unanswered");
            CompletableFuture<String> reply = new CompletableFuture<>();
            String direct = Address.AMQ_RABBITMQ_REPLY_TO;
            channel.basicConsume(direct, true, (tag, answer) -> reply.complete(Wire.text(answer)), tag -> {});
            channel.basicPublish(
                    "", queue, new BasicProperties.Builder().replyTo(direct).build(), BODY);
            assertThat(reply).succeedsWithin(PATIENCE).isEqualTo("raw");
        }
        assertThat(log.with(queue, "is requeued in")).isEmpty();

        AsyncRabbitTemplate async = new AsyncRabbitTemplate(factory, "", exchange, classic(dlq, Map.of()));
        async.setReceiveTimeout(50);
        async.start();
        closing(async::stop);
        assertThat(async.convertSendAndReceive("unroutable")).failsWithin(PATIENCE);
    }

    static class Answering {
        @RabbitListener(queues = "${q}")
        void on(Message request, Channel channel) throws IOException {
            channel.basicPublish("", request.getMessageProperties().getReplyTo(), null, request.getBody());
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"consumer", "worker", "container", "template", "callback", "netty"})
    void whereAnExceptionWouldDoHarmWhatFailsIsKeptAndNotRepeated(String caller) throws Exception {
        var client = NODE.connectionFactory();
        if (caller.equals("netty")) {
            assumeTrue(ClassUtils.hasMethod(client.getClass(), "netty"));
            Boot.useNetty(client, PATIENCE);
        }
        App app = declared(closing(app("reliable-amqp.publisher.timeout=" + (caller.equals("template") ? "2s" : "60s"))
                .start(new CachingConnectionFactory(client))));
        ConnectionFactory factory = app.bean(ConnectionFactory.class);
        String input = classic(unique("input"), Map.of());
        wire.bind(classic(queue, Map.of()), exchange, "both");
        wire.bind(full(), exchange, "both");
        Channel channel = closing(factory.createConnection().createChannel(false));
        Way way = caller.equals("template") ? app.template()::convertAndSend : on(channel);
        Consumer<String> forward = key -> way.send(exchange, key, exchange + key);
        if (caller.equals("container") || caller.equals("template")) {
            SimpleMessageListenerContainer container = new SimpleMessageListenerContainer(factory);
            container.setQueueNames(input);
            container.setDefaultRequeueRejected(false);
            container.setMessageListener(message -> forward.accept(new String(message.getBody(), UTF_8)));
            container.start();
            closing(container::stop);
        } else if (caller.equals("consumer")) {
            channel.basicConsume(input, true, (tag, message) -> forward.accept(Wire.text(message)), tag -> {});
        } else if (caller.equals("worker")) {
            ExecutorService worker = Executors.newSingleThreadExecutor();
            closing(worker::shutdownNow);
            channel.basicConsume(
                    input, true, (tag, message) -> worker.execute(() -> forward.accept(Wire.text(message))), tag -> {});
        }

        List<String> keys = List.of("nobody", "both");
        if (caller.equals("callback") || caller.equals("netty")) {
            Channel other = closing(
                    factory.getPublisherConnectionFactory().createConnection().createChannel(false));
            other.addReturnListener(returned -> keys.forEach(forward));
            other.basicPublish("", unique("nowhere"), true, null, BODY);
        } else {
            wire.sendAll(input, keys);
        }

        List<String> kept = new ArrayList<>();
        eventually(() -> {
            assertThat(exists("reliable-amqp.unroutable")).isTrue();
            kept.addAll(bodies("reliable-amqp.unroutable"));
            assertThat(kept).containsSubsequence(exchange + "nobody", exchange + "both");
        });
        // A template's message has an id, so it is sent again after a nack.
        assertThat(bodies(queue))
                .containsOnly(exchange + "both")
                .matches(all -> caller.equals("template") || all.size() == 1);
    }

    @Test
    void aForeignConsumersSendThatFailsAtItsCommitOrThatTheRulesRefuseIsKept() {
        App app = start(TransactionalChannelTest.databaseManager());
        TransactionTemplate transaction = new TransactionTemplate(app.bean(JdbcTransactionManager.class));
        wire.bind(classic(dlq, Map.of()), exchange, "bound");
        wire.sendAll(classic(queue, Map.of()), List.of("input"));
        SimpleMessageListenerContainer container =
                new SimpleMessageListenerContainer(app.bean(ConnectionFactory.class));
        container.setQueueNames(queue);
        container.setDefaultRequeueRejected(false);
        container.setMessageListener(message -> transaction.executeWithoutResult(status -> {
            app.template().convertAndSend(exchange, "nobody", "unroutable");
            app.template().convertAndSend(exchange, "bound", "scheduling is off", SendOptions.after(PATIENCE));
            app.template().convertAndSend(exchange, "bound", "stored");
        }));
        container.start();
        closing(container::stop);

        assertThat(Wire.text(wire.take(dlq))).isEqualTo("stored");
        assertThat(takeKept(2)).map(Wire::text).containsExactlyInAnyOrder("unroutable", "scheduling is off");
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    @Tag("slow")
    void aForeignConsumerOutlastsAnAlarmAndKeepsItsInputIfTheApplicationStops(boolean byTemplate) throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        own.sendAll(own.queue(queue), List.of("input"));
        own.queue(dlq);
        App app = closing(
                App.on(node).with("reliable-amqp.publisher.timeout=500ms").start());
        SimpleMessageListenerContainer container =
                new SimpleMessageListenerContainer(app.bean(ConnectionFactory.class));
        CompletableFuture<Void> began = new CompletableFuture<>();
        container.setQueueNames(queue);
        container.setDefaultRequeueRejected(false);
        container.setupMessageListener((ChannelAwareMessageListener) (message, channel) -> {
            began.complete(null);
            Way way = byTemplate ? app.template()::convertAndSend : on(channel);
            way.send("", dlq, "output");
        });
        app.context().addApplicationListener(event -> {
            if (event instanceof ContextClosedEvent) {
                container.stop();
            }
        });

        try (var alarm = node.memoryAlarm()) {
            container.start();
            assertThat(began).succeedsWithin(PATIENCE);
            Conditions.work(1500);
            assertThat(CompletableFuture.runAsync(app::close)).succeedsWithin(PATIENCE);
        }

        assertThat(Wire.text(own.take(queue))).isEqualTo("input");
    }

    @Test
    void aSendWhileTheFactoryIsDestroyedDoesNotKeepTheApplicationFromStopping() {
        App app = start();
        ConnectionFactory factory = app.bean(ConnectionFactory.class);
        RabbitTemplate template = app.template();
        classic(queue, Map.of());
        factory.addConnectionListener(new ConnectionListener() {
            @Override
            public void onCreate(Connection connection) {}

            @Override
            public void onClose(Connection connection) {
                template.convertAndSend(queue, "closed");
            }
        });
        template.convertAndSend(queue, "open");

        assertThat(CompletableFuture.runAsync(app::close)).succeedsWithin(PATIENCE);
    }

    @Test
    void aPublishIsPersistentAndOvertakesNoDeclaration() {
        start().template().execute(channel -> {
            channel.queueDeclareNoWait(queue, true, false, false, Map.of("x-queue-type", "quorum"));
            channel.queueBindNoWait(queue, "amq.direct", queue, null);
            on(channel).send("amq.direct", queue, "first");
            return true;
        });

        assertThat(wire.take(queue).getProperties().getDeliveryMode()).isEqualTo(2);
    }

    record Leaving(ConnectionFactory factory, Environment settings) implements DisposableBean {
        @Override
        public void destroy() {
            new RabbitTemplate(factory).convertAndSend(settings.getProperty("q"), "last");
        }
    }

    @Test
    void aBeanThatHasOnlyTheFactoryCanSendWhileItIsDestroyed() {
        classic(queue, Map.of());

        start(Leaving.class).close();

        assertThat(Wire.text(wire.take(queue))).isEqualTo("last");
    }
}
