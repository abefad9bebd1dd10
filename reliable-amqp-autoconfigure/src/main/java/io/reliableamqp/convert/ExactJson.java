package io.reliableamqp.convert;

import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.util.ConcurrentLruCache;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.core.util.JsonParserDelegate;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.deser.DeserializationProblemHandler;

/**
 * Refuses what Jackson would misread in silence: 3.7 for an integer, {@code OrderId} for {@code orderId}, and an object
 * of which no field is known.
 */
final class ExactJson {

    private final ConcurrentLruCache<ValueDeserializer<?>, Map<String, String>> namesByLetters =
            new ConcurrentLruCache<>(256, ExactJson::namesByLetters);

    @Nullable
    Object read(ObjectReader reader, byte[] body) {
        refuseEncodedTwice(reader, body);
        NearMisses nearMisses = new NearMisses(reader.getValueType());
        ObjectReader exact =
                reader.without(DeserializationFeature.ACCEPT_FLOAT_AS_INT).withHandler(nearMisses);
        Object value;
        try (JsonParser parser = new WholeNumbers(exact.createParser(body))) {
            value = exact.readValue(parser);
        }
        if (!nearMisses.expected.isEmpty()) {
            nearMisses.excuseIn(reader.withoutRootName().readTree(body));
            nearMisses.refuseUnexcused();
        }
        JavaType type = reader.getValueType();
        Set<String> unknown = nearMisses.unknownInPayload;
        if (!unknown.isEmpty()) {
            try (JsonParser parser = reader.createParser(body)) {
                if (parser.nextToken() == JsonToken.START_OBJECT
                        && reader.getConfig().useRootWrapping()) {
                    parser.nextValue();
                }
                refuseForeign(parser, type, unknown, true);
            }
        }
        return value;
    }

    /** Looks at the payload, or at each item if it is a collection. The parser is at the value's first token. */
    private static void refuseForeign(JsonParser parser, JavaType type, Set<String> unknown, boolean alone) {
        if (type.isContainerType() && parser.currentToken().isStructStart()) {
            while (!parser.nextValue().isStructEnd()) {
                refuseForeign(parser, type.getContentType(), unknown, false);
            }
        } else if (parser.hasToken(JsonToken.START_OBJECT)) {
            List<String> names = new ArrayList<>();
            boolean anyKnown = false;
            for (String name = parser.nextName(); name != null; name = parser.nextName()) {
                anyKnown = anyKnown || !unknown.contains(name);
                if (anyKnown && alone) {
                    return;
                }
                names.add(name);
                parser.nextToken();
                parser.skipChildren();
            }
            if (!anyKnown && !names.isEmpty()) {
                throw new MessageConversionException(type.getRawClass().getName() + " has none of the body's fields "
                        + names + ". If the body is an envelope, declare a type for the envelope; if it is another kind"
                        + " of message, give it its own method. To accept it as it is, mark the class with"
                        + " @JsonIgnoreProperties(ignoreUnknown = true).");
            }
        } else {
            parser.skipChildren();
        }
    }

    private static boolean hasFields(Class<?> type) {
        return Arrays.stream(type.getDeclaredFields()).anyMatch(field -> !Modifier.isStatic(field.getModifiers()));
    }

    /** Jackson gives a string to any constructor that takes one. */
    private static void refuseEncodedTwice(ObjectReader reader, byte[] body) {
        Class<?> declared = reader.getValueType().getRawClass();
        if (body.length > 3
                && body[0] == '"'
                && body[1] == '{'
                && body[body.length - 2] == '}'
                && declared != Object.class
                && !CharSequence.class.isAssignableFrom(declared)
                && !JsonNode.class.isAssignableFrom(declared)) {
            throw new MessageConversionException("The body is a JSON string that holds JSON, where "
                    + declared.getName() + " is declared. Have the sender encode it once.");
        }
    }

    private static Map<String, String> namesByLetters(ValueDeserializer<?> type) {
        Map<String, String> names = new HashMap<>();
        if (type.getKnownPropertyNames() != null) {
            type.getKnownPropertyNames().forEach(name -> names.put(letters(name.toString()), name.toString()));
        }
        return names;
    }

    /** A leading underscore marks another field, such as MongoDB's {@code _id}. */
    private static String letters(String name) {
        return name.startsWith("_")
                ? name
                : name.replace("_", "").replace("-", "").toLowerCase(Locale.ROOT);
    }

    /** The unknown fields of one body, and which of them are known ones in another spelling. */
    private final class NearMisses extends DeserializationProblemHandler {
        final Map<String, String> expected = new HashMap<>();
        private final Map<String, Integer> unexcused = new HashMap<>();
        final Set<String> unknownInPayload = new HashSet<>();
        private final JavaType payloadType;

        NearMisses(JavaType type) {
            JavaType item = type;
            // A class that is a collection of itself has no innermost item.
            for (int depth = 0; depth < 8 && item.isContainerType(); depth++) {
                item = item.getContentType();
            }
            payloadType = item;
        }

        @Override
        public boolean handleUnknownProperty(
                DeserializationContext context,
                JsonParser parser,
                @Nullable ValueDeserializer<?> type,
                Object bean,
                String name) {
            Map<String, String> names = type == null ? Map.of() : namesByLetters.get(type);
            // A class with no fields asks for none. One whose fields Jackson cannot see would get none.
            if (type != null && (!names.isEmpty() || hasFields(type.handledType())) && readsPayload(type, context)) {
                unknownInPayload.add(name);
            }
            String known = names.get(letters(name));
            if (known != null) {
                expected.put(name, known);
                unexcused.merge(name, 1, Integer::sum);
            }
            return false;
        }

        /** The fields may be those of the payload's builder, or of the class that implements it. */
        private boolean readsPayload(ValueDeserializer<?> type, DeserializationContext context) {
            return payloadType.hasRawClass(type.handledType())
                    || type.handledType()
                            == context.findNonContextualValueDeserializer(payloadType)
                                    .handledType();
        }

        /** Nothing is lost where an object has both spellings. */
        void excuseIn(JsonNode node) {
            for (String name : node.propertyNames()) {
                String known = expected.get(name);
                if (known != null && node.has(known)) {
                    unexcused.computeIfPresent(name, (same, count) -> count == 1 ? null : count - 1);
                }
            }
            node.forEach(this::excuseIn);
        }

        void refuseUnexcused() {
            if (!unexcused.isEmpty()) {
                String name = unexcused.keySet().iterator().next();
                throw new MessageConversionException("The body has '" + name + "' where '" + expected.get(name)
                        + "' is expected. Give the field a @JsonAlias, or set spring.jackson.property-naming-strategy"
                        + " or spring.jackson.mapper.accept-case-insensitive-properties. If it is another field, name"
                        + " it in @JsonIgnoreProperties.");
            }
        }
    }

    /** Some languages write the integer 3 as 3.0. */
    private static final class WholeNumbers extends JsonParserDelegate {
        WholeNumbers(JsonParser parser) {
            super(parser);
        }

        @Override
        public boolean isExpectedNumberIntToken() {
            return super.isExpectedNumberIntToken()
                    || (hasToken(JsonToken.VALUE_NUMBER_FLOAT)
                            && getDecimalValue().stripTrailingZeros().scale() <= 0);
        }
    }
}
