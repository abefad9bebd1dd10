package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;
import org.springframework.messaging.handler.annotation.SendTo;

class TwoBrokersTest extends Fixture {

    /** Text, written backwards. */
    static class Backwards implements MessageConverter {
        @Override
        public Message toMessage(Object payload, MessageProperties properties) {
            return new Message(
                    new StringBuilder(payload.toString()).reverse().toString().getBytes(UTF_8), properties);
        }

        @Override
        public Object fromMessage(Message message) {
            return new StringBuilder(new String(message.getBody(), UTF_8))
                    .reverse()
                    .toString();
        }
    }

    static class Second {
        @Bean
        @Primary
        CachingConnectionFactory first() {
            return new CachingConnectionFactory(NODE.connectionFactory());
        }

        @Bean
        CachingConnectionFactory second(@Value("${q}") String virtualHost) {
            CachingConnectionFactory factory = first();
            factory.setVirtualHost(virtualHost);
            return factory;
        }

        @Bean
        @Primary
        MessageConverter usual() {
            return new SimpleMessageConverter();
        }

        @Bean
        MessageConverter backwards() {
            return new Backwards();
        }
    }

    static class OnSecond extends Texts {
        @ReliableListener(queue = "${q}", exchange = "${x}", connectionFactory = "second", converter = "backwards")
        @SendTo("${q}.out")
        String on(String text) {
            handle(text);
            return "reply";
        }
    }

    @Test
    void topologyRetriesRepliesAndDeadLettersStayOnTheListenersOwnBroker() throws Exception {
        NODE.ctl("eval", """
                ok = rabbit_vhost:add(<<"%1$s">>, <<"test">>),
                ok = rabbit_auth_backend_internal:set_permissions(
                    <<"guest">>, <<"%1$s">>, <<".*">>, <<".*">>, <<".*">>, <<"test">>).
                """.formatted(queue));
        var client = NODE.connectionFactory();
        client.setVirtualHost(queue);
        Wire second = closing(new Wire(client));
        String out = second.queue(queue + ".out");
        String configured = unique("configured");
        OnSecond listener = new OnSecond();
        closing(app("reliable-amqp.topology.queues[0].name=" + configured).start(Second.class, listener));
        eventually(() -> assertThat(second.consumers(queue)).isOne());

        second.send(exchange, "key", Wire.withId("m1"), "doog");
        second.send(exchange, "key", Wire.withId("m2"), "dab");

        assertThat(Wire.text(second.take(dlq))).isEqualTo("dab");
        assertThat(Wire.text(second.take(out))).isEqualTo("ylper");
        assertThat(listener.runs).containsExactly("good", "bad", "bad");
        assertThat(List.of(queue, dlq, queue + ".retry.100ms")).noneMatch(this::exists);
        eventually(() -> assertThat(exists(configured)).isTrue());
        assertThatThrownBy(() -> second.depth(configured)).hasStackTraceContaining("NOT_FOUND");
    }

    @Test
    void anUnknownFactoryOrConverterStopsTheStartAndNamesTheChoices() {
        String own = "reliable-amqp.listeners." + queue;

        assertThat(refusal(app(own + ".connection-factory=third"), Second.class, OnQueue.class))
                .contains("'third'", "first, second");
        assertThat(refusal(app(own + ".converter=xml"), Second.class, OnQueue.class))
                .contains("'xml'", "usual, backwards");
    }
}
