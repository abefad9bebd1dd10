package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Wire.unique;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.annotation.JsonAlias;
import com.fasterxml.jackson.annotation.JsonSubTypes;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import com.fasterxml.jackson.annotation.JsonTypeName;
import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.impl.LongStringHelper;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.SendOptions;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.io.ByteArrayOutputStream;
import java.io.Serializable;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.DayOfWeek;
import java.time.Instant;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Date;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.zip.Deflater;
import java.util.zip.DeflaterOutputStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.amqp.support.postprocessor.DeflaterPostProcessor;
import org.springframework.amqp.support.postprocessor.GZipPostProcessor;
import org.springframework.amqp.support.postprocessor.ZipPostProcessor;
import org.springframework.context.annotation.Bean;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.Headers;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.util.SerializationUtils;
import tools.jackson.databind.annotation.JsonDeserialize;

/** A handler gets the value that the sender meant, or the message is parked with the cause and the remedy. */
class ForeignMessagesTest extends Fixture {

    private static final String P = unique("foreign");
    private static final String JSON = "application/json";
    private static final String SERIALIZED = MessageProperties.CONTENT_TYPE_SERIALIZED_OBJECT;
    private static final BlockingQueue<Object> READ = new LinkedBlockingQueue<>();

    record Order(@JsonAlias("number") String orderId, LocalDate due) {
        Order(String orderId) {
            this(orderId, null);
        }
    }

    record Envelope<T>(List<String> messageType, T message) {}

    @JsonTypeInfo(use = JsonTypeInfo.Id.NAME, property = "kind")
    @JsonSubTypes({@JsonSubTypes.Type(Paid.class)})
    sealed interface Event {}

    @JsonTypeName("paid")
    record Paid(int cents) implements Event {}

    sealed interface Payment extends Serializable {}

    record Card(String number) implements Payment {}

    record Entity(UUID id, List<Payment> payments, Map<String, Object> extras) implements Serializable {}

    record Stranger() implements Serializable {}

    /** As Lombok's {@code @Jacksonized} makes it. */
    @JsonDeserialize(builder = Built.Builder.class)
    @com.fasterxml.jackson.databind.annotation.JsonDeserialize(builder = Built.Builder.class)
    static final class Built {
        final String orderId;

        Built(String orderId) {
            this.orderId = orderId;
        }

        static final class Builder {
            private String orderId;

            public Builder withOrderId(String orderId) {
                this.orderId = orderId;
                return this;
            }

            public Built build() {
                return new Built(orderId);
            }
        }
    }

    @JsonDeserialize(as = PlainOrder.class)
    @com.fasterxml.jackson.databind.annotation.JsonDeserialize(as = PlainOrder.class)
    interface AbstractOrder {
        String orderId();
    }

    record PlainOrder(String orderId) implements AbstractOrder {}

    abstract static class Base<T> {
        @ReliableListener(queue = "${p}.order")
        void one(T item) {
            READ.add(item);
        }

        @ReliableListener(queue = "${p}.orders")
        void many(List<? extends T> items) {
            READ.add(items);
        }

        @ReliableListener(queue = "${p}.envelope")
        void wrapped(Envelope<T> envelope) {
            READ.add(envelope.message());
        }

        @ReliableListener(queue = "${p}.jackson", converter = "jackson")
        CompletableFuture<List<T>> echo(Optional<List<T>> items) {
            READ.add(items.orElseThrow());
            return CompletableFuture.completedFuture(items.orElseThrow());
        }

        @ReliableListener(queue = "${p}.echo")
        List<T> echo(T item) {
            return List.of(item);
        }
    }

    static class Readers extends Base<Order> {
        @Bean(defaultCandidate = false)
        static MessageConverter jackson() {
            return Boot.jsonConverter();
        }

        @Bean(defaultCandidate = false)
        static MessageConverter simple() {
            return new SimpleMessageConverter();
        }

        @Bean(defaultCandidate = false)
        static MessageConverter oneByte() {
            return new OneByte();
        }

        @ReliableListener(queue = "${p}.ticks", converter = "oneByte")
        void on(Tick tick) {
            READ.add(tick);
        }

