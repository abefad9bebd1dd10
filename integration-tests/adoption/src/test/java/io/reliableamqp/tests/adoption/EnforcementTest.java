package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.AcknowledgeMode;
import org.springframework.amqp.core.AnonymousQueue;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.FanoutExchange;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.listener.DirectMessageListenerContainer;
import org.springframework.context.annotation.Bean;

class EnforcementTest extends Fixture {

    @Test
    void aNonDurableQueueBeanStopsTheStart() {
        assertThat(refusal(app(), new Queue(queue, false)))
                .contains("Queue '" + queue + "'", "bean 'bean0'", "durable=false", "allow-non-durable");
    }

    @Test
    void aNonDurableExchangeBeanStopsTheStartEvenWithLazyInitialization() {
        assertThat(refusal(app("spring.main.lazy-initialization=true"), new FanoutExchange(exchange, false, false)))
                .contains("Exchange '" + exchange + "'", "bean 'bean0'", "Make it durable");
    }

    @Test
    void aNonDurableMemberOfDeclarablesStopsTheStart() {
        assertThat(refusal(app(), new Declarables(new Queue(unique("fine")), new Queue(queue, false))))
                .contains("Queue '" + queue + "'", "bean 'bean0'");
    }

    static class DeclaresNonDurable {
        @RabbitListener(
                queuesToDeclare = @org.springframework.amqp.rabbit.annotation.Queue(name = "${q}", durable = "false"))
        void on(String text) {}
    }

    @Test
    void aNonDurableQueueOfARabbitListenerStopsTheStartBeforeItIsDeclared() {
        assertThat(refusal(app(), DeclaresNonDurable.class)).contains("Queue '" + queue + "'");
        assertThat(exists(queue)).isFalse();
    }

    static class Plain {
        @RabbitListener(id = "plain", queues = "${q}")
        void on(String text) {}
    }

    @Test
    void aRabbitListenerThatNeverAcknowledgesStopsTheStartBeforeItConsumes() {
        wire.sendAll(classic(queue, Map.of()), List.of("kept"));

        assertThat(refusal(app("spring.rabbitmq.listener.simple.acknowledge-mode=none"), Plain.class))
                .contains("'plain'", queue, "NONE", "Use AUTO or MANUAL");
        assertThat(wire.depth(queue)).isOne();
    }

    static class OwnContainer {
        @Bean
        DirectMessageListenerContainer careless(ConnectionFactory factory) {
            DirectMessageListenerContainer container = new DirectMessageListenerContainer(factory);
            container.setAcknowledgeMode(AcknowledgeMode.NONE);
            container.setMessageListener(message -> {});
            return container;
        }
    }

    @Test
    void aContainerBeanThatNeverAcknowledgesStopsTheStart() {
        assertThat(refusal(app(), OwnContainer.class)).contains("'careless'", "NONE");
    }

    @Test
    void warnLogsEachOnOneLineAndStarts() {
        closing(app("reliable-amqp.enforce=warn").start(new FanoutExchange(exchange + "\nERROR forged", false, false)));

        assertThat(log.with("WARN", exchange, "durable=false"))
                .singleElement()
                .asString()
                .hasLineCount(1);
    }

    @Test
    void temporaryAndAllowedDeclarationsPassInSilence() {
        closing(app("reliable-amqp.topology.allow-non-durable=" + exchange + "*")
                .start(
                        new AnonymousQueue(),
                        new Queue(queue, false, true, false),
                        new FanoutExchange(queue, false, true),
                        new FanoutExchange(exchange + ".broadcast", false, false)));

        assertThat(log.with("durable=false", exchange)).isEmpty();
    }

    @Test
    void aReliableListenerOnATemporaryQueueIsRefusedEvenWithWarn() {
        assertThat(refusal(app("reliable-amqp.enforce=warn"), OnQueue.class, new Queue(queue, true, false, true)))
                .contains(queue, "temporary", "@RabbitListener");
    }
}
