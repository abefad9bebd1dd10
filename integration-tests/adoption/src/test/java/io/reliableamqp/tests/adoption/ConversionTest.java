package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.io.Serializable;
import java.math.BigInteger;
import java.nio.charset.Charset;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.context.annotation.Bean;
import org.springframework.messaging.handler.annotation.Header;

class ConversionTest extends Fixture {

    private static final String P = unique("conversion");

    record Order(String id, int quantity) {}

    record Legacy(String id) implements Serializable {}

    @SuppressWarnings("ArrayRecordComponent")
    record Basket(String basketId, List<Order> orders, Long cents, int[] sizes, BigInteger serial, Address address) {}

    static class Address {
        public String zipCode;
    }

    static class Readers {
        final BlockingQueue<Object> read = new LinkedBlockingQueue<>();

        @ReliableListener(queue = "${p}.long")
        void number(Long number) {
            read.add(number);
        }

        @ReliableListener(queue = "${p}.text")
        void text(String text) {
            read.add(text);
        }

        @ReliableListener(queue = "${p}.bytes")
        void bytes(byte[] bytes) {
            read.add(bytes);
        }

        @ReliableListener(queue = "${p}.order")
        void order(Order order) {
            read.add(order);
        }

        @ReliableListener(queue = "${p}.orders")
        void orders(List<Order> orders) {
            read.add(orders);
        }

        @ReliableListener(queue = "${p}.basket")
        void basket(Basket basket) {
            read.add(basket);
        }

        @ReliableListener(queue = "${p}.header")
        void header(@Header("count") int count) {
            read.add(count);
        }

        @RabbitListener(queuesToDeclare = @org.springframework.amqp.rabbit.annotation.Queue("${p}.plain"))
        void plain(Order order) {
            read.add(order);
        }

        Object next() throws InterruptedException {
            return read.poll(Conditions.PATIENCE.toSeconds(), TimeUnit.SECONDS);
        }
    }

    private static final Readers READERS = new Readers();

    @AutoClose
    private static final App APP = declared(
            App.on(NODE).with("p=" + P, "reliable-amqp.listener.max-attempts=1").start(READERS));

    static Stream<Arguments> payloads() {
        return Stream.of(
                arguments("long", 42L),
                arguments("text", "grüße"),
                arguments("bytes", new byte[] {0, -1}),
                arguments("order", new Order("ä", 2)),
                arguments("plain", new Order("ä", 2)));
    }

    @ParameterizedTest
    @MethodSource("payloads")
    void eachPayloadReachesItsListenerWithNoConverterBean(String listener, Object payload) throws Exception {
        APP.template().convertAndSend(P + "." + listener, payload);
        assertThat(READERS.next()).isEqualTo(payload);

        APP.publisher().publish("", P + "." + listener, payload).join();
        assertThat(READERS.next()).isEqualTo(payload);
    }

    @Test
    void addingTheStarterChangesNoBytesOnTheWire() {
        classic(queue, Map.of());

        for (Object payload : List.of(42L, "grüße", new byte[] {0, -1}, new Legacy("a"))) {
            APP.template().convertAndSend(queue, payload);

            Message before = new SimpleMessageConverter().toMessage(payload, new MessageProperties());
            Delivery now = wire.take(queue);
            assertThat(now.getBody()).isEqualTo(before.getBody());
            assertThat(now.getProperties().getContentType())
                    .isEqualTo(before.getMessageProperties().getContentType());
        }
    }