        @ReliableListener(queue = "${p}.text")
        @ReliableListener(queue = "${p}.simple-text", converter = "simple")
        void text(String text) {
            READ.add(text);
        }

        @ReliableListener(queue = "${p}.simple-long", converter = "simple")
        void number(long number) {
            READ.add(number);
        }

        @ReliableListener(queue = "${p}.simple-list", converter = "simple")
        void numbers(List<Integer> numbers) {
            READ.add(numbers);
        }

        @ReliableListener(queue = "${p}.instants")
        void instants(List<Instant> instants) {
            READ.add(instants);
        }

        @ReliableListener(queue = "${p}.relay")
        @SendTo("#{new org.springframework.amqp.core.Queue('${p}.text')}")
        String relay(String text) {
            return text;
        }

        @ReliableListener(queue = "${p}.built")
        void built(Built order) {
            READ.add(String.valueOf(order.orderId));
        }

        @ReliableListener(queue = "${p}.abstract")
        void implemented(AbstractOrder order) {
            READ.add(String.valueOf(order.orderId()));
        }

        @ReliableListener(queue = "${p}.entity")
        void entity(Entity entity) {
            READ.add(entity);
        }

        @ReliableListener(queue = "${p}.any")
        void any(Object any) {
            READ.add(any);
        }

        @ReliableListener(queue = "${p}.headers")
        void headers(
                @Header String tenant, @Header Optional<Integer> count, @Header List<String> tags, @Header byte[] raw) {
            READ.add(List.of(tenant, count, tags, ByteBuffer.wrap(raw)));
        }

        @ReliableListener(queue = "${p}.id", orderBy = "headers['id'].toUpperCase()")
        void id(@Header String id, @Header Optional<Long> timestamp, @Headers Map<String, Object> all) {
            READ.add(List.of(id, timestamp, all.get("contentType"), all.get("priority")));
        }
    }

    @AutoClose
    private static final App APP = declared(
            App.on(NODE).with("p=" + P, "reliable-amqp.listener.max-attempts=1").start(Readers.class));

    private static Object next() throws InterruptedException {
        return READ.poll(Conditions.PATIENCE.toSeconds(), TimeUnit.SECONDS);
    }

    private void send(String listener, String contentType, String encoding, byte[] body) {
        BasicProperties properties = Wire.withId("m")
                .contentType(contentType)
                .contentEncoding(encoding)
                .build();
        wire.send("", P + "." + listener, properties, body);
    }

    private void sendJson(String listener, String json) {
        send(listener, JSON, null, bytes(json));
    }

    private void sendHeaders(String listener, Map<String, Object> headers) {
        wire.send("", P + "." + listener, Wire.withId("m").headers(headers), "");
    }

    private void assertParked(String listener, String... causeAndRemedy) {
        Delivery parked = wire.take(P + "." + listener + ".dlq");
        assertThat(Wire.header(parked, "reliable-reason")).isEqualTo("unreadable");
        assertThat(Wire.header(parked, "reliable-error")).contains(causeAndRemedy);
    }

    private static byte[] bytes(String text) {
        return text.getBytes(UTF_8);
    }

    private static byte[] gzip(byte[] body) {
        return new GZipPostProcessor().postProcessMessage(new Message(body)).getBody();
    }

    @Test
    void anEnvelopeIsParkedAlsoWhereABuilderOrAnImplementationIsFilled() throws Exception {
        for (String listener : List.of("built", "abstract")) {
            sendJson(listener, "{\"message\":{\"orderId\":\"6\"}}");
            sendJson(listener, "{\"note\":\"new\",\"orderId\":\"7\"}");

            assertThat(next()).isEqualTo("7");
            assertParked(listener, "none of the body's fields [message]");
        }
    }

    @Test
    void aBodyDeflatedWithADictionaryIsNotTakenForAnEmptyOne() throws Exception {
        Deflater deflater = new Deflater();
        deflater.setDictionary(bytes("order"));
        ByteArrayOutputStream body = new ByteArrayOutputStream();
        try (DeflaterOutputStream out = new DeflaterOutputStream(body, deflater)) {
            out.write(bytes("order 7"));
        }
        deflater.end();

        send("text", "text/plain", "deflate", body.toByteArray());

        assertParked("text", "preset dictionary", "byte[]");
    }

