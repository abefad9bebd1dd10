package io.reliableamqp.convert;

import com.fasterxml.jackson.annotation.JsonFormat;
import java.lang.reflect.Type;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.util.ClassUtils;
import org.springframework.util.ConcurrentLruCache;
import tools.jackson.core.JsonParser;
import tools.jackson.databind.BeanDescription;
import tools.jackson.databind.DeserializationConfig;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.KeyDeserializer;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.cfg.EnumFeature;
import tools.jackson.databind.deser.ValueDeserializerModifier;
import tools.jackson.databind.deser.jdk.EnumDeserializer;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.module.SimpleModule;
import tools.jackson.databind.type.ArrayType;

/** Reads JSON as the application's mapper does, and refuses what that would misread in silence. */
final class ExactJson {

    private final ConcurrentLruCache<ValueDeserializer<?>, FieldNames> names =
            new ConcurrentLruCache<>(256, FieldNames::new);
    private final ConcurrentLruCache<Type, Set<Class<?>>> subjects =
            new ConcurrentLruCache<>(256, UnknownFields::subjectsOf);

    /** The copy of the application's mapper that {@link #read} needs. */
    static JsonMapper withChecks(JsonMapper mapper) {
        // The first module's modifier runs last, so the application's own still see Jackson's deserializers.
        JsonMapper.Builder copy = mapper.rebuild()
                .removeAllModules()
                .addModule(new SimpleModule(ExactJson.class.getName()).setDeserializerModifier(new Checks()))
                .addModules(mapper.registeredModules())
                .disable(DeserializationFeature.ACCEPT_FLOAT_AS_INT);
        if (!mapper.serializationConfig().isEnabled(EnumFeature.WRITE_ENUMS_USING_INDEX)) {
            copy.enable(EnumFeature.FAIL_ON_NUMBERS_FOR_ENUMS);
        }
        return copy.build();
    }

    @Nullable
    Object read(ObjectReader reader, byte[] body, Type type) {
        refuseEncodedTwice(reader, body);
        UnknownFields unknown = new UnknownFields(names::get, () -> subjects.get(type));
        ObjectReader watched =
                reader.with(reader.getConfig().withHandler(unknown).withAttribute(UnknownFields.class, unknown));
        Object value;
        try (JsonParser parser = new ExactNumbers(watched.createParser(body))) {
            value = watched.readValue(parser);
        }
        unknown.refuseHarmful(() -> reader.withoutRootName().readTree(body));
        return value;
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

    /** A deserializer of the application's own decides for itself what a value means. */
    private static final class Checks extends ValueDeserializerModifier {
        private static final long serialVersionUID = 1;

        @Override
        public ValueDeserializer<?> modifyDeserializer(
                DeserializationConfig config, BeanDescription.Supplier type, ValueDeserializer<?> usual) {
            if (isJacksons(usual) && ExactScalar.checks(type.getBeanClass())) {
                return new ExactScalar(usual, JsonFormat.Value.empty());
            }
            // Jackson makes an inner class only with a deserializer that it recognizes.
            return usual.getKnownPropertyNames() == null || ClassUtils.isInnerClass(type.getBeanClass())
                    ? usual
                    : new ExactObject(usual);
        }

        @Override
        public ValueDeserializer<?> modifyArrayDeserializer(
                DeserializationConfig config,
                ArrayType array,
                BeanDescription.Supplier type,
                ValueDeserializer<?> usual) {
            return modifyDeserializer(config, type, usual);
        }

        @Override
        public ValueDeserializer<?> modifyEnumDeserializer(
                DeserializationConfig config,
                JavaType declared,
                BeanDescription.Supplier type,
                ValueDeserializer<?> usual) {
            return usual instanceof EnumDeserializer
                    ? new ExactEnum(
                            usual,
                            ExactEnum.asksForOrdinal(
                                    config.getAnnotationIntrospector().findFormat(config, type.getClassInfo())))
                    : usual;
        }

        @Override
        public KeyDeserializer modifyKeyDeserializer(
                DeserializationConfig config, JavaType type, KeyDeserializer usual) {
            return isJacksons(usual) && ExactScalar.checks(type.getRawClass()) ? ExactScalar.ofKeys(usual) : usual;
        }

        private static boolean isJacksons(Object deserializer) {
            return deserializer.getClass().getName().startsWith("tools.jackson.");
        }
    }
}