    @Test
    void thePublisherAndATemplateWithJsonOnSendSerializableObjectsAsJson() {
        classic(queue, Map.of());
        RabbitTemplate template =
                closing(app("reliable-amqp.json=true").start()).template();

        APP.publisher().publish("", queue, new Legacy("a")).join();
        template.convertAndSend(queue, new Legacy("b"));
        template.convertAndSend(queue, "text");

        assertThat(bodies(queue)).containsExactly("{\"id\":\"a\"}", "{\"id\":\"b\"}", "text");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            order | application/json                       |            | UTF-8      | {"id":"ä","quantity":2}
            plain | application/json                       |            | UTF-8      | {"id":"ä","quantity":2,"new":[1]}
            order | application/json; charset=utf-8        |            | UTF-8      | {"new":{},"id":"ä","quantity":2}
            order | application/json;charset="ISO-8859-1"  |            | ISO-8859-1 | {"id":"ä","quantity":2}
            plain | Application/JSON; Charset=ISO-8859-1   |            | ISO-8859-1 | {"id":"ä","quantity":2}
            order | application/json                       | utf8       | UTF-8      | {"id":"\\u00e4","quantity":"2"}
            order | application/json                       | UTF-16     | UTF-16     | {"id":"ä","quantity":2}
            order | application/vnd.shop.order+json        | identity   | UTF-8      | {"id":"ä","quantity":2.0}
            order | text/plain                             |            | UTF-8      | '\uFEFF{"id":"ä","quantity":2} '
            order |                                        |            | UTF-8      | {"id":"ä","quantity":2}
            order | application/json                       |            | UTF-8      | {"id":"ä","quantity":0.2e1}
            order | application/json                       |            | UTF-8      | {"ID":"x","id":"ä","quantity":2,"new":{"ID":1}}
            """)
    void jsonFromAnotherLanguageIsReadAsTheParametersType(
            String listener, String contentType, String encoding, Charset charset, String json) throws Exception {
        for (Map<String, Object> headers :
                List.of(Map.<String, Object>of(), Map.<String, Object>of("__TypeId__", "com.old.Renamed"))) {
            wire.send(
                    "",
                    P + "." + listener,
                    Wire.withId("m")
                            .contentType(contentType)
                            .contentEncoding(encoding)
                            .headers(headers)
                            .build(),
                    json.getBytes(charset));

            assertThat(READERS.next()).isEqualTo(new Order("ä", 2));
        }
    }

    @Test
    void jsonKeepsItsGenericTypeAndIsTakenAsItIsByAString() throws Exception {
        String json = "[{\"id\":\"a\",\"quantity\":1}]";

        wire.send("", P + ".orders", Wire.withId("m").contentType("application/json"), json);
        assertThat(READERS.next()).isEqualTo(List.of(new Order("a", 1)));

        wire.send("", P + ".text", Wire.withId("m").contentType("application/json"), json);
        assertThat(READERS.next()).isEqualTo(json);
    }

    @Test
    void aSerializedObjectIsParkedUnreadWithTheRemedy() {
        APP.template().convertAndSend(P + ".order", new Legacy("a"));

        Delivery parked = wire.take(P + ".order.dlq");
        assertThat(Wire.header(parked, "reliable-reason")).isEqualTo("unreadable");
        assertThat(Wire.header(parked, "reliable-error")).contains("serialized Java object", "reliable-amqp.json");
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "",
                "null",
                "{\"id\":\"a\",\"quantity\":1}{\"id\":\"b\",\"quantity\":1}",
                "{\"id\":\"a\",\"quantity\":4294967297}"
            })
    void jsonThatWouldBeMisreadIsParked(String json) {
        wire.send("", P + ".order", Wire.withId("m").contentType("application/json"), json);

        assertThat(Wire.header(wire.take(P + ".order.dlq"), "reliable-reason")).isEqualTo("unreadable");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', textBlock = """
            {"orders":[{"id":"a"}]}                                       | ["quantity"]
            {"orders":[{"id":"a","quantity":3.7}]}                        | ["quantity"]
            {"orders":[{"id":"a","quantity":1e999999999}]}                | ["quantity"]
            {"cents":19.99}                                               | ["cents"]
            {"cents":1.00000000000000000001}                              | ["cents"]
            {"sizes":[1,2.5]}                                             | ["sizes"]
            {"serial":0.5}                                                | ["serial"]
            {"BasketId":"b"}                                              | 'BasketId' where 'basketId' is expected
            {"basket_id":"b"}                                             | spring.jackson.property-naming-strategy
            {"address":{"zip-code":"1"}}                                  | 'zip-code' where 'zipCode' is expected
            {"orders":[{"ID":"a","id":"a","quantity":1},{"ID":"b","quantity":1}]} | 'ID' where 'id' is expected
            """)
    void aFieldThatWouldBeCutOrLeftEmptyIsParkedByName(String json, String cause) {
        wire.send("", P + ".basket", Wire.withId("m"), json);

        Delivery parked = wire.take(P + ".basket.dlq");
        assertThat(Wire.header(parked, "reliable-error")).contains(cause);
        assertThat(parked.getBody()).asString(UTF_8).isEqualTo(json);
    }

    @Test
    void aFractionInAHeaderOrASerializedBodyIsNotCutEither() throws Exception {
        for (double number : List.of(3.7, 4.0)) {
            wire.send("", P + ".header", Wire.withId("m").headers(Map.of("count", number)), "");
        }
        assertThat(READERS.next()).isEqualTo(4);
        assertThat(Wire.header(wire.take(P + ".header.dlq"), "reliable-error")).contains("3.7", "BigDecimal");

        List.of(3.7, 4.0).forEach(number -> APP.template().convertAndSend(P + ".long", number));
        assertThat(READERS.next()).isEqualTo(4L);
        assertThat(Wire.header(wire.take(P + ".long.dlq"), "reliable-error")).contains("3.7", "BigDecimal");
    }

    @Test
    void aWholeNumberWrittenWithAPointKeepsEveryDigit() throws Exception {
        wire.send("", P + ".long", Wire.withId("m").contentType("application/json"), "9007199254740993.0");

        assertThat(READERS.next()).isEqualTo(9007199254740993L);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            spring.jackson.mapper.accept-case-insensitive-properties=true | {"BasketId":"b"}
            spring.jackson.property-naming-strategy=SNAKE_CASE            | {"basket_id":"b","_cents":1}
            spring.jackson.deserialization.unwrap-root-value=true         | {"Basket":{"basketId":"b","BasketId":"b"}}
            """)
    void theApplicationsJacksonSettingsApply(String setting, String json) throws Exception {
        Readers readers = new Readers();
        closing(app("p=" + queue, setting).start(readers));

        wire.send("", queue + ".basket", Wire.withId("m"), json);

        assertThat(readers.next()).isEqualTo(new Basket("b", null, null, null, null, null));
    }