    @Test
    void bytesInAHeaderAreTextUnlessTheParameterAsksForBytes() throws Exception {
        byte[] binary = {-1, 0, -2};
        Map<String, Object> headers = new HashMap<>(
                Map.of("tenant", bytes("äcme"), "count", bytes("7"), "tags", List.of(bytes("a"), "b"), "raw", "1,2"));
        sendHeaders("headers", headers);
        assertThat(next()).isEqualTo(List.of("äcme", Optional.of(7), List.of("a", "b"), ByteBuffer.wrap(bytes("1,2"))));

        headers.put("raw", LongStringHelper.asLongString(binary));
        sendHeaders("headers", headers);
        assertThat(((List<?>) next()).get(3)).isEqualTo(ByteBuffer.wrap(binary));

        for (Object garbled : List.of(binary, LongStringHelper.asLongString(binary))) {
            headers.put("tenant", garbled);
            sendHeaders("headers", headers);
            assertParked("headers", "not valid UTF-8", "byte[]");
        }

        headers.putAll(Map.of("tenant", "acme", "count", List.of(1, 2)));
        sendHeaders("headers", headers);
        assertParked("headers", "2 values", "Declare a List");
    }

    @Test
    void bytesThatAConverterLeavesAreText() throws Exception {
        send("simple-long", null, null, bytes("42"));
        assertThat(next()).isEqualTo(42L);

        send("simple-long", null, null, bytes("many"));
        assertParked("simple-long", "does not fit long", "many");

        sendJson("simple-list", "[1,2]");
        assertParked("simple-list", "left the body as bytes", "another converter");
    }

    @Test
    void headersAndKeysAreWhatTheSenderSent() throws Exception {
        sendHeaders("id", Map.of("id", bytes("a"), "timestamp", 5L, "contentType", "x/y", "priority", "high"));
        assertThat(next()).isEqualTo(List.of("a", Optional.of(5L), "x/y", "high"));

        sendHeaders("id", Map.of("id", "b", "contentType", "x/y", "priority", 1));
        assertThat(next()).isEqualTo(List.of("b", Optional.empty(), "x/y", 1));

        sendHeaders("id", Map.of());
        assertParked("id", "null");
    }

    @Test
    void anObjectOfWhichNoFieldIsKnownIsParked() throws Exception {
        String envelope = "{\"messageType\":[\"urn:message:Order\"],\"message\":{\"orderId\":\"7\"}}";
        sendJson("order", envelope);
        assertParked("order", "none of the body's fields [messageType, message]", "envelope");
        sendJson("orders", "[{\"orderId\":\"1\",\"message\":{}},null," + envelope + "]");
        assertParked("orders", "none of the body's fields");

        sendJson("envelope", envelope);
        assertThat(next()).isEqualTo(new Order("7"));
        sendJson("orders", "[{},{\"new\":[{}],\"number\":\"7\"},{\"new\":1,\"orderId\":null}]");
        assertThat(next()).isEqualTo(List.of(new Order(null), new Order("7"), new Order(null)));
    }

    @Test
    void whatSpringCompressesIsUnpacked() throws Exception {
        MessagePostProcessor twice =
                SendOptions.key(1).and(new GZipPostProcessor()).and(new ZipPostProcessor());
        for (MessagePostProcessor packer :
                List.of(new GZipPostProcessor(), new ZipPostProcessor(), new DeflaterPostProcessor(), twice)) {
            for (String listener : List.of(".text", ".simple-text")) {
                APP.template().convertAndSend(P + listener, (Object) "grüße", packer);
                assertThat(next()).isEqualTo("grüße");
            }
            APP.template().convertAndSend(P + ".order", new Order("7"), packer);
            assertThat(next()).isEqualTo(new Order("7"));
        }
        send("text", "text/plain; charset=ISO-8859-1", "GZIP", gzip("ä".getBytes(ISO_8859_1)));
        assertThat(next()).isEqualTo("ä");
    }

