package io.reliableamqp.convert;

import com.fasterxml.jackson.annotation.JsonFormat;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.springframework.util.ConcurrentLruCache;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
import tools.jackson.core.util.JsonParserDelegate;
import tools.jackson.core.util.JsonParserSequence;
import tools.jackson.databind.BeanDescription;
import tools.jackson.databind.BeanProperty;
import tools.jackson.databind.DeserializationConfig;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.KeyDeserializer;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.deser.DeserializationProblemHandler;
import tools.jackson.databind.deser.ValueDeserializerModifier;
import tools.jackson.databind.deser.ValueInstantiator;
import tools.jackson.databind.deser.jdk.EnumDeserializer;
import tools.jackson.databind.deser.std.DelegatingDeserializer;
import tools.jackson.databind.exc.MismatchedInputException;
import tools.jackson.databind.type.ArrayType;
import tools.jackson.databind.util.NameTransformer;
import tools.jackson.databind.util.TokenBuffer;

/** Connects each {@link ValueCheck} and {@link UnknownFields} to Jackson 3's hooks. */
final class Jackson3Checks extends ValueDeserializerModifier {
    private static final long serialVersionUID = 1;

    @Override
    public ValueDeserializer<?> modifyDeserializer(
            DeserializationConfig config, BeanDescription.Supplier type, ValueDeserializer<?> usual) {
        return ValueCheck.isNeeded(type.getBeanClass(), usual, usual.getKnownPropertyNames())
                ? new Checked(usual, JsonFormat.Value.empty())
                : usual;
    }

    @Override
    public ValueDeserializer<?> modifyArrayDeserializer(
            DeserializationConfig config, ArrayType array, BeanDescription.Supplier type, ValueDeserializer<?> usual) {
        return modifyDeserializer(config, type, usual);
    }

    @Override
    public ValueDeserializer<?> modifyEnumDeserializer(
            DeserializationConfig config,
            JavaType declared,
            BeanDescription.Supplier type,
            ValueDeserializer<?> usual) {
        JsonFormat.Value format = config.getAnnotationIntrospector().findFormat(config, type.getClassInfo());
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
            public @Nullable Object deserializeKey(String text, DeserializationContext context) {
                Object key = usual.deserializeKey(text, context);
                String problem = ExactScalar.problemOfKey(text, key, datesOf(context));
                return problem == null ? key : context.reportInputMismatch(Object.class, "%s", problem);
            }
        };
    }

    private static final class Checked extends DelegatingDeserializer {
        private final JsonFormat.Value format;
        private final ValueCheck check;

        Checked(ValueDeserializer<?> usual, JsonFormat.Value format) {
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
        protected ValueDeserializer<?> newDelegatingInstance(ValueDeserializer<?> usual) {
            return new Checked(usual, format);
        }

        @Override
        public ValueDeserializer<?> createContextual(DeserializationContext context, @Nullable BeanProperty property) {
            return new Checked(
                    super.createContextual(context, property).getDelegatee(),
                    format.withOverrides(findFormatOverrides(context, property, handledType())));
        }

        /** An unwrapped value is offered all the fields that its owner does not know. */
        @Override
        @SuppressWarnings("unchecked")
        public ValueDeserializer<Object> unwrappingDeserializer(DeserializationContext context, NameTransformer names) {
            ValueDeserializer<?> unwrapping = _delegatee.unwrappingDeserializer(context, names);
            return unwrapping == _delegatee ? this : (ValueDeserializer<Object>) unwrapping;
        }

        @Override
        public @Nullable Object deserialize(JsonParser parser, DeserializationContext context) {
            return check.read(new Input(parser, context, _delegatee));
        }
    }

    private static final class Input implements JsonInput<RuntimeException> {
        private final DeserializationContext context;
        private final ValueDeserializer<?> usual;
        private JsonParser parser;
        private @Nullable TokenBuffer skipped;

        Input(JsonParser parser, DeserializationContext context, ValueDeserializer<?> usual) {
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
        public String text() {
            return parser.getString();
        }

        @Override
        public void next() {
            parser.nextToken();
        }

        @Override
        public void skipField() {
            skipped().copyCurrentStructure(parser);
            next();
        }

        @Override
        public void rewind() {
            skipped().copyCurrentEvent(parser);
            parser = new Numbers(
                    JsonParserSequence.createFlattened(false, skipped().asParser(context, parser), parser));
            next();
        }

        private TokenBuffer skipped() {
            if (skipped == null) {
                skipped = context.bufferForInputBuffering(parser);
                skipped.writeStartObject();
            }
            return skipped;
        }

        @Override
        public @Nullable Object read() {
            return usual.deserialize(parser, context);
        }

        @Override
        public @Nullable Object readItems(Predicate<Token> doubtful) {
            return usual.deserialize(
                    new Numbers(parser) {
                        @Override
                        public JsonToken nextToken() {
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
        public RuntimeException mismatch(String problem) {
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
            return super.isExpectedNumberIntToken()
                    || (hasToken(JsonToken.VALUE_NUMBER_FLOAT) && Misreadings.isWhole(getDecimalValue()));
        }

        @Override
        public double getDoubleValue() {
            return finite(super.getDoubleValue());
        }

        @Override
        public float getFloatValue() {
            return finite(super.getFloatValue());
        }

        @Override
        public Number getNumberValue() {
            return finite(super.getNumberValue());
        }

        private <N extends Number> N finite(N value) {
            String problem = Misreadings.isInfinite(value) ? Misreadings.ofNumber(getString(), value) : null;
            if (problem != null) {
                throw MismatchedInputException.from(this, Number.class, problem);
            }
            return value;
        }
    }

    static final class UnknownFieldHandler extends DeserializationProblemHandler {
        private final ConcurrentLruCache<ValueDeserializer<?>, FieldNames> names =
                new ConcurrentLruCache<>(256, type -> new FieldNames(type.getKnownPropertyNames()));

        @Override
        public boolean handleUnknownProperty(
                DeserializationContext context,
                JsonParser parser,
                @Nullable ValueDeserializer<?> type,
                Object bean,
                String name) {
            if (type != null && context.getAttribute(UnknownFields.class) instanceof UnknownFields unknown) {
                unknown.add(name, type.handledType(), names.get(type));
            }
            return false;
        }
    }
}
