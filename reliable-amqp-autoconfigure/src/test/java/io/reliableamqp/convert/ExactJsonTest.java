package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.fasterxml.jackson.annotation.JsonAnyGetter;
import com.fasterxml.jackson.annotation.JsonAnySetter;
import com.fasterxml.jackson.annotation.JsonBackReference;
import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.annotation.JsonIdentityInfo;
import com.fasterxml.jackson.annotation.JsonManagedReference;
import com.fasterxml.jackson.annotation.JsonMerge;
import com.fasterxml.jackson.annotation.JsonSubTypes;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import com.fasterxml.jackson.annotation.JsonTypeName;
import com.fasterxml.jackson.annotation.JsonUnwrapped;
import com.fasterxml.jackson.annotation.ObjectIdGenerators;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.databind.DeserializationContext;
import com.fasterxml.jackson.databind.JsonDeserializer;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.fasterxml.jackson.databind.annotation.JsonDeserialize;
import java.io.IOException;
import java.time.DayOfWeek;
import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.support.converter.MessageConversionException;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

/** The checks stand between Jackson's deserializers, and must change nothing in JSON that is right. */
@SuppressWarnings("NullAway")
class ExactJsonTest {
    private static final JsonMapper JACKSON = new JsonMapper();

    @JsonTypeInfo(use = JsonTypeInfo.Id.NAME, property = "kind")
    @JsonSubTypes({@JsonSubTypes.Type(Fork.class), @JsonSubTypes.Type(Leaf.class)})
    sealed interface Tree {}

    @JsonTypeName("fork")
    record Fork(Tree left, List<Tree> others, double weight) implements Tree {}

    @JsonTypeName("leaf")
    record Leaf(String name, boolean green) implements Tree {}

    @JsonTypeInfo(use = JsonTypeInfo.Id.DEDUCTION)
    @JsonSubTypes({@JsonSubTypes.Type(Left.class), @JsonSubTypes.Type(Right.class)})
    sealed interface Deduced {}

    record Left(int left, Point at) implements Deduced {}

    record Right(int right) implements Deduced {}

    @JsonFormat(shape = JsonFormat.Shape.ARRAY)
    record Pair(byte first, float second) {}

    record Wrapped(Point point, int made) {
        @JsonCreator(mode = JsonCreator.Mode.DELEGATING)
        static Wrapped of(Point point) {
            return new Wrapped(point, 1);
        }
    }

    static class Point {
        public int x;
        public int y = 5;
    }

    @JsonIdentityInfo(generator = ObjectIdGenerators.PropertyGenerator.class, property = "id")
    static class Linked {
        public int id;
        public Linked next;
    }

    static class Child {
        public String name;

        @JsonBackReference
        public Whole parent;
    }

    static class Open {
        private final Map<String, Object> rest = new TreeMap<>();

        @JsonAnySetter
        void put(String name, Object value) {
            rest.put(name, value);
        }

        @JsonAnyGetter
        Map<String, Object> rest() {
            return rest;
        }
    }

    static class Flat {
        public char letter;

        @JsonUnwrapped(prefix = "at.")
        public Point at;
    }

    static class External {
        @JsonTypeInfo(use = JsonTypeInfo.Id.NAME, include = JsonTypeInfo.As.EXTERNAL_PROPERTY, property = "type")
        @JsonSubTypes(@JsonSubTypes.Type(value = Point.class, name = "point"))
        public Object data;
    }

    static class Whole {
        public Tree tree;
        public Deduced deduced;
        public Pair pair;
        public Wrapped wrapped;
        public Optional<Point> maybe;
        public List<Linked> links;
        public Open open;
        public Flat flat;
        public External external;
        public EnumSet<DayOfWeek> days;
        public EnumMap<DayOfWeek, Point> byDay;

        @JsonMerge
        public Point merged = new Point();

        @JsonManagedReference
        public Child child;
    }

    private static final String WHOLE = """
            {"tree": {"kind": "fork", "weight": 0.5, "left": {"kind": "leaf", "name": "a", "green": true}, "others": [
               {"kind": "fork", "weight": 2, "left": {"kind": "leaf", "name": "b", "green": 0}, "others": []}]},
             "deduced": {"left": 1, "at": {"x": 1}}, "pair": [-1, 0.25], "wrapped": {"x": 2, "y": 3}, "maybe": {"x": 4},
             "links": [{"id": 1, "next": {"id": 2, "next": 1}}, 2], "open": {"a": 1.5}, "flat": {"letter": "c", "at.x": 6},
             "external": {"type": "point", "data": {"x": 7}}, "days": ["MONDAY"], "byDay": {"FRIDAY": {"x": 8}},
             "merged": {"x": 9}, "child": {"name": "d"}}""";