    @Test
    void whatCannotBeUnpackedIsParked() {
        send("text", "text/plain; charset=utf-8", "br", bytes("abc"));
        assertParked("text", "'br'", "byte[]");
        send("text", "text/plain", "gzip", Arrays.copyOf(gzip(bytes("abc")), 14));
        assertParked("text", "cannot be unpacked as gzip");
        send("text", "text/plain", "zip", bytes("abc"));
        assertParked("text", "cannot be unpacked as zip");

        // Members of a gzip file may follow each other.
        byte[] member = gzip(new byte[1 << 20]);
        ByteBuffer large = ByteBuffer.allocate(65 * member.length);
        Collections.nCopies(65, member).forEach(large::put);
        send("text", "text/plain", "gzip", large.array());
        assertParked("text", "more than 64 MiB");
    }

    @Test
    void textThatIsNotValidInItsCharsetIsParked() throws Exception {
        for (String listener : List.of("text", "simple-text")) {
            send(listener, "text/plain", null, "grüße".getBytes(ISO_8859_1));
            assertParked(listener, "not valid UTF-8", "charset=");
            send(listener, "text/plain; charset=ISO-8859-1", null, "grüße".getBytes(ISO_8859_1));
            assertThat(next()).isEqualTo("grüße");
            send(listener, "text/plain", null, bytes("\uFFFD"));
            assertThat(next()).isEqualTo("\uFFFD");
        }
        for (String listener : List.of("orders", "jackson")) {
            send(listener, JSON, null, "[{\"orderId\":\"ä\"}]".getBytes(ISO_8859_1));
            assertParked(listener, "not valid UTF-8");
        }
        send("order", JSON + ";charset=us-ascii", null, bytes("{\"orderId\":\"ä\"}"));
        assertParked("order", "not valid US-ASCII");
    }

    @Test
    void anErrorTellsBrokenJsonFromABadValue() {
        sendJson("order", "{\"due\":\"2.1.2027\"}");
        assertParked("order", "The JSON does not fit", "[\"due\"]", "2.1.2027", "@JsonFormat");
        sendJson("order", "{\n\"due\" 1}");
        assertParked("order", "not JSON", "line 2");
        sendJson("order", "");
        assertParked("order", "empty", "Optional");
    }

    @Test
    void aNumberThatWouldBeADateAfterTheYear9999IsParked() throws Exception {
        sendJson("order", "{\"due\":20270304}");
        assertParked("order", "20270304 would be +57468-03-17");
        for (String millis : List.of("[1798884930000]", "[\"1798884930000\"]")) {
            sendJson("instants", millis);
            assertParked("instants", "For milliseconds");
        }

        sendJson("instants", "[60, \"" + Instant.MAX + "\"]");
        assertThat(next()).isEqualTo(List.of(Instant.ofEpochSecond(60), Instant.MAX));
    }

    @Test
    void aListInAReplyKeepsTheTypeOfItsItems() throws Exception {
        classic(queue, Map.of());
        BasicProperties.Builder asking = Wire.withId("m").contentType(JSON).replyTo(queue);

        wire.send("", P + ".jackson", asking, "[{\"orderId\":\"7\"}]");
        assertThat(next()).isEqualTo(List.of(new Order("7")));
        assertThat(Wire.header(wire.take(queue), "__ContentTypeId__")).isEqualTo(Order.class.getName());

        wire.send("", P + ".echo", asking, "{\"orderId\":\"7\"}");
        assertThat(Wire.text(wire.take(queue))).isEqualTo("[{\"orderId\":\"7\",\"due\":null}]");
    }

    @Test
    void aQueueInSendToGivesItsName() throws Exception {
        send("relay", null, null, bytes("passed on"));

        assertThat(next()).isEqualTo("passed on");
    }

    @Test
    void jsonNamesItsTypeAndThatOfEachItem() {
        classic(queue, Map.of());
        String paid = "{\"kind\":\"paid\",\"cents\":1}";
        MessagePostProcessor named = message -> {
            message.getMessageProperties().setType("mine");
            return message;
        };

        APP.publisher().publish("", queue, new Paid(1)).join();
        APP.publisher().publish("", queue, List.of(new Paid(1))).join();
        APP.template().convertAndSend(queue, Map.of("a", Arrays.asList(new Paid(1), null, 2)));
        APP.template().convertAndSend(queue, new Paid(1), named);

        assertThat(wire.take(queue, 4))
                .map(each -> each.getProperties().getType() + " " + Wire.text(each))
                .containsExactly(
                        "Paid " + paid, "List [" + paid + "]", "Map {\"a\":[" + paid + ",null,2]}", "mine " + paid);
    }

