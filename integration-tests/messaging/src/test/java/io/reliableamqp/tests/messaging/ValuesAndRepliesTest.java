package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.Wire;
import java.time.Instant;
import java.time.LocalDate;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.springframework.messaging.MessageHeaders;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.support.MessageBuilder;

/** A value is not guessed at, and a reply is described as what it is. */
class ValuesAndRepliesTest extends OnSharedBroker {

    record Line(String sku) {}

    static class Listeners {
        final List<Object> read = seen();

        @ReliableListener(queue = "${q}")
        void on(List<Instant> times, @Header LocalDate due, @Header int count) {
            read.add(List.of(times, due, count));
        }

        @ReliableListener(queue = "${q}.copying")
        org.springframework.messaging.Message<Line> copying(String sku, MessageHeaders headers) {
            return MessageBuilder.withPayload(new Line(sku))
                    .copyHeaders(headers)
                    .build();
        }

        @ReliableListener(queue = "${q}.none")
        List<Line> none(String sku) {
            return List.of();
        }
    }

    static class Hidden {
        @SuppressWarnings("unused") // Jackson cannot see it either.
        private String sku;
    }

    static class Sku {
        final String text;

        public Sku(String text) {
            this.text = text;
        }
    }

    static class Keyed {
        final List<String> read = seen();

        @ReliableListener(queue = "${q}", idempotent = true, idempotentBy = "headers['shop'] + ':' + payload")
        void on(String number) {
            read.add(number);
        }

        @ReliableListener(queue = "${q}.hidden")
        void on(Hidden line) {}

        @ReliableListener(queue = "${q}.sku")
        void on(Sku sku) {
            read.add(sku.text);
        }
    }

    @Test
    void aKeyWithAMissingPartIsParked() {
        Keyed keyed = new Keyed();
        start(keyed, MemoryInbox.class);

        wire.send("", queue, Wire.withId("without"), "1");
        wire.send("", queue, Wire.withId("with").headers(Map.of("shop", "null")), "2");

        assertThat(Wire.header(wire.take(dlq), "reliable-error")).contains("nothing for a part", "?:");
        eventually(() -> assertThat(copy(keyed.read)).containsExactly("2"));
    }

    @Test
    void jsonThatWouldFillNothingOrIsEncodedTwiceIsParked() {
        Keyed keyed = new Keyed();
        start(keyed, MemoryInbox.class);

        wire.send("", queue + ".hidden", Wire.withId("m"), "{\"sku\":\"a\"}");
        wire.send("", queue + ".sku", Wire.withId("m"), "\"{\\\"text\\\":\\\"a\\\"}\"");
        wire.send("", queue + ".sku", Wire.withId("m"), "\"b\"");

        assertThat(Wire.header(wire.take(queue + ".hidden.dlq"), "reliable-error"))
                .contains("none of the body's fields");
        assertThat(Wire.header(wire.take(queue + ".sku.dlq"), "reliable-error")).contains("encode it once");
        eventually(() -> assertThat(copy(keyed.read)).containsExactly("b"));
    }

    private void send(String times, String due, String count) {
        wire.send("", queue, Wire.withId("m").headers(Map.of("due", due, "count", count)), times);
    }

    @Test
    void aDateOrANumberThatCouldMeanSomethingElseIsParked() {
        Listeners listeners = new Listeners();
        start(listeners);

        send("[1798884930000.0]", "2027-01-02", "1");
        send("[-315619200000]", "2027-01-02", "1");
        send("[]", "1/2/27", "1");
        send("[]", "2027-01-02", "1 2");
        send("[-1.5]", "2027-01-02", " 12 ");

        List<Delivery> parked = wire.take(dlq, 4);
        assertThat(parked)
                .map(each -> Wire.header(each, "reliable-error"))
                .zipSatisfy(
                        List.of("For milliseconds", "For milliseconds", "1/2/27", "not one number"),
                        (error, cause) -> assertThat(error).contains(cause));
        eventually(() -> assertThat(copy(listeners.read))
                .containsExactly(List.of(List.of(Instant.ofEpochMilli(-1500)), LocalDate.of(2027, 1, 2), 12)));
    }

    @Test
    void headersCopiedFromTheRequestDoNotDescribeTheReply() {
        start(new Listeners());
        String replies = wire.queue(queue + ".replies");

        wire.send(
                "",
                queue + ".copying",
                Wire.withId("m")
                        .replyTo(replies)
                        .type("Sku")
                        .contentType("text/plain")
                        .contentEncoding("UTF-8")
                        .headers(Map.of("__TypeId__", "Sku", "tenant", "acme")),
                "a");

        Delivery reply = wire.take(replies);
        assertThat(reply.getProperties().getContentType()).isEqualTo("application/json");
        assertThat(reply.getProperties().getContentEncoding()).isNull();
        assertThat(reply.getProperties().getType()).isEqualTo("Line");
        assertThat(reply.getProperties().getHeaders()).containsKey("tenant").doesNotContainKey("__TypeId__");
    }

    @Test
    void anEmptyListIsJsonWhereAFullOneWouldBe() {
        start(new Listeners());
        String replies = wire.queue(queue + ".replies");

        wire.send("", queue + ".none", Wire.withId("m").replyTo(replies), "a");

        assertThat(Wire.text(wire.take(replies))).isEqualTo("[]");
    }
}