    static Stream<Jackson> jacksons() {
        return Stream.of(new Jackson2(type -> null, key -> false), new Jackson3(type -> null));
    }

    @ParameterizedTest
    @MethodSource("jacksons")
    void fieldsInAnyOrderAndAmongUnknownOnesAreReadAsJacksonReadsThem(Jackson jackson) {
        JsonConverter json = new JsonConverter(() -> jackson);
        for (int seed = 0; seed < 300; seed++) {
            byte[] body = JACKSON.writeValueAsBytes(mixed(JACKSON.readTree(WHOLE), new Random(seed)));

            Whole read = (Whole) json.readExactly(new Message(body), Whole.class);

            assertThat(JACKSON.writeValueAsString(read))
                    .as("seed %d", seed)
                    .isEqualTo(JACKSON.writeValueAsString(json.read(body, Whole.class)));
            assertThat(read.child.parent).isSameAs(read);
        }
    }

    record Line(String itemId, int count) {}

    @Test
    void jackson2KeepsTheApplicationsMapperAsItIsEvenIfItCannotBeCopied() {
        ObjectMapper own = new ObjectMapper() {}.setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE);
        JsonConverter json = new JsonConverter(() -> new Jackson2(type -> own, key -> false));
        byte[] fraction = "{\"item_id\":\"a\",\"count\":1.5}".getBytes(UTF_8);

        assertThat(json.readExactly(new Message(json.write(new Line("a", 2))), Line.class))
                .isEqualTo(new Line("a", 2));
        assertThatThrownBy(() -> json.readExactly(new Message(fraction), Line.class))
                .hasMessageContaining("[\"count\"]");
        assertThat(json.read(fraction, Line.class)).isEqualTo(new Line("a", 1));
    }

    static class ByParser extends JsonDeserializer<Line> {
        @Override
        public Line deserialize(JsonParser parser, DeserializationContext context) throws IOException {
            return parser.readValueAs(Line.class);
        }
    }

    static class ByTree extends JsonDeserializer<Line> {
        @Override
        public Line deserialize(JsonParser parser, DeserializationContext context) throws IOException {
            ObjectMapper codec = (ObjectMapper) parser.getCodec();
            return codec.treeToValue(codec.readTree(parser), Line.class);
        }
    }

    record Custom(
            @JsonDeserialize(using = ByParser.class) Line first,
            @JsonDeserialize(using = ByTree.class) Line second) {}

    @Test
    void jackson2ChecksWhatACustomDeserializerReadsThroughItsParser() {
        JsonConverter json = new JsonConverter(() -> new Jackson2(type -> null, key -> false));
        String body = "{\"first\":{\"count\":1},\"second\":{\"count\":2}}";

        assertThat(json.readExactly(new Message(body.replaceAll("\\d", "$0.0").getBytes(UTF_8)), Custom.class))
                .isEqualTo(new Custom(new Line(null, 1), new Line(null, 2)));
        for (String wrong : List.of(body.replace("1", "3.7"), body.replace("2", "3.7"), body + body)) {
            assertThatThrownBy(() -> json.readExactly(new Message(wrong.getBytes(UTF_8)), Custom.class), wrong)
                    .isInstanceOf(MessageConversionException.class);
        }
    }

    private static JsonNode mixed(JsonNode node, Random random) {
        if (node.isArray()) {
            return JACKSON.createArrayNode()
                    .addAll(node.valueStream().map(item -> mixed(item, random)).toList());
        }
        if (!node.isObject()) {
            return node;
        }
        List<String> names = new ArrayList<>(node.propertyNames());
        // The keys of the EnumMap are no fields.
        for (int unknown = node.has("FRIDAY") ? 0 : random.nextInt(3); unknown > 0; unknown--) {
            names.add("new" + unknown);
        }
        Collections.shuffle(names, random);
        ObjectNode object = JACKSON.createObjectNode();
        names.forEach(name -> object.set(
                name, node.has(name) ? mixed(node.get(name), random) : JACKSON.readTree("{\"x\":[0.1,{}]}")));
        return object;
    }
}