    @Test
    void aMissingNumberIsZeroIfTheApplicationSaysSo() throws Exception {
        Readers readers = new Readers();
        closing(app("p=" + queue, "spring.jackson.deserialization.FAIL_ON_NULL_FOR_PRIMITIVES=false")
                .start(readers));

        wire.send("", queue + ".order", Wire.withId("m"), "{\"id\":\"a\"}");

        assertThat(readers.next()).isEqualTo(new Order("a", 0));
    }

    @Test
    void aConverterBeanIsUsedByTheTemplateThePublisherAndListeners() {
        OnQueue listener = new OnQueue();
        App app = start(listener, new TwoBrokersTest.Backwards());
        String out = classic(queue + ".out", Map.of());

        app.template().convertAndSend(out, "one");
        app.publisher().publish("", out, "two").join();
        wire.sendAll(queue, List.of("eerht"));

        assertThat(bodies(out)).containsExactly("eno", "owt");
        eventually(() -> assertThat(listener.runs).containsExactly("three"));
    }

    static class ConverterForOneListener extends Texts {
        @Bean(defaultCandidate = false)
        static MessageConverter backwards() {
            return new TwoBrokersTest.Backwards();
        }

        @ReliableListener(queue = "${q}.backwards", converter = "backwards")
        void on(String text) {
            handle(text);
        }
    }

    @Test
    void aConverterBeanThatIsNoDefaultCandidateServesOnlyTheListenerThatNamesIt() throws Exception {
        Readers readers = new Readers();
        App app = declared(closing(app("p=" + queue).start(readers, ConverterForOneListener.class)));

        wire.sendAll(queue + ".text", List.of("one"));
        assertThat(readers.next()).isEqualTo("one");
        app.publisher().publish("", queue + ".order", new Order("a", 1)).join();
        assertThat(readers.next()).isEqualTo(new Order("a", 1));
        app.template().convertAndSend(queue + ".plain", new Order("b", 2));
        assertThat(readers.next()).isEqualTo(new Order("b", 2));
        wire.sendAll(queue + ".backwards", List.of("owt"));
        eventually(
                () -> assertThat(app.bean(ConverterForOneListener.class).runs).containsExactly("two"));
    }
}
