package io.reliableamqp.convert;

import static java.util.Objects.requireNonNullElseGet;

import io.reliableamqp.convert.Jackson.Failure.Kind;
import java.lang.reflect.Type;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.util.function.SingletonSupplier;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonGenerator;
import tools.jackson.core.JsonParser;
import tools.jackson.core.exc.InputCoercionException;
import tools.jackson.core.exc.StreamConstraintsException;
import tools.jackson.core.exc.StreamReadException;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.JacksonSerializable;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.SerializationContext;
import tools.jackson.databind.cfg.EnumFeature;
import tools.jackson.databind.exc.InvalidDefinitionException;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.jsontype.TypeSerializer;
import tools.jackson.databind.module.SimpleModule;

/** Boot 4's mapper. */
final class Jackson3 implements Jackson {
    private final JsonMapper mapper;
    private final Supplier<JsonMapper> checked = SingletonSupplier.of(this::withChecks);
    private final Map<Type, ObjectReader> readers = new ConcurrentHashMap<>();

    Jackson3(Function<Class<?>, @Nullable Object> beans) {
        this.mapper = requireNonNullElseGet((JsonMapper) beans.apply(JsonMapper.class), JsonMapper::new);
    }

    private JsonMapper withChecks() {
        // The first module's modifier runs last, so the application's own still see Jackson's deserializers.
        JsonMapper.Builder copy = mapper.rebuild()
                .removeAllModules()
                .addModule(new SimpleModule(getClass().getName()).setDeserializerModifier(new Jackson3Checks()))
                .addModules(mapper.registeredModules())
                .addHandler(new Jackson3Checks.UnknownFieldHandler())
                .disable(DeserializationFeature.ACCEPT_FLOAT_AS_INT);
        if (!mapper.serializationConfig().isEnabled(EnumFeature.WRITE_ENUMS_USING_INDEX)) {
            copy.enable(EnumFeature.FAIL_ON_NUMBERS_FOR_ENUMS);
        }
        return copy.build();
    }

    @Override
    public byte[] write(Object value) {
        return mapper.writeValueAsBytes(value);
    }

    @Override
    public Object standalone(Object item) {
        return new JacksonSerializable() {
            @Override
            public void serialize(JsonGenerator generator, SerializationContext context) {
                context.writeValue(generator, item);
            }

            @Override
            public void serializeWithType(JsonGenerator generator, SerializationContext context, TypeSerializer types) {
                serialize(generator, context);
            }
        };
    }

    @Override
    public @Nullable Object read(byte[] json, Type type) {
        return mapper.readValue(json, mapper.constructType(type));
    }

    @Override
    public @Nullable Object readChecked(byte[] json, Type type, UnknownFields unknown) {
        ObjectReader reader = readers.computeIfAbsent(
                        type, each -> checked.get().readerFor(mapper.constructType(each)))
                .withAttribute(UnknownFields.class, unknown);
        try (JsonParser parser = new Jackson3Checks.Numbers(reader.createParser(json))) {
            return reader.readValue(parser);
        }
    }

    @Override
    public @Nullable Object readUntyped(byte[] json) {
        return JsonMapper.shared()
                .convertValue(mapper.reader().withoutRootName().readTree(json), Object.class);
    }

    @Override
    public @Nullable Failure describe(Exception exception) {
        if (!(exception instanceof JacksonException e)) {
            return null;
        }
        return new Failure(
                Kind.of(
                        e instanceof InvalidDefinitionException,
                        e instanceof StreamConstraintsException,
                        e instanceof StreamReadException && !(e instanceof InputCoercionException)),
                e.getPathReference(),
                e.getOriginalMessage(),
                e.getLocation() == null ? 0 : e.getLocation().getLineNr());
    }

    @Override
    public @Nullable String defaultCharsetOf(MessageConverter converter) {
        return converter.getClass() == JacksonJsonMessageConverter.class
                ? ((JacksonJsonMessageConverter) converter).getDefaultCharset()
                : null;
    }
}
