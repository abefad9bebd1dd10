package io.reliableamqp.convert;

import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.util.JsonParserDelegate;
import com.fasterxml.jackson.core.util.JsonParserSequence;
import com.fasterxml.jackson.databind.BeanDescription;
import com.fasterxml.jackson.databind.BeanProperty;
import com.fasterxml.jackson.databind.DeserializationConfig;
import com.fasterxml.jackson.databind.DeserializationContext;
import com.fasterxml.jackson.databind.JavaType;
import com.fasterxml.jackson.databind.JsonDeserializer;
import com.fasterxml.jackson.databind.JsonMappingException;
import com.fasterxml.jackson.databind.KeyDeserializer;
import com.fasterxml.jackson.databind.deser.BeanDeserializerModifier;
import com.fasterxml.jackson.databind.deser.DeserializationProblemHandler;
import com.fasterxml.jackson.databind.deser.ValueInstantiator;
import com.fasterxml.jackson.databind.deser.std.DelegatingDeserializer;
import com.fasterxml.jackson.databind.deser.std.EnumDeserializer;
import com.fasterxml.jackson.databind.exc.MismatchedInputException;
import com.fasterxml.jackson.databind.type.ArrayType;
import com.fasterxml.jackson.databind.util.NameTransformer;
import com.fasterxml.jackson.databind.util.TokenBuffer;
import java.io.IOException;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.springframework.util.ConcurrentLruCache;

/** Connects each {@link ValueCheck} and {@link UnknownFields} to Jackson 2's hooks. */
final class Jackson2Checks extends BeanDeserializerModifier {
    private static final long serialVersionUID = 1;

    @Override
    public JsonDeserializer<?> modifyDeserializer(
            DeserializationConfig config, BeanDescription type, JsonDeserializer<?> usual) {
        return ValueCheck.isNeeded(type.getBeanClass(), usual, usual.getKnownPropertyNames())
                ? new Checked(usual, JsonFormat.Value.empty())
                : usual;
    }

    @Override
    public JsonDeserializer<?> modifyArrayDeserializer(
            DeserializationConfig config, ArrayType array, BeanDescription type, JsonDeserializer<?> usual) {
        return modifyDeserializer(config, type, usual);
    }

    @Override
    public JsonDeserializer<?> modifyEnumDeserializer(
            DeserializationConfig config, JavaType declared, BeanDescription type, JsonDeserializer<?> usual) {
        JsonFormat.Value format = config.getAnnotationIntrospector().findFormat(type.getClassInfo());
        return usual instanceof EnumDeserializer
                ? new Checked(usual, JsonFormat.Value.empty().withOverrides(format))
                : usual;
    }

    @Override
    public KeyDeserializer modifyKeyDeserializer(DeserializationConfig config, JavaType type, KeyDeserializer usual) {
        if (!ExactScalar.checks(type.getRawClass(), usual)) {
            return usual;
        }
        return new KeyDeserializer() {
            @Override
            public @Nullable Object deserializeKey(String text, DeserializationContext context) throws IOException {
                Object key = usual.deserializeKey(text, context);
                String problem = ExactScalar.problemOfKey(text, key, datesOf(context));
                return problem == null ? key : context.reportInputMismatch(Object.class, "%s", problem);
            }
        };
    }

    private static final class Checked extends DelegatingDeserializer {
        private static final long serialVersionUID = 1;

        private final JsonFormat.Value format;
        private final ValueCheck check;

        Checked(JsonDeserializer<?> usual, JsonFormat.Value format) {
            super(usual);
            this.format = format;
            this.check = ValueCheck.of(
                    handledType(),
                    format,
                    usual.getKnownPropertyNames(),
                    usual instanceof ValueInstantiator.Gettable bean
                            && bean.getValueInstantiator() != null
                            && bean.getValueInstantiator().canCreateUsingDelegate());
        }

        @Override
        protected JsonDeserializer<?> newDelegatingInstance(JsonDeserializer<?> usual) {
            return new Checked(usual, format);
        }

        @Override
        public JsonDeserializer<?> createContextual(DeserializationContext context, @Nullable BeanProperty property)
                throws JsonMappingException {
            return new Checked(
                    super.createContextual(context, property).getDelegatee(),
                    format.withOverrides(findFormatOverrides(context, property, handledType())));
        }

        /** An unwrapped value is offered all the fields that its owner does not know. */
        @Override
        @SuppressWarnings("unchecked")
        public JsonDeserializer<Object> unwrappingDeserializer(NameTransformer names) {
            JsonDeserializer<?> unwrapping = _delegatee.unwrappingDeserializer(names);
            return unwrapping == _delegatee ? this : (JsonDeserializer<Object>) unwrapping;
        }

