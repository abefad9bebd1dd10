package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.SendOptions;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.ExchangeBuilder;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.context.annotation.Bean;

/** What may excuse a send that no queue takes, and what else one send can be given. */
class SendOptionsTest extends Fixture {
    private static final String DELAYED = unique("delayed");

    static class DelayedExchange {
        /** The test broker has no plugin. A topic exchange with no binding returns every message just as its does. */
        @Bean
        static Exchange delayed() {
            return ExchangeBuilder.topicExchange(DELAYED)
                    .delayed()
                    .suppressDeclaration()
                    .build();
        }
    }

    @AutoClose
    private static final App APP = App.on(NODE).start(DelayedExchange.class);

    private final RabbitTemplate template = APP.template();

    private static MessagePostProcessor header(String name, Object value) {
        return message -> MessageBuilder.withBody(message.getBody())
                .setHeader(name, value)
                .build();
    }

    @Test
    void allowUnroutableExcusesThatSendAlone() {
        template.convertAndSend("amq.topic", queue, "x", SendOptions.allowUnroutable());
        template.convertAndSend(exchange, "gone", "x", SendOptions.allowUnroutable());
        APP.publisher()
                .publish(
                        "amq.topic",
                        queue,
                        "x",
                        SendOptions.key(1).and(SendOptions.allowUnroutable()).and(header("a", "b")))
                .join();

        assertThatThrownBy(() -> template.convertAndSend("amq.topic", queue, "x"))
                .isInstanceOf(UnroutableException.class)
                .hasMessageContaining("SendOptions.allowUnroutable()");
    }

    @Test
    void aForwardedMessageInheritsNoOption() {
        classic(queue, Map.of());
        SendOptions options =
                SendOptions.allowUnroutable().and(SendOptions.key("order 7")).and(header("own", "kept"));
        RabbitTemplate unprotected = new RabbitTemplate(template.getConnectionFactory());

        for (RabbitTemplate first : List.of(template, unprotected)) {
            first.convertAndSend("", queue, "x", options);
            eventually(() -> assertThat(wire.depth(queue)).isOne());
            Message received = template.receive(queue);
            assertThat(received.getMessageProperties().getHeaders()).containsValue("order 7");

            assertThatThrownBy(() -> template.send("amq.topic", queue, received))
                    .isInstanceOf(UnroutableException.class);
            template.send(queue, received);
            assertThat(wire.take(queue).getProperties().getHeaders()).containsOnlyKeys("own");
        }
    }

    @Test
    void aDelayExcusesAReturnOnlyOnAnExchangeThatIsDeclaredAsThePlugins() {
        wire.bind(classic(queue, Map.of()), DELAYED, "other");

        for (Object delay : List.of(1000, 1000L, "1000")) {
            template.convertAndSend(DELAYED, "later", "x", header("x-delay", delay));
            assertThatThrownBy(() -> template.convertAndSend("amq.topic", queue, "x", header("x-delay", delay)))
                    .isInstanceOf(UnroutableException.class);
        }
        // The plugin routes these at once.
        for (Object delay : List.of(0, "-1", "soon", 1L << 32)) {
            assertThatThrownBy(() -> template.convertAndSend(DELAYED, "now", "x", header("x-delay", delay)))
                    .isInstanceOf(UnroutableException.class);
        }
    }

    /** Instances restored from one checkpoint share all that the JVM had drawn or counted before it. */
    @Test
    void noPartOfAMessageIdIsDrawnBeforeItsSend() {
        classic(queue, Map.of());
        Wire.ids(20).forEach(body -> template.convertAndSend(queue, body));

        List<UUID> ids =
                Wire.idsOf(wire.drain(queue)).stream().map(UUID::fromString).toList();
        assertThat(ids).hasSize(20).extracting(UUID::getMostSignificantBits).doesNotHaveDuplicates();
        assertThat(ids).extracting(id -> id.getLeastSignificantBits() >>> 16).doesNotHaveDuplicates();
    }
}
