package io.reliableamqp.convert;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.exc.InputCoercionException;
import com.fasterxml.jackson.core.exc.StreamConstraintsException;
import com.fasterxml.jackson.core.exc.StreamReadException;
import com.fasterxml.jackson.databind.AbstractTypeResolver;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonMappingException;
import com.fasterxml.jackson.databind.JsonSerializable;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.SerializationFeature;
import com.fasterxml.jackson.databind.SerializerProvider;
import com.fasterxml.jackson.databind.cfg.DeserializerFactoryConfig;
import com.fasterxml.jackson.databind.deser.BeanDeserializerFactory;
import com.fasterxml.jackson.databind.deser.BeanDeserializerModifier;
import com.fasterxml.jackson.databind.deser.DefaultDeserializationContext;
import com.fasterxml.jackson.databind.deser.Deserializers;
import com.fasterxml.jackson.databind.deser.KeyDeserializers;
import com.fasterxml.jackson.databind.deser.ValueInstantiators;
import com.fasterxml.jackson.databind.exc.InvalidDefinitionException;
import com.fasterxml.jackson.databind.jsontype.TypeSerializer;
import com.fasterxml.jackson.databind.ser.DefaultSerializerProvider;
import io.reliableamqp.convert.Jackson.Failure.Kind;
import io.reliableamqp.deadletter.Failure;
import java.io.IOException;
import java.lang.reflect.Type;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.StreamSupport;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.Jackson2JsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.util.ObjectUtils;
import org.springframework.util.function.SingletonSupplier;

/** Boot 3's mapper. */
final class Jackson2 implements Jackson {

    private final ObjectMapper mapper;
    private final ObjectMapper plain = new ObjectMapper();
    private final Predicate<String> isSetToFalse;
    private final Supplier<ObjectMapper> checked = SingletonSupplier.of(this::withChecks);
    private final Map<Type, ObjectReader> readers = new ConcurrentHashMap<>();

    Jackson2(Function<Class<?>, @Nullable Object> beans, Predicate<String> isSetToFalse) {
        this.mapper = beans.apply(ObjectMapper.class) instanceof ObjectMapper bean && isForJson(bean)
                ? bean
                : new ObjectMapper()
                        .findAndRegisterModules()
                        .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
                        .disable(
                                SerializationFeature.WRITE_DATES_AS_TIMESTAMPS,
                                SerializationFeature.WRITE_DURATIONS_AS_TIMESTAMPS);
        this.isSetToFalse = isSetToFalse;
    }

    /** The mappers for XML and YAML are of the same type. An application's own JSON factory has no format name. */
    private static boolean isForJson(ObjectMapper mapper) {
        String format = mapper.getFactory().getFormatName();
        return format == null || format.equals(JsonFactory.FORMAT_NAME_JSON);
    }

    /** Not {@code copy()}, which fails for a subclass, and whose new modules would run before the application's. */
    private ObjectMapper withChecks() {
        var context = (DefaultDeserializationContext) mapper.getDeserializationContext();
        var factory = (BeanDeserializerFactory) context.getFactory();
        ObjectMapper copy = new ObjectMapper(
                        mapper.getFactory(),
                        (DefaultSerializerProvider) mapper.getSerializerProvider(),
                        context.copy().with(factory.withConfig(new ChecksLast(factory.getFactoryConfig()))))
                .setConfig(mapper.getDeserializationConfig())
                .setConfig(mapper.getSerializationConfig())
                .setSerializerFactory(mapper.getSerializerFactory())
                .setTypeFactory(mapper.getTypeFactory())
                .setInjectableValues(mapper.getInjectableValues())
                .addHandler(new Jackson2Checks.UnknownFieldHandler())
                .disable(DeserializationFeature.ACCEPT_FLOAT_AS_INT);
        if (!mapper.isEnabled(SerializationFeature.WRITE_ENUMS_USING_INDEX)) {
            copy.enable(DeserializationFeature.FAIL_ON_NUMBERS_FOR_ENUMS);
        }
        // On by default only in Jackson 3. Without it a missing number is 0.
        if (!isSetToFalse.test("spring.jackson.deserialization.fail-on-null-for-primitives")) {
            copy.enable(DeserializationFeature.FAIL_ON_NULL_FOR_PRIMITIVES);
        }
        return copy;
    }

