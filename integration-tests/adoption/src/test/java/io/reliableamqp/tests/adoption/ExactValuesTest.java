package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import com.fasterxml.jackson.annotation.JsonAlias;
import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonSubTypes;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import com.fasterxml.jackson.annotation.JsonTypeName;
import com.fasterxml.jackson.annotation.JsonUnwrapped;
import com.fasterxml.jackson.annotation.JsonValue;
import com.fasterxml.jackson.annotation.OptBoolean;
import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import java.nio.ByteBuffer;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.DayOfWeek;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.Calendar;
import java.util.Date;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.amqp.support.postprocessor.GZipPostProcessor;
import org.springframework.context.annotation.Bean;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.Headers;
import tools.jackson.databind.json.JsonMapper;

/** Values that Jackson, Spring or the JDK would change in silence are read as they were meant, or parked. */
class ExactValuesTest extends Fixture {

    private static final String P = unique("exact");
    private static final Queue<String> READ = new ConcurrentLinkedQueue<>();
    private static final Queue<String> MODIFIER_SAW = new ConcurrentLinkedQueue<>();

    record Customer(String vipCode) {}

    record Order(@JsonAlias("number") String id, Integer count, Customer customer) {}

    record Envelope<T>(Customer sender, T message) {}

    record OrderEnvelope(Order message) {}

    record Tolerant<T>(
            @JsonIgnoreProperties(ignoreUnknown = true) T message) {}

    record Command(Order order, boolean urgent) {
        @JsonCreator(mode = JsonCreator.Mode.DELEGATING)
        static Command of(Order order) {
            return new Command(order, false);
        }
    }

    @JsonTypeInfo(use = JsonTypeInfo.Id.NAME, property = "kind")
    @JsonSubTypes({@JsonSubTypes.Type(Paid.class), @JsonSubTypes.Type(Closed.class)})
    sealed interface Event {}

    @JsonTypeName("paid")
    record Paid(Integer cents, Double rate) implements Event {}

    @JsonTypeName("closed")
    record Closed() implements Event {}

    enum Size {
        SMALL,
        LARGE
    }

    @JsonFormat(shape = JsonFormat.Shape.NUMBER)
    enum Rank {
        FIRST,
        SECOND
    }

    enum Code {
        TEN,
        TWENTY;

        @JsonValue
        int code() {
            return this == TEN ? 10 : 20;
        }
    }

    static class Inner {
        public Float inner;
    }

    static class Values {
        public Boolean flag;
        public boolean[] flags;
        public Byte tiny;
        public byte[] bytes;
        public Character letter;
        public Float single;
        public float[] singles;
        public Double real;
        public Object any;
        public Size size;
        public Rank rank;
        public Code code;
        public Date date;
        public Calendar calendar;
        public Timestamp stamp;
        public Time time;
        public Map<Byte, Integer> byByte;
        public Map<Date, Integer> byDate;
        public Part part;

        @JsonFormat(shape = JsonFormat.Shape.NUMBER)
        public Size ordinal;

        @JsonFormat(shape = JsonFormat.Shape.NUMBER)
        public Date millis;

        @JsonFormat(pattern = "dd.MM.yyyy HH:mm")
        public Date german;

        @JsonFormat(pattern = "dd.MM.yyyy")
        public LocalDate day;

        @JsonFormat(lenient = OptBoolean.TRUE)
        public Date lenient;

        @JsonUnwrapped
        public Inner unwrapped;

        @SuppressWarnings("ClassCanBeStatic")
        public class Part {
            public String name;
        }
    }

    static class Readers {
        @Bean(defaultCandidate = false)
        static MessageConverter simple() {
            return new SimpleMessageConverter();
        }

        @ReliableListener(queue = "${p}.values")
        void values(Values values) {
            READ.add(JsonMapper.shared().writeValueAsString(values));
        }

        @ReliableListener(queue = "${p}.envelope")
        void envelope(Envelope<List<Order>> envelope) {
            READ.add(envelope.toString());
        }

        @ReliableListener(queue = "${p}.fixed")
        void fixed(OrderEnvelope envelope) {
            READ.add(envelope.toString());
        }

        @ReliableListener(queue = "${p}.tolerant")
        void tolerant(Tolerant<Order> envelope) {
            READ.add(envelope.toString());
        }

        @ReliableListener(queue = "${p}.command")
        void command(Command command) {
            READ.add(command.toString());
        }