        @Override
        public @Nullable Object deserialize(JsonParser parser, DeserializationContext context) throws IOException {
            return check.read(new Input(parser, context, _delegatee));
        }
    }

    private static final class Input implements JsonInput<IOException> {
        private final DeserializationContext context;
        private final JsonDeserializer<?> usual;
        private JsonParser parser;
        private @Nullable TokenBuffer skipped;

        Input(JsonParser parser, DeserializationContext context, JsonDeserializer<?> usual) {
            // Jackson reads from a parser of its own what it had to buffer, such as the fields before a type's name.
            this.parser = parser instanceof Numbers ? parser : new Numbers(parser);
            this.context = context;
            this.usual = usual;
        }

        @Override
        public Token token() {
            return Token.of(parser.currentTokenId());
        }

        @Override
        public String text() throws IOException {
            return parser.getText();
        }

        @Override
        public void next() throws IOException {
            parser.nextToken();
        }

        @Override
        public void skipField() throws IOException {
            skipped().copyCurrentStructure(parser);
            next();
        }

        @Override
        public void rewind() throws IOException {
            skipped().copyCurrentEvent(parser);
            parser = new Numbers(
                    JsonParserSequence.createFlattened(false, skipped().asParser(parser), parser));
            next();
        }

        private TokenBuffer skipped() throws IOException {
            if (skipped == null) {
                skipped = context.bufferForInputBuffering(parser);
                skipped.writeStartObject();
            }
            return skipped;
        }

        @Override
        public @Nullable Object read() throws IOException {
            return usual.deserialize(parser, context);
        }

        @Override
        public @Nullable Object readItems(Predicate<Token> doubtful) throws IOException {
            return usual.deserialize(
                    new Numbers(parser) {
                        @Override
                        public JsonToken nextToken() throws IOException {
                            JsonToken token = super.nextToken();
                            if (doubtful.test(token())) {
                                context.readValue(parser, usual.handledType().getComponentType());
                            }
                            return token;
                        }
                    },
                    context);
        }

        @Override
        public IOException mismatch(String problem) {
            return MismatchedInputException.from(parser, usual.handledType(), problem);
        }

        @Override
        public Dates dates() {
            return datesOf(context);
        }

        @Override
        public @Nullable UnknownFields unknownFields() {
            return (UnknownFields) context.getAttribute(UnknownFields.class);
        }
    }

    private static JsonInput.Dates datesOf(DeserializationContext context) {
        return new JsonInput.Dates(
                context.getLocale(), context.getTimeZone(), context.getConfig().getDateFormat());
    }

    /** Takes 3.0 for the integer 3, and does not take 1e400 for infinity. */
    static class Numbers extends JsonParserDelegate {

        Numbers(JsonParser parser) {
            super(parser);
        }

        @Override
        public boolean isExpectedNumberIntToken() {
            try {
                return super.isExpectedNumberIntToken()
                        || (hasToken(JsonToken.VALUE_NUMBER_FLOAT) && Misreadings.isWhole(getDecimalValue()));
            } catch (IOException e) {
                // Jackson then refuses the number as a fraction.
                return false;
            }
        }

        @Override
        public double getDoubleValue() throws IOException {
            return finite(super.getDoubleValue());
        }

        @Override
        public float getFloatValue() throws IOException {
            return finite(super.getFloatValue());
        }

        @Override
        public Number getNumberValue() throws IOException {
            return finite(super.getNumberValue());
        }

        private <N extends Number> N finite(N value) throws IOException {
            String problem = Misreadings.isInfinite(value) ? Misreadings.ofNumber(getText(), value) : null;
            if (problem != null) {
                throw MismatchedInputException.from(this, Number.class, problem);
            }
            return value;
        }
    }

    static final class UnknownFieldHandler extends DeserializationProblemHandler {
        private final ConcurrentLruCache<JsonDeserializer<?>, FieldNames> names =
                new ConcurrentLruCache<>(256, type -> new FieldNames(type.getKnownPropertyNames()));

        @Override
        public boolean handleUnknownProperty(
                DeserializationContext context,
                JsonParser parser,
                @Nullable JsonDeserializer<?> type,
                Object bean,
                String name) {
            if (type != null && context.getAttribute(UnknownFields.class) instanceof UnknownFields unknown) {
                unknown.add(name, type.handledType(), names.get(type));
            }
            return false;
        }
    }
}
