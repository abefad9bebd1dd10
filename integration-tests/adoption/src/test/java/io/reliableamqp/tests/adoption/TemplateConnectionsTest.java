package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.PublishException;
import io.reliableamqp.RefusedException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.AnonymousQueue;
import org.springframework.amqp.rabbit.AsyncRabbitTemplate;
import org.springframework.amqp.rabbit.annotation.RabbitHandler;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.connection.ConnectionBlockedEvent;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.amqp.rabbit.transaction.RabbitTransactionManager;
import org.springframework.context.Lifecycle;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Primary;
import org.springframework.transaction.support.TransactionTemplate;

/** Which of a template's calls share the connection that listeners use. */
class TemplateConnectionsTest extends Fixture {
    @Test
    @Tag("slow")
    void aRequestAnInvokeOrARawPublishDuringAnAlarmStopsNoListener() throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        String requests = own.queue(queue + ".requests");
        own.sendAll(own.queue(queue), Wire.ids(20));
        Plain listener = new Plain();
        App app = declared(closing(App.on(node)
                .with(
                        "q=" + queue,
                        "spring.rabbitmq.listener.simple.auto-startup=false",
                        "spring.rabbitmq.listener.simple.prefetch=1",
                        "reliable-amqp.publisher.timeout=1s")
                .start(listener, WithTransactions.class)));
        RabbitTemplate transacted = app.context().getBean("transacted", RabbitTemplate.class);

        RabbitTemplate toAnotherBroker = start().template();
        String pager = classic(unique("pager"), Map.of());
        toAnotherBroker.convertAndSend(pager, "connected");
        List<Object> alerts = new CopyOnWriteArrayList<>();
        app.context().addApplicationListener(event -> {
            if (event instanceof ConnectionBlockedEvent) {
                toAnotherBroker.convertAndSend(pager, "alert");
                try {
                    app.template().convertAndSend(requests, "alert");
                } catch (PublishException e) {
                    alerts.add(e);
                    throw new IllegalStateException(e);
                }
            }
        });
        var publishing = app.bean(ConnectionFactory.class)
                .getPublisherConnectionFactory()
                .createConnection()
                .getDelegate();