        @ReliableListener(queue = "${p}.event")
        void event(Event event) {
            READ.add(event.toString());
        }

        @ReliableListener(queue = "${p}.text")
        @ReliableListener(queue = "${p}.simple", converter = "simple")
        void text(String text) {
            READ.add("<" + text + ">");
        }

        @ReliableListener(queue = "${p}.any")
        void any(Object any) {
            READ.add("<" + any + ">");
        }

        @ReliableListener(queue = "${p}.buffer")
        void buffer(ByteBuffer buffer) {
            READ.add("<" + UTF_8.decode(buffer) + ">");
        }

        @ReliableListener(queue = "${p}.header")
        void header(
                @Header Optional<Instant> instant,
                @Header(required = false) Date date,
                @Header(required = false) java.sql.Date sqlDate,
                @Header(required = false) LocalDateTime local,
                @Header(required = false) DayOfWeek weekday,
                @Header(required = false) Character letter,
                @Header(required = false) Float single,
                @Header(required = false) Byte tiny,
                @Header Optional<int[]> numbers,
                @Header(defaultValue = "x,y") List<String> tags) {
            READ.add(Stream.of(
                            instant.orElse(null),
                            date == null ? null : date.toInstant(),
                            sqlDate,
                            local,
                            weekday,
                            letter,
                            single,
                            tiny,
                            numbers.map(each -> each.length).orElse(null),
                            tags)
                    .filter(Objects::nonNull)
                    .toList()
                    .toString());
        }

        @ReliableListener(queue = "${p}.headers")
        void headers(@Headers Map<String, String> headers) {
            READ.add("<" + headers.get("value").strip() + ">");
        }
    }

    @AutoClose
    private static final App APP = declared(App.on(NODE)
            .with(
                    "p=" + P,
                    "reliable-amqp.listener.max-attempts=1",
                    "reliable-amqp.topology.companion-queue-type=classic")
            .start(Readers.class, Boot.moduleThatSees((type, deserializer) -> {
                if (type == Order.class) {
                    MODIFIER_SAW.add(deserializer.getClass().getSimpleName());
                }
            })));

    /** "read" and what the method got, or "parked" and the error. */
    private String outcome(String listener, BasicProperties.Builder properties, byte[] body) {
        String parked = P + "." + listener + ".dlq";
        wire.send("", P + "." + listener, properties.build(), body);
        eventually(() -> assertThat(READ.size() + wire.depth(parked)).isOne());
        return READ.isEmpty() ? "parked " + Wire.header(wire.take(parked), "reliable-error") : "read " + READ.remove();
    }