    @Test
    void whatTheTemplateSerializesTheListenerReads() throws Exception {
        Entity entity = new Entity(UUID.randomUUID(), List.of(new Card("4")), Map.of("at", Instant.EPOCH));
        APP.template().convertAndSend(P + ".entity", entity);
        assertThat(next()).isEqualTo(entity);

        for (Object value : List.of(
                UUID.randomUUID(),
                true,
                new int[] {1},
                new String[][] {{"a"}},
                new ArrayList<>(List.of(new BigDecimal("1.5"), Date.from(Instant.EPOCH), LocalDate.EPOCH)),
                new HashSet<>(Set.of(Arrays.asList("a"), Collections.unmodifiableList(List.of(1)))),
                new TreeMap<>(Map.of("a", EnumSet.of(DayOfWeek.MONDAY))),
                new ConcurrentHashMap<>(Map.of("a", new HashMap<>(Map.of(1, Collections.emptyList())))))) {
            APP.template().convertAndSend(P + ".any", value);
            assertThat(next()).isEqualTo(value);
        }
    }

    @Test
    void aSerializedClassThatIsNotDeclaredIsNeverLoaded() {
        byte[] body = SerializationUtils.serialize(new Entity(null, null, Map.of("a", new Stranger())));
        send("entity", SERIALIZED, null, body);
        assertParked("entity", "Stranger is no part of that type", "reliable-amqp.json");

        // An attempt to load this one would end in a ClassNotFoundException.
        send(
                "entity",
                SERIALIZED,
                null,
                new String(body, ISO_8859_1).replace("Stranger", "Absentee").getBytes(ISO_8859_1));
        assertParked("entity", "Absentee is no part of that type");

        APP.template().convertAndSend(P + ".orders", List.of("text"));
        assertParked("orders", "it has a java.lang.String where");
    }

    @Test
    void aSerializedBodyOverALimitIsParked() {
        List<Object> deep = List.of();
        List<Object> shared = List.of();
        for (int i = 0; i < 40; i++) {
            deep = List.of(deep);
            shared = i < 8 ? new ArrayList<>(Collections.nCopies(10, shared)) : shared;
        }
        APP.template().convertAndSend(P + ".any", deep);
        assertParked("any", "deeper than 32");
        APP.template().convertAndSend(P + ".any", shared);
        assertParked("any", "more than 1000000 objects");

        byte[] array = SerializationUtils.serialize(new long[0]);
        array[array.length - 4] = 0x70;
        send("any", SERIALIZED, null, array);
        assertParked("any", "arrays that it does not hold");
    }

    record Tick(byte count) {}

    static class OneByte implements MessageConverter {
        @Override
        public Message toMessage(Object payload, MessageProperties properties) {
            return new Message(new byte[] {((Tick) payload).count()}, properties);
        }

        @Override
        public Object fromMessage(Message message) {
            if (message.getBody()[0] < 0) {
                throw new MessageConversionException(
                        "The body is no " + message.getMessageProperties().getInferredArgumentType());
            }
            return new Tick(message.getBody()[0]);
        }
    }

    @Test
    void oneSendAndOneListenerUseAnotherFormatBesideJson() throws Exception {
        Tick tick = new Tick((byte) 3);
        SendOptions oneByte = SendOptions.allowUnroutable().and(SendOptions.converter(new OneByte()));

        APP.publisher().publish("", P + ".ticks", tick, oneByte).join();
        assertThat(next()).isEqualTo(tick);
        APP.template().convertAndSend("", P + ".ticks", tick, oneByte);
        assertThat(next()).isEqualTo(tick);
        APP.publisher().publish("", P + ".order", new Order("7")).join();
        assertThat(next()).isEqualTo(new Order("7"));
        send("ticks", null, null, new byte[] {-1});
        assertParked("ticks", "is no " + Tick.class);

        assertThatThrownBy(() -> APP.publisher().publish("", queue, "text", each -> oneByte.postProcessMessage(each)))
                .hasMessageContaining("converted already");
    }
}
