package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import jakarta.annotation.PostConstruct;
import jakarta.annotation.PreDestroy;
import jakarta.validation.constraints.Size;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.FanoutExchange;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.validation.annotation.Validated;

class StartupTest extends Fixture {

    private static final String WITHOUT_BOOTS_RABBIT =
            "without=${without-database},org.springframework.boot.amqp.autoconfigure.RabbitAutoConfiguration,"
                    + "org.springframework.boot.autoconfigure.amqp.RabbitAutoConfiguration";

    @Test
    void listenersAndProtectionSurviveLazyInitialization() {
        App app = closing(app("spring.main.lazy-initialization=true").start(OnExchange.class));

        app.template().convertAndSend(exchange, "key", "bad");

        assertThat(Wire.text(wire.take(dlq))).isEqualTo("bad");
        assertThatThrownBy(() -> app.template().convertAndSend(unique("nowhere"), "x"))
                .isInstanceOf(UnroutableException.class);
    }

    @Test
    void withoutBootsRabbitAutoConfigurationItStartsAndUsesTheApplicationsOwnFactory() {
        app(WITHOUT_BOOTS_RABBIT).start().close();
        assertThat(refusal(app(WITHOUT_BOOTS_RABBIT), OnQueue.class)).contains("no primary RabbitMQ ConnectionFactory");

        App app = closing(
                app(WITHOUT_BOOTS_RABBIT).start(OnQueue.class, new CachingConnectionFactory(NODE.connectionFactory())));
        app.publisher().publish("", queue, "bad").join();

        assertThat(Wire.text(wire.take(dlq))).isEqualTo("bad");
    }

    @Test
    void disabledItTouchesNothing() {
        App app = closing(app("reliable-amqp.enabled=false").start(new FanoutExchange(exchange, false, false)));

        assertThat(app.template()).isExactlyInstanceOf(RabbitTemplate.class);
        assertThat(app.context().getBeanNamesForType(ReliablePublisher.class)).isEmpty();
    }

    @Test
    void disabledBesideAListenerItStopsTheStart() {
        assertThat(refusal(app("reliable-amqp.enabled=off"), OnQueue.class))
                .contains("reliable-amqp.enabled", "OnQueue.on");
    }

    @Validated
    static class Checked {
        private final List<String> runs = new CopyOnWriteArrayList<>();

        @ReliableListener(queue = "${q}")
        public void on(@Size(max = 2) String text) {
            runs.add(text);
        }

        public List<String> runs() {
            return runs;
        }
    }

    @Test
    void aValidatedListenerBeanIsCalledThroughItsProxy() {
        App app = start(Checked.class);

        app.template().convertAndSend(queue, "ok");
        app.template().convertAndSend(queue, "too long");

        assertThat(Wire.header(wire.take(dlq), "reliable-reason")).isEqualTo("not-retryable");
        assertThat(app.bean(Checked.class).runs()).containsExactly("ok");
    }

    @Test
    void itStartsWhileTheBrokerIsDownAndCatchesUp() {
        TcpProxy proxy = closing(NODE.proxy());
        OnExchange listener = new OnExchange();
        App app;
        try (Fault down = proxy.refuse()) {
            app = closing(app(proxy.properties()).start(listener));
            assertThat(exists(queue)).isFalse();
        }

        app.template().convertAndSend(exchange, "key", "first");

        eventually(() -> assertThat(listener.runs).containsExactly("first"));
    }

    static class Mixed extends OnQueue {
        @RabbitListener(queues = "${q}.plain")
        void plain(String text) {
            handle(text);
        }
    }

    @Test
    void plainListenersStartBesideOursAlsoAfterARestart() {
        String plain = classic(queue + ".plain", Map.of());
        Mixed listeners = new Mixed();
        App app = start(listeners);
        wire.sendAll(plain, List.of("before"));
        eventually(() -> assertThat(listeners.runs).containsExactly("before"));

        Boot.restart(app);
        app.template().convertAndSend(plain, "plain");
        app.template().convertAndSend(queue, "ours");

        eventually(() -> assertThat(listeners.runs).containsExactlyInAnyOrder("before", "plain", "ours"));
    }

    record Farewell(String text) {}

    abstract static class Sending {
        @Autowired
        RabbitTemplate template;

        @Autowired
        ReliablePublisher publisher;

        @Value("${q}")
        String queue;
    }

    static class Announcing extends Sending {
        @PostConstruct
        void hello() {
            template.convertAndSend(queue, "hello");
            publisher.publish("", queue, "hello again").join();
        }
    }

    @Test
    void aSendFromPostConstructFindsTheListenersQueueDeclared() {
        App app = start(Announcing.class, OnQueue.class);

        eventually(() -> assertThat(app.bean(OnQueue.class).runs).containsExactly("hello", "hello again"));
    }

    static class AnnouncingConfiguration extends Announcing {
        @Bean
        Queue own() {
            return new Queue(queue);
        }
    }

    @Test
    void aConfigurationThatDeclaresQueuesMaySendFromPostConstruct() {
        classic(queue, Map.of());

        start(AnnouncingConfiguration.class);

        assertThat(bodies(queue)).containsExactly("hello", "hello again");
    }

    @Test
    void aQueueBeanThatCannotBeMadeYetIsNotDeclaredWithOurArgumentsInstead() {
        assertThatThrownBy(() -> start(AnnouncingConfiguration.class, OnQueue.class))
                .hasRootCauseInstanceOf(UnroutableException.class);

        assertThat(exists(queue)).isFalse();
        assertThat(log.with("WARN", "[own]", "ApplicationRunner")).isNotEmpty();
    }

    static class Leaving extends Sending {
        @Bean
        Queue own() {
            return new Queue(queue);
        }

        @PreDestroy
        @SuppressWarnings("FutureReturnValueIgnored") // The shutdown waits for it.
        void goodbye() {
            template.convertAndSend(queue, new Farewell("bye"));
            publisher.publish("", queue, "bye again");
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aSendFromPreDestroyArrives(boolean sentBefore) {
        classic(queue, Map.of());
        App app = start(Leaving.class);
        if (sentBefore) {
            app.template().convertAndSend(queue, "earlier");
            wire.take(queue);
        }

        app.close();

        assertThat(bodies(queue)).containsExactly("{\"text\":\"bye\"}", "bye again");
    }
}