    private String outcomeOfJson(String listener, String json) {
        return outcome(listener, Wire.withId("m").contentType("application/json"), json.getBytes(UTF_8));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', textBlock = """
            envelope | {"sender":{"vipCode":"a"},"message":[{"id":"1"},{"a":1,"b":{}}]} | parked | Order has none of the body's fields [a, b]
            envelope | {"sender":{"name":"a"},"message":[{"id":"1","customer":{"name":"b"}}]} | read | id=1, count=null, customer=Customer[vipCode=null]
            envelope | {"new":[1],"message":[{},{"a":{"id":"2"},"number":"1","count":3.0,"b":2},{"number":"4"}]} | read | id=1, count=3, customer=null], Order[id=4
            fixed    | {"type":"refund","message":{"refundId":"1"}}  | parked | [refundId]
            fixed    | {"type":"order","message":{"new":1,"id":"1"}} | read   | id=1
            tolerant | {"message":{"refundId":"1"}}                  | read   | id=null
            command  | {"order":{"id":"1"}}                          | parked | [order]
            command  | {"refundId":"1"}                              | parked | ignoreUnknown
            command  | {"new":1,"id":"1","count":2.0}                | read   | id=1, count=2
            event    | {"kind":"paid","data":{"cents":1}}            | parked | Paid has none of the body's fields [data]
            event    | {"a":1,"kind":"paid","b":2}                   | parked | [a, b]
            event    | {"a":1,"kind":"paid","b":2,"cents":3}         | read   | cents=3
            event    | {"a":1,"cents":3.0,"kind":"paid","rate":0.5}  | read   | cents=3, rate=0.5
            event    | {"rate":1e400,"kind":"paid"}                  | parked | 1e400
            event    | {"kind":"paid"}                               | read   | cents=null
            event    | {"kind":"closed","at":"noon"}                 | read   | Closed[]
            """)
    void whatAMessageIsAboutNeedsAKnownFieldAndItsOtherPartsDoNot(
            String listener, String json, String fate, String detail) {
        assertThat(outcomeOfJson(listener, json)).startsWith(fate).contains(detail);
    }

    @Test
    void anApplicationsModifierStillSeesJacksonsOwnDeserializer() {
        assertThat(outcomeOfJson("fixed", "{\"message\":{\"id\":\"1\"}}")).startsWith("read");

        assertThat(MODIFIER_SAW).containsOnly("BeanDeserializer");
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', textBlock = """
            "flag":2                                  | Declare an int
            "flags":[true,-1]                         | Declare an int
            "tiny":200                                | Declare an int
            "tiny":"200"                              | Declare an int
            "byByte":{"200":1}                        | Declare an int
            "letter":7                                | Declare an int
            "single":1e39                             | BigDecimal
            "single":"1e39"                           | BigDecimal
            "singles":[1,1e39]                        | BigDecimal
            "singles":["1e39"]                        | BigDecimal
            "inner":1e39                              | BigDecimal
            "real":-1e400                             | BigDecimal
            "any":{"a":[1e400]}                       | BigDecimal
            "size":1                                  | @JsonFormat(shape = NUMBER)
            "size":"1"                                | SMALL
            "ordinal":2                               | 2
            "date":"2027-13-01"                       | 2027-13-01
            "date":1798884930000000                   | 1798884930000000
            "date":1798884930                         | declare an Instant
            "calendar":"1798884930"                   | early in 1970
            "calendar":"2027-02-30T10:00:00Z"         | 2027-02-30
            "stamp":"2027-01-02T25:00:00Z"            | T25:00
            "time":"10:61:00"                         | 10:61:00
            "byDate":{"2027-13-01":1}                 | 2027-13-01
            "german":"32.01.2027 10:00"               | 32.01.2027
            "german":"02.01.2027 10:00+02:00"         | +02:00
            "day":"30.02.2027"                        | 30.02.2027
            """)
    void aJsonValueThatWouldBecomeAnotherIsParked(String field, String cause) {
        assertThat(outcomeOfJson("values", "{" + field + "}"))
                .startsWith("parked")
                .contains(cause, field.substring(0, field.indexOf(':')));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '`', textBlock = """
            "flag":1                                  | "flag":true
            "flags":[0,1,true,"false"]                | [false,true,true,false]
            "tiny":-56                                | "tiny":-56
            "bytes":[200]                             | "yA=="
            "letter":"7"                              | "letter":"7"
            "singles":[0.1,"Infinity",2]              | [0.1,"Infinity",2.0]
            "real":"-Infinity"                        | "real":"-Infinity"
            "size":"LARGE"                            | "size":"LARGE"
            "ordinal":1                               | "ordinal":1
            "rank":1                                  | "rank":1
            "code":20                                 | "code":20
            "date":"2027-01-02T10:00:00+02:00"        | 2027-01-02T08:00:00.000Z
            "date":"Sat, 02 Jan 2027 10:00:00 GMT"    | 2027-01-02T10:00:00.000Z
            "date":1798884930000                      | 2027-01-02T10:15:30.000Z
            "millis":1798884930                       | 1798884930
            "date":""                                 | "date":null
            "time":"9:05:00"                          | 09:05:00
            "german":"02.01.2027 10:00"               | 02.01.2027 10:00
            "day":"28.02.2027"                        | 28.02.2027
            "lenient":"2027-13-01"                    | 2028-01-01
            "part":{"name":"a"}                       | {"name":"a"}
            """)
    void aJsonValueThatFitsIsRead(String field, String read) {
        assertThat(outcomeOfJson("values", "{" + field + "}"))
                .startsWith("read")
                .contains(read);
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            any    | application/json            | 22c0af22         | parked | not valid UTF-8
            any    | application/json            | 22eda08022       | parked | not valid UTF-8
            any    | application/json            | 2200610000d82200 | parked | charset=
            any    | application/json            | fffe2200e4002200 | read   | <ä>
            any    | application/json            | fffe220000d82200 | parked | not valid UTF-16
            text   | text/plain                  | 61c0af           | parked | not valid UTF-8
            text   | text/plain                  | 61006200         | parked | charset=UTF-16LE
            simple | text/plain                  | 00610062         | parked | charset=UTF-16LE
            text   | text/plain; charset=utf-16  | 61006200         | parked | charset=UTF-16LE
            text   | text/plain; charset=utf-8   | 610062           | read   | <a
            text   |                             | feff00e4         | read   | <ä>
            text   | text/plain; charset=utf-16le | fffee400        | read   | <ä>
            text   | text/plain                  | efbbbfc3a4       | read   | <ä>
            simple | text/plain                  | efbbbfc3a4       | read   | <ä>
            buffer |                             | c3a4             | read   | <ä>
            buffer | application/json            | 7b7d             | read   | <{}>
            buffer | application/json            | 2259513d3d22     | read   | <a>
            """)
    void bytesAreNeverGarbled(String listener, String contentType, String hex, String fate, String detail) {
        assertThat(outcome(
                        listener,
                        Wire.withId("m").contentType(contentType),
                        HexFormat.of().parseHex(hex)))
                .startsWith(fate)
                .contains(detail);
    }

