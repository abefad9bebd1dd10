package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.Locale;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.springframework.messaging.handler.annotation.SendTo;

class ReplyTest extends Fixture {

    static class Shouting extends Texts {
        @ReliableListener(queue = "${q}")
        @SendTo("${x}/shouted")
        String on(String text) {
            handle(text);
            return text.toUpperCase(Locale.ROOT);
        }
    }

    final Shouting shouting = new Shouting();

    @Test
    void aReplyGoesToReplyToAndOtherwiseToSendTo() {
        String out = classic(queue + ".out", Map.of());
        String asked = classic(queue + ".asked", Map.of());
        wire.bind(out, exchange, "shouted");
        App app = start(shouting);

        wire.send("", queue, Wire.withId("m1"), "one");
        wire.send("", queue, Wire.withId("m2").replyTo(asked).correlationId("c2"), "two");

        Delivery first = wire.take(out);
        assertThat(Wire.text(first)).isEqualTo("ONE");
        assertThat(first.getProperties().getCorrelationId()).isEqualTo("m1");
        assertThat(first.getProperties().getDeliveryMode()).isEqualTo(2);
        Delivery second = wire.take(asked);
        assertThat(Wire.text(second)).isEqualTo("TWO");
        assertThat(second.getProperties().getCorrelationId()).isEqualTo("c2");
        assertAllSettled(app);
    }

    @Test
    void aRequestWhoseReplyIsNotConfirmedIsNotAcknowledgedButParked() {
        start(shouting);

        wire.send("", queue, Wire.withId("m1"), "one");

        Delivery parked = wire.take(dlq);
        assertThat(Wire.text(parked)).isEqualTo("one");
        assertThat(Wire.header(parked, "reliable-error")).contains(exchange);
    }

    @Test
    void aRequesterThatHasGoneAwayDoesNotMakeTheHandlerRunAgain() throws Exception {
        wire.queue(queue);
        try (Wire requester = new Wire(NODE)) {
            requester.call(channel -> {
                channel.basicConsume("amq.rabbitmq.reply-to", true, (tag, reply) -> {}, tag -> {});
                channel.basicPublish(
                        "",
                        queue,
                        Wire.withId("m").replyTo("amq.rabbitmq.reply-to").build(),
                        "direct".getBytes(UTF_8));
                eventually(() -> assertThat(wire.depth(queue)).isOne());
                return true;
            });
        }
        wire.send("", queue, Wire.withId("m").replyTo(unique("gone")), "queue");
        wire.send("", queue, Wire.withId("m").replyTo(unique("gone") + "/key"), "exchange");

        App app = closing(app("reliable-amqp.listener.max-attempts=1").start(shouting));

        eventually(() -> assertThat(shouting.runs).containsExactly("direct", "queue", "exchange"));
        assertAllSettled(app);
        assertThat(wire.depth(dlq)).isZero();
    }
}