        Executor threads = task -> new Thread(task).start();
        try (Fault alarm = node.memoryAlarm()) {
            threads.execute(() -> app.template().convertSendAndReceive(requests, "asked"));
            // The alarm is announced once, here before the first confirmed send uses that connection.
            eventually(() -> assertThat(alerts).isNotEmpty());
            threads.execute(() -> app.template()
                    .invoke(operations -> operations.execute(channel -> {
                        channel.basicPublish("", requests, null, new byte[0]);
                        return true;
                    })));
            assertThatThrownBy(
                            () -> new RabbitTemplate(app.bean(ConnectionFactory.class)).convertAndSend(requests, "raw"))
                    .isInstanceOf(UnconfirmedException.class);
            eventually(() -> assertThat(node.ctl("list_connections", "state")).contains("blocked"));
            assertThatThrownBy(() -> new TransactionTemplate(app.bean(RabbitTransactionManager.class))
                            .executeWithoutResult(status -> transacted.convertAndSend(requests, "transacted")))
                    .isInstanceOf(UnconfirmedException.class);
            app.bean(RabbitListenerEndpointRegistry.class)
                    .getListenerContainers()
                    .forEach(container -> threads.execute(container::start));

            eventually(() -> assertThat(listener.runs).containsExactlyElementsOf(Wire.ids(20)));
            // A send from the alarm's own event neither closes the connection nor hides the alarm.
            assertThat(alerts).singleElement().isInstanceOf(RefusedException.class);
            assertThat(bodies(pager)).containsExactly("connected", "alert");
            assertThat(publishing.isOpen()).isTrue();
            assertThatThrownBy(() -> app.template().convertAndSend(requests, "late"))
                    .hasMessageContaining("alarm");
        }
    }

    static class WithTransactions extends TransactionalChannelTest.RabbitTransactions {
        @Bean
        @Primary
        RabbitTemplate usual(ConnectionFactory factory) {
            RabbitTemplate template = new RabbitTemplate(factory);
            template.setReplyTimeout(100);
            return template;
        }
    }

    /** Shares Spring's connection, unlike ours. */
    static class Plain extends Texts {
        @RabbitListener(id = "plain", queues = "${q}")
        void on(String text) {
            handle(text);
        }
    }

    @Test
    @Tag("slow")
    void aPublishOnSpringsOwnConnectionDuringAnAlarmStopsNeitherOurListenerNorTheShutdown() throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        own.sendAll(own.queue(queue), Wire.ids(20));
        own.queue(queue + ".requests");
        OnQueue listener = new OnQueue();
        App app = declared(closing(App.on(node)
                .with("q=" + queue, "reliable-amqp.listener.auto-startup=false", "reliable-amqp.listener.prefetch=1")
                .start(listener, Replying.class)));

        try (Fault alarm = node.memoryAlarm()) {
            app.template().execute(channel -> {
                channel.confirmSelect();
                channel.basicPublish("", queue + ".nowhere", null, new byte[1]);
                return true;
            });
            eventually(() -> assertThat(Boot.health(app).getDetails().get("problems"))
                    .asString()
                    .contains("plain listeners"));
            assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("DOWN");
            eventually(() -> assertThat(node.ctl("list_connections", "state")).contains("blocked"));
            new Thread(app.bean(RabbitListenerEndpointRegistry.class).getListenerContainer(queue)::start).start();
            eventually(() -> assertThat(listener.runs).containsExactlyElementsOf(Wire.ids(20)));

            assertThat(CompletableFuture.runAsync(app::close)).succeedsWithin(Duration.ofSeconds(10));
        }
    }

    @Test
    @Tag("slow")
    void aFailedMessageWhoseCopyAnAlarmHoldsUpDelaysTheShutdownByOneTimeoutOnly() throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        own.sendAll(own.queue(queue), List.of("bad"));
        App app = declared(closing(App.on(node)
                .with("q=" + queue, "reliable-amqp.listener.auto-startup=false", "reliable-amqp.publisher.timeout=3s")
                .start(new OnQueue())));

        try (Fault alarm = node.memoryAlarm()) {
            app.bean(RabbitListenerEndpointRegistry.class)
                    .getListenerContainer(queue)
                    .start();
            eventually(() -> assertThat(node.ctl("list_connections", "state")).contains("blocked"));

            assertThat(CompletableFuture.runAsync(app::close)).succeedsWithin(Duration.ofSeconds(10));
        }
    }

    static class Replying {
        @RabbitListener(queues = "${q}.requests")
        String on(String text) {
            return "re " + text;
        }
    }

    @RabbitListener(queues = "${q}.requests")
    static class ReplyingByType {
        @RabbitHandler
        String on(String text) {
            return "re " + text;
        }
    }

    @Configuration(proxyBeanMethods = false)
    static class Asking {
        @Bean
        AsyncRabbitTemplate asyncTemplate(RabbitTemplate template) {
            return new AsyncRabbitTemplate(template);
        }
    }

    @ParameterizedTest
    @ValueSource(classes = {Replying.class, ReplyingByType.class})
    @Tag("slow")
    void aPlainListenersReplyDuringAnAlarmStopsNoOtherListener(Class<?> replying) throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        String replies = own.queue(queue + ".replies");
        own.send(
                "",
                own.queue(queue + ".requests"),
                Wire.withId("1").contentType("text/plain").replyTo(replies),
                "asked");

        drainDuringAnAlarm(
                node,
                own,
                replying,
                app -> app.bean(RabbitListenerEndpointRegistry.class).getListenerContainers().stream()
                        .filter(each -> !"plain".equals(((AbstractMessageListenerContainer) each).getListenerId()))
                        .forEach(Lifecycle::start));

        assertThat(Wire.text(own.take(replies))).isEqualTo("re asked");
    }

    @Test
    @Tag("slow")
    @SuppressWarnings("FutureReturnValueIgnored") // A failure leaves the reply incomplete.
    void anAsynchronousRequestDuringAnAlarmStopsNoListener() throws Exception {
        RabbitNode node = closing(RabbitNode.start());
        Wire own = closing(new Wire(node));
        String requests = own.queue(queue + ".requests");
        CompletableFuture<Object> reply = new CompletableFuture<>();

        drainDuringAnAlarm(
                node,
                own,
                Asking.class,
                app -> app.bean(AsyncRabbitTemplate.class)
                        .convertSendAndReceive(requests, "asked")
                        .thenAccept(reply::complete));

        BasicProperties request = own.take(requests).getProperties();
        own.call(channel -> {
            channel.basicPublish("", request.getReplyTo(), request, "answered".getBytes(StandardCharsets.UTF_8));
            return true;
        });
        assertThat(reply).succeedsWithin(Conditions.PATIENCE).isEqualTo("answered");
    }

    @Test
    void aSendFromAConnectionListenerDoesNotWaitForItself() {
        wire.queue(queue);
        App app = closing(app("reliable-amqp.publisher.timeout=60s").start());
        ConnectionFactory factory = app.bean(ConnectionFactory.class);
        factory.addConnectionListener(created -> app.template().convertAndSend(queue, "connected"));

        assertThat(CompletableFuture.runAsync(() -> {
                    factory.resetConnection();
                    factory.createConnection();
                    app.template().convertAndSend(queue, "after");
                }))
                .succeedsWithin(Duration.ofSeconds(30));

        assertThat(wire.take(queue, 3)).extracting(Wire::text).contains("connected");
    }

    private void drainDuringAnAlarm(RabbitNode node, Wire own, Class<?> part, Consumer<App> publish) throws Exception {
        own.sendAll(own.queue(queue), Wire.ids(20));
        Plain listener = new Plain();
        App app = declared(closing(App.on(node)
                .with(
                        "q=" + queue,
                        "spring.rabbitmq.listener.simple.auto-startup=false",
                        "spring.rabbitmq.listener.simple.prefetch=1")
                .start(listener, part)));

        try (Fault alarm = node.memoryAlarm()) {
            new Thread(() -> publish.accept(app)).start();
            eventually(() -> assertThat(node.ctl("list_connections", "state")).contains("blocked"));
            app.bean(RabbitListenerEndpointRegistry.class)
                    .getListenerContainers()
                    .forEach(container -> new Thread(container::start).start());

            eventually(() -> assertThat(listener.runs).containsExactlyElementsOf(Wire.ids(20)));
        }
    }

    @Test
    void anExclusiveQueueCanStillBeDeclaredAndReadThroughTheTemplate() {
        App app = start(new AnonymousQueue());
        RabbitTemplate template = app.template();
        String ofBean = app.bean(AnonymousQueue.class).getName();
        String ofAdmin = new RabbitAdmin(template).declareQueue().getName();

        for (String name : List.of(ofBean, ofAdmin)) {
            assertThat(app.bean(RabbitAdmin.class).getQueueInfo(name)).isNotNull();
            template.convertAndSend(name, "one");
            assertThat(template.receiveAndConvert(name, Conditions.PATIENCE.toMillis()))
                    .isEqualTo("one");
        }
        assertThatThrownBy(() -> template.execute(channel -> {
                    template.convertAndSend(unique("nowhere"), "still protected");
                    return true;
                }))
                .isInstanceOf(UnroutableException.class);
    }

    @Test
    void aSendInsideInvokeIsProtectedWhereTheApplicationCountsNoConfirms() {
        RabbitTemplate template = start().template();

        assertThatThrownBy(() -> template.invoke(operations -> {
                    operations.convertAndSend(unique("nowhere"), "x");
                    return true;
                }))
                .isInstanceOf(UnroutableException.class);
    }
}
