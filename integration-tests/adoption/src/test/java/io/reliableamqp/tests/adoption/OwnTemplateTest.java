package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Wire.unique;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.RefusedException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.MessageDeliveryMode;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Scope;
import org.springframework.scheduling.concurrent.SimpleAsyncTaskScheduler;

/** The application's own templates, set up as applications do. */
class OwnTemplateTest extends Fixture {

    static class Templates {
        /** A new one for each test. */
        @Bean
        @Scope("prototype")
        RabbitTemplate own(ConnectionFactory factory) {
            return new RabbitTemplate(factory);
        }
    }

    @AutoClose
    private static final App APP = App.on(NODE)
            .with("reliable-amqp.publisher.allow-unroutable=amq.topic")
            .start(Templates.class);

    final RabbitTemplate template = APP.template();
    final List<String> calls = new CopyOnWriteArrayList<>();

    @BeforeEach
    void declare() {
        classic(queue, Map.of());
    }

    @Test
    void callbacksAndFuturesFireOncePerSendWithTheFinalOutcome() {
        template.setConfirmCallback((correlation, ack, cause) -> calls.add(correlation.getId() + " " + ack));
        template.setReturnsCallback(returned ->
                calls.add("returned " + new String(returned.getMessage().getBody(), UTF_8)));
        CorrelationData unroutable = new CorrelationData("unroutable");
        CorrelationData refused = new CorrelationData("refused");

        template.convertAndSend("", queue, "a", new CorrelationData("stored"));
        assertThatThrownBy(() -> template.convertAndSend("", unique("nowhere"), "b", unroutable))
                .isInstanceOf(UnroutableException.class);
        assertThatThrownBy(() -> template.convertAndSend(exchange, "key", "c", refused))
                .isInstanceOf(RefusedException.class);
        template.convertAndSend("amq.topic", "nobody", "d", new CorrelationData("allowed"));

        assertThat(calls)
                .containsExactly(
                        "stored true", "returned b", "unroutable true", "refused false", "returned d", "allowed true");
        assertThat(unroutable.getReturned().getReplyText()).isEqualTo("NO_ROUTE");
        assertThat(refused.getFuture()).isCompletedWithValueMatching(confirm -> !Boot.isAck(confirm));
    }

    @Test
    void aCallbackMaySendAndMayThrow() {
        template.setReturnsCallback(returned -> template.send(queue, returned.getMessage()));
        template.setConfirmCallback((correlation, ack, cause) -> {
            throw new IllegalStateException("careless callback");
        });

        template.convertAndSend("amq.topic", "nobody", "rescued");

        assertThat(bodies(queue)).containsExactly("rescued");
    }

    @Test
    void defaultsAndPostProcessorsStillApply() {
        wire.bind(queue, exchange, "usual");
        template.setExchange(exchange);
        template.setRoutingKey("usual");
        template.setBeforePublishPostProcessors(message ->
                MessageBuilder.fromMessage(message).setHeader("every", "yes").build());
        template.setCorrelationDataPostProcessor((message, given) -> new CorrelationData("made"));
        template.setConfirmCallback((correlation, ack, cause) -> calls.add(correlation.getId()));

        template.convertAndSend(
                (Object) "text",
                message -> MessageBuilder.fromMessage(message)
                        .setHeader("this", "yes")
                        .build());

        Delivery sent = wire.take(queue);
        assertThat(List.of(Wire.header(sent, "every"), Wire.header(sent, "this")))
                .containsOnly("yes");
        assertThat(calls).containsExactly("made");
    }

    @Test
    void aRetryTemplateDoesNotRepeatOurRetries() {
        Boot.retrySends(template);
        template.setBeforePublishPostProcessors(message -> {
            calls.add("prepared");
            return message;
        });

        template.convertAndSend(queue, "once");
        assertThatThrownBy(() -> template.convertAndSend(unique("nowhere"), "x"))
                .isInstanceOf(UnroutableException.class);

        assertThat(calls).hasSize(2);
        assertThat(bodies(queue)).containsExactly("once");
    }

    @Test
    void oneMessageObjectSentSixTimesGetsSixIdsAndIsLeftAsItWas() {
        Message message = MessageBuilder.withBody(new byte[] {1})
                .setDeliveryMode(MessageDeliveryMode.NON_PERSISTENT)
                .build();

        for (int i = 0; i < 2; i++) {
            template.send(queue, message);
            template.convertAndSend(queue, message);
            APP.publisher().publish("", queue, message).join();
        }

        List<Delivery> sent = wire.drain(queue);
        assertThat(Wire.idsOf(sent)).hasSize(6).doesNotContainNull().doesNotHaveDuplicates();
        assertThat(sent).allMatch(each -> each.getProperties().getDeliveryMode() == 2);
        assertThat(message.getMessageProperties().getMessageId()).isNull();
        assertThat(message.getMessageProperties().getDeliveryMode()).isEqualTo(MessageDeliveryMode.NON_PERSISTENT);
    }

    @Test
    void theFinalSetConnectionFactoryTakesEffect() {
        TcpProxy proxy = closing(NODE.proxy());
        CachingConnectionFactory other = new CachingConnectionFactory(proxy.connectionFactory());
        closing(other::destroy);

        template.setConnectionFactory(other);
        template.convertAndSend(queue, "by the other way");

        assertThat(template.getConnectionFactory()).isSameAs(other);
        assertThat(proxy.openConnections()).isPositive();
        assertThat(wire.take(queue).getProperties().getMessageId()).isNotNull();
    }

    /** Spring warns once for each class. */
    static class FirstOfItsClass extends RabbitTemplate {
        FirstOfItsClass(ConnectionFactory factory) {
            super(factory);
        }
    }

    @Test
    void aSubclassKeepsItsTypeAndIsProtectedWithNoWarning() {
        FirstOfItsClass subclass = start(FirstOfItsClass.class).bean(FirstOfItsClass.class);

        assertThatThrownBy(() -> subclass.convertAndSend(unique("nowhere"), "x"))
                .isInstanceOf(UnroutableException.class);
        assertThat(log.with("WARN", "setConnectionFactory")).isEmpty();
    }

    static class Overriding extends RabbitTemplate {
        Overriding(ConnectionFactory factory) {
            super(factory);
        }

        @Override
        public void send(String exchange, String routingKey, Message message, CorrelationData correlation) {
            super.send(exchange, "prefix." + routingKey, message, correlation);
        }
    }

    static class SendingOnThis extends RabbitTemplate {
        SendingOnThis(ConnectionFactory factory) {
            super(factory);
        }

        void announce(List<Object> orders) {
            orders.forEach(this::convertAndSend);
        }
    }

    static class Batching extends BatchingRabbitTemplate {
        Batching(ConnectionFactory factory) {
            super(factory, new SimpleBatchingStrategy(2, 1000, 90_000), new SimpleAsyncTaskScheduler());
        }
    }

    @ParameterizedTest
    @ValueSource(classes = {Overriding.class, SendingOnThis.class, Batching.class})
    void aTemplateThatCannotBeProtectedIsRefusedUnlessExcluded(Class<?> type) {
        String name = "ownTemplateTest." + type.getSimpleName();

        assertThat(refusal(app(), type)).contains(name, "reliable-amqp.publisher.exclude-templates");
    }
}