    static Stream<Arguments> headers() {
        String moment = "2027-01-02T10:15:30Z";
        return Stream.of(
                arguments("instant", 1798884930L, "parked", "Declare a long"),
                arguments("instant", "1798884930", "parked", "Declare a long"),
                arguments("date", 1798884930L, "parked", "Declare a long"),
                arguments("date", "13/01/2027", "parked", "13/01/2027"),
                arguments("sqlDate", "2027-02-30", "parked", "2027-02-30"),
                arguments("local", "2027-01-02T10:15:30+02:00", "parked", "OffsetDateTime"),
                arguments("weekday", 1, "parked", "Declare a long"),
                arguments("letter", 7, "parked", "Declare a long"),
                arguments("single", 1e39, "parked", "BigDecimal"),
                arguments("single", "1e39", "parked", "BigDecimal"),
                arguments("tiny", 200, "parked", "overflow"),
                arguments("tags", "Doe, Jane", "parked", "AMQP array"),
                arguments("numbers", "1,000".getBytes(UTF_8), "parked", "AMQP array"),
                arguments("tags", List.of("Doe, Jane"), "read", "[[Doe, Jane]]"),
                arguments("tags", "one", "read", "[[one]]"),
                arguments("instant", Date.from(Instant.parse(moment)), "read", "[" + moment + ", [x, y]]"),
                arguments("instant", moment, "read", moment),
                arguments("date", moment, "read", moment),
                arguments("sqlDate", "2027-02-28", "read", "2027-02-28"),
                arguments("local", "2027-01-02T10:15:30", "read", "2027-01-02T10:15:30"),
                arguments("weekday", "MONDAY", "read", "MONDAY"));
    }

    @ParameterizedTest
    @MethodSource("headers")
    void aHeaderIsNotConvertedByGuess(String name, Object value, String fate, String detail) {
        assertThat(outcome("header", Wire.withId("m").headers(Map.of(name, value)), new byte[0]))
                .startsWith(fate)
                .contains(detail);
    }

    @Test
    void aMapOfStringsHasEachHeaderAsText() {
        assertThat(Stream.of(
                                "ä".getBytes(UTF_8),
                                7,
                                List.of("a".getBytes(UTF_8), 1),
                                Date.from(Instant.EPOCH),
                                new byte[] {-1})
                        .map(value ->
                                outcome("headers", Wire.withId("m").headers(Map.of("value", value)), new byte[0])))
                .satisfiesExactly(
                        bytes -> assertThat(bytes).isEqualTo("read <ä>"),
                        number -> assertThat(number).isEqualTo("read <7>"),
                        list -> assertThat(list).isEqualTo("read <[a, 1]>"),
                        date -> assertThat(date).isEqualTo("read <1970-01-01T00:00:00Z>"),
                        binary -> assertThat(binary).startsWith("parked").contains("'value'", "Map<String, Object>"));
    }

    @Test
    void xGzipIsGzip() {
        byte[] packed = new GZipPostProcessor()
                .postProcessMessage(new org.springframework.amqp.core.Message("ä".getBytes(UTF_8)))
                .getBody();

        assertThat(outcome("text", Wire.withId("m").contentEncoding("x-gzip"), packed))
                .isEqualTo("read <ä>");
    }

    @Test
    void theTemplateUnpacksJsonForACallerThatNamesAType() {
        APP.template().convertAndSend(classic(queue, Map.of()), new Customer("ä"), new GZipPostProcessor());

        assertThat(APP.template().receiveAndConvert(queue, new ParameterizedTypeReference<Customer>() {}))
                .isEqualTo(new Customer("ä"));
    }
}
