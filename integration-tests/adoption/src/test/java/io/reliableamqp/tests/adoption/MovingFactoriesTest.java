package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.impl.AMQConnection;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.SimpleResourceHolder;
import org.springframework.amqp.rabbit.connection.SimpleRoutingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.ObjectFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Scope;
import org.springframework.context.annotation.ScopedProxyMode;
import org.springframework.context.support.SimpleThreadScope;
import org.springframework.expression.spel.standard.SpelExpressionParser;

/** Connection factories whose broker depends on the thread or on the time. */
class MovingFactoriesTest extends Fixture {
    private static final String OTHER = newVirtualHost();

    private Wire other;

    @BeforeEach
    void declareOnBoth() throws Exception {
        var client = NODE.connectionFactory();
        client.setVirtualHost(OTHER);
        other = closing(new Wire(client));
        other.call(channel -> channel.queueDeclare(queue, true, false, false, Map.of()));
        classic(queue, Map.of());
    }

    private static CachingConnectionFactory factoryFor(String virtualHost) {
        CachingConnectionFactory factory = new CachingConnectionFactory(NODE.connectionFactory());
        factory.setVirtualHost(virtualHost);
        return factory;
    }

    static class Routing {
        @Bean
        SimpleRoutingConnectionFactory routing(@Value("${key:b}") String key) {
            SimpleRoutingConnectionFactory routing = new SimpleRoutingConnectionFactory();
            routing.setDefaultTargetConnectionFactory(factoryFor("/"));
            routing.setTargetConnectionFactories(Map.of(key, factoryFor(OTHER)));
            return routing;
        }
    }

    @Test
    void aSendGoesToTheTenantThatItsThreadOrItsMessageNames() {
        App app = start(Routing.class);
        ConnectionFactory routing = app.bean(ConnectionFactory.class);

        SimpleResourceHolder.bind(routing, "b");
        try {
            app.publisher().publish("", queue, "b by publisher").join();
            app.template().convertAndSend(queue, "b by template");
        } finally {
            SimpleResourceHolder.unbind(routing);
        }
        app.publisher().publish("", queue, "default").join();
        app.template().setSendConnectionFactorySelectorExpression(new SpelExpressionParser().parseExpression("'b'"));
        app.template().convertAndSend(queue, "b by selector");

        assertThat(bodies(queue)).containsExactly("default");
        assertThat(other.drain(queue))
                .extracting(Wire::text)
                .containsExactly("b by publisher", "b by template", "b by selector");
        assertThatThrownBy(() -> app.template().convertAndSend(unique("nowhere"), "x"))
                .isInstanceOf(UnroutableException.class);
    }

    @Test
    void aListenerWhoseQueueTheFactoryRoutesElsewhereIsRefused() {
        assertThat(refusal(app("key=[" + queue + "]"), Routing.class, OnQueue.class))
                .contains("[" + queue + "]", "connectionFactory");
    }

    record Failing(RabbitTemplate template) {
        @RabbitListener(queues = "${q}.in")
        void on(String text) {
            template.convertAndSend("amq.direct", "nobody", text);
        }
    }

    @Test
    void theCopyOfAPlainListenersMessageStaysOnTheTargetThatItCameFrom() {
        String in = other.queue(queue + ".in");
        other.sendAll(in, List.of("counted"));
        eventually(() -> assertThat(other.<Object>call(channel -> channel.basicGet(in, false)))
                .isNotNull());

        closing(app("key=[" + in + "]").start(Routing.class, Failing.class));

        eventually(() -> assertThat(log.with("ERROR", in, "A copy is in")).isNotEmpty());
        assertThat(Wire.text(other.take("reliable-amqp.unroutable"))).isEqualTo("counted");
    }

    /** As Spring Cloud's refresh scope: one instance for all threads, destroyed at a refresh. */
    static class RefreshScope extends SimpleThreadScope {
        private final Map<String, Object> instances = new HashMap<>();
        private final List<Runnable> destructions = new ArrayList<>();
        volatile String virtualHost = "/";

        @Override
        public synchronized Object get(String name, ObjectFactory<?> factory) {
            return instances.computeIfAbsent(name, same -> factory.getObject());
        }

        @Override
        public synchronized void registerDestructionCallback(String name, Runnable callback) {
            destructions.add(callback);
        }

        void refresh(String next) {
            List<Runnable> due;
            synchronized (this) {
                virtualHost = next;
                instances.clear();
                due = List.copyOf(destructions);
                destructions.clear();
            }
            due.forEach(Runnable::run);
        }
    }

    static class Scoped {
        @Bean
        static BeanFactoryPostProcessor scope(SimpleThreadScope scope) {
            return beans -> beans.registerScope("moving", scope);
        }

        @Bean
        @Scope(scopeName = "moving", proxyMode = ScopedProxyMode.TARGET_CLASS)
        ConnectionFactory factory(SimpleThreadScope scope) {
            return factoryFor(scope instanceof RefreshScope refresh ? refresh.virtualHost : "/");
        }
    }

    @Test
    void sendsFollowARefreshedFactory() {
        RefreshScope scope = new RefreshScope();
        closing(() -> scope.refresh("/"));
        App app = start(scope, Scoped.class);
        app.publisher().publish("", queue, "before").join();

        scope.refresh(OTHER);
        app.publisher().publish("", queue, "after").join();
        app.template().convertAndSend(queue, "after too");

        assertThat(bodies(queue)).containsExactly("before");
        assertThat(other.drain(queue)).extracting(Wire::text).containsExactly("after", "after too");
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void listenersFollowARefreshedFactoryWithTheSends(boolean springsConnectionIsLost) {
        RefreshScope scope = new RefreshScope();
        closing(() -> scope.refresh("/"));
        OnQueue listener = new OnQueue();
        App app = start(scope, Scoped.class, listener);
        eventually(() -> assertThat(wire.consumers(queue)).isOne());
        if (springsConnectionIsLost) {
            var springs = (AMQConnection)
                    app.bean(ConnectionFactory.class).createConnection().getDelegate();
            springs.getFrameHandler().close();
            eventually(() -> assertThat(springs.isOpen()).isFalse());
        }

        scope.refresh(OTHER);
        eventually(() -> assertThat(other.consumers(queue)).isOne());
        app.template().convertAndSend(queue, "after");

        eventually(() -> assertThat(listener.runs).containsExactly("after"));
    }

    @Test
    void aFactoryThatDiffersByThreadIsRefusedAtTheSend() {
        App app = start(new SimpleThreadScope(), Scoped.class);

        assertThatThrownBy(() -> app.template().convertAndSend(queue, "x"))
                .hasMessageContaining("differs from thread to thread");
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void listenersFollowAResetAfterSpringsConnectionWasLost(boolean springReconnects) {
        OnQueue listener = new OnQueue();
        App app = start(listener);
        CachingConnectionFactory factory = app.bean(CachingConnectionFactory.class);
        eventually(() -> assertThat(wire.consumers(queue)).isOne());
        var springs = (AMQConnection) factory.createConnection().getDelegate();
        springs.getFrameHandler().close();
        eventually(() -> assertThat(springs.isOpen()).isFalse());
        if (springReconnects) {
            factory.createConnection();
        }

        factory.setVirtualHost(OTHER);
        factory.resetConnection();
        app.template().convertAndSend(queue, "after");

        eventually(() -> assertThat(listener.runs).containsExactly("after"));
    }
}