    /** Refuses a second value in the body, as Jackson 3 does. The mapper must not, since it also reads parts of a body. */
    private ObjectReader rootReader(Type type) {
        ObjectReader reader = checked.get().readerFor(mapper.constructType(type));
        return isSetToFalse.test("spring.jackson.deserialization.fail-on-trailing-tokens")
                ? reader
                : reader.with(DeserializationFeature.FAIL_ON_TRAILING_TOKENS);
    }

    /** So that the application's own modifiers still see Jackson's deserializers. */
    private static final class ChecksLast extends DeserializerFactoryConfig {
        private static final long serialVersionUID = 1;

        ChecksLast(DeserializerFactoryConfig usual) {
            super(
                    array(usual.deserializers(), Deserializers[]::new),
                    array(usual.keyDeserializers(), KeyDeserializers[]::new),
                    ObjectUtils.addObjectToArray(
                            array(usual.deserializerModifiers(), BeanDeserializerModifier[]::new),
                            new Jackson2Checks()),
                    array(usual.abstractTypeResolvers(), AbstractTypeResolver[]::new),
                    array(usual.valueInstantiators(), ValueInstantiators[]::new));
        }

        private static <T> T[] array(Iterable<T> items, IntFunction<T[]> array) {
            return StreamSupport.stream(items.spliterator(), false).toArray(array);
        }
    }

    @Override
    public byte[] write(Object value) throws IOException {
        return mapper.writeValueAsBytes(value);
    }

    @Override
    public Object standalone(Object item) {
        return new JsonSerializable() {
            @Override
            public void serialize(JsonGenerator generator, SerializerProvider context) throws IOException {
                context.defaultSerializeValue(item, generator);
            }

            @Override
            public void serializeWithType(JsonGenerator generator, SerializerProvider context, TypeSerializer types)
                    throws IOException {
                serialize(generator, context);
            }
        };
    }

    @Override
    public @Nullable Object read(byte[] json, Type type) throws IOException {
        return mapper.readValue(json, mapper.constructType(type));
    }

    @Override
    public @Nullable Object readChecked(byte[] json, Type type, UnknownFields unknown) throws IOException {
        ObjectReader reader =
                readers.computeIfAbsent(type, this::rootReader).withAttribute(UnknownFields.class, unknown);
        try (JsonParser parser = new Jackson2Checks.Numbers(reader.createParser(json))) {
            // A custom deserializer may read on through the codec.
            parser.setCodec(checked.get());
            return reader.readValue(parser);
        }
    }

    @Override
    public @Nullable Object readUntyped(byte[] json) throws IOException {
        return plain.convertValue(mapper.reader().withoutRootName().readTree(json), Object.class);
    }

    @Override
    public @Nullable Failure describe(Exception exception) {
        if (!(exception instanceof JsonProcessingException e)) {
            return exception instanceof IOException
                    ? new Failure(Kind.SYNTAX, "", String.valueOf(exception.getMessage()), 0)
                    : null;
        }
        // To add the path, Jackson 2 wraps what the parser throws.
        Throwable root = e.getClass() == JsonMappingException.class ? e.getCause() : e;
        return new Failure(
                Kind.of(
                        root instanceof InvalidDefinitionException,
                        root instanceof StreamConstraintsException,
                        root instanceof StreamReadException && !(root instanceof InputCoercionException)),
                e instanceof JsonMappingException located ? located.getPathReference() : "",
                e.getOriginalMessage(),
                e.getLocation() == null ? 0 : e.getLocation().getLineNr());
    }

    @Override
    @SuppressWarnings("removal") // This class runs only on Spring AMQP 3.
    public @Nullable String defaultCharsetOf(MessageConverter converter) {
        return converter.getClass() == Jackson2JsonMessageConverter.class
                ? ((Jackson2JsonMessageConverter) converter).getDefaultCharset()
                : null;
    }
}
