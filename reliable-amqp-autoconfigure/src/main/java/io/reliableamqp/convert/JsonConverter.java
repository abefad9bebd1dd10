package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.reflect.Type;
import java.nio.charset.Charset;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonGenerator;
import tools.jackson.core.exc.InputCoercionException;
import tools.jackson.core.exc.StreamConstraintsException;
import tools.jackson.core.exc.StreamReadException;
import tools.jackson.databind.JacksonSerializable;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.SerializationContext;
import tools.jackson.databind.exc.InvalidDefinitionException;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.jsontype.TypeSerializer;

/** JSON bodies, with no type headers: the reader says what it expects. */
public final class JsonConverter {

    /** The AMQP type of a payload: the name under which a reader would declare it. */
    private static final ClassValue<@Nullable String> TYPE_NAMES = new ClassValue<>() {
        @Override
        protected @Nullable String computeValue(Class<?> type) {
            for (Class<?> collection : List.of(List.class, Set.class, Map.class)) {
                if (isOfJdk(type) && collection.isAssignableFrom(type)) {
                    return collection.getSimpleName();
                }
            }
            Class<?> named = type.isAnonymousClass() ? type.getSuperclass() : ClassUtils.getUserClass(type);
            return named == Object.class ? null : named.getSimpleName();
        }
    };

    private final Supplier<JsonMapper> mapper;
    private final Supplier<JsonMapper> exactMapper;
    private final Map<Type, ObjectReader> exactReaders = new ConcurrentHashMap<>();
    private final ExactJson exact = new ExactJson();

    public JsonConverter(Supplier<JsonMapper> mapper) {
        this.mapper = SingletonSupplier.of(mapper);
        this.exactMapper = SingletonSupplier.of(() -> ExactJson.withChecks(this.mapper.get()));
    }

    /** Text and bytes always travel as they are. */
    static boolean isObject(Object payload) {
        return !(payload instanceof String || payload instanceof byte[]);
    }

    static boolean isJson(MessageProperties properties) {
        return isJson(properties.getContentType());
    }

    static boolean isJson(String contentType) {
        return contentType.toLowerCase(Locale.ROOT).contains("json");
    }

    Message write(Object payload, MessageProperties properties) {
        try {
            properties.setContentType(MessageProperties.CONTENT_TYPE_JSON);
            nameType(payload, properties);
            return new Message(mapper.get().writeValueAsBytes(withTypedItems(payload)), properties);
        } catch (JacksonException e) {
            throw new MessageConversionException(
                    "Cannot write " + payload.getClass().getName() + " as JSON", e);
        }
    }

    static void nameType(Object payload, MessageProperties properties) {
        if (properties.getType() == null) {
            properties.setType(TYPE_NAMES.get(payload.getClass()));
        }
    }

    /** To Jackson the items of a bare collection are Objects, so it would leave out their {@code @JsonTypeInfo}. */
    private static Object withTypedItems(Object payload) {
        if (payload instanceof Collection<?> items && isOfJdk(payload.getClass())) {
            return items.stream().map(JsonConverter::typed).toList();
        }
        if (payload instanceof Map<?, ?> map && isOfJdk(payload.getClass())) {
            Map<Object, @Nullable Object> typed = new LinkedHashMap<>();
            map.forEach((key, item) -> typed.put(key, typed(item)));
            return typed;
        }
        if (payload.getClass() == Object[].class) {
            return withTypedItems(Arrays.asList((Object[]) payload));
        }
        return payload instanceof Optional<?> optional ? optional.map(JsonConverter::typed) : payload;
    }

    private static @Nullable Object typed(@Nullable Object item) {
        return item == null ? null : isOfJdk(item.getClass()) ? withTypedItems(item) : new TypedItem(item);
    }

    private static boolean isOfJdk(Class<?> type) {
        return type.getClassLoader() == null;
    }

    /** Is written as it would be alone. */
    private record TypedItem(Object item) implements JacksonSerializable {
        @Override
        public void serialize(JsonGenerator generator, SerializationContext context) {
            context.writeValue(generator, item);
        }

        @Override
        public void serializeWithType(JsonGenerator generator, SerializationContext context, TypeSerializer types) {
            serialize(generator, context);
        }
    }

    /** For Spring's own readers, which would discard a message that is refused. */
    Object readLeniently(Message message, Type type) {
        Charset charset = BodyText.lenientCharset(message.getMessageProperties());
        byte[] body = message.getBody();
        byte[] utf8 = charset.equals(UTF_8) ? body : new String(body, charset).getBytes(UTF_8);
        Object payload =
                explaining(utf8, type, () -> readerOf(mapper.get(), type).readValue(utf8));
        if (payload == null) {
            throw new MessageConversionException("The body is JSON's null");
        }
        return payload;
    }

    /** For our listeners, which park it. */
    @Nullable
    Object readExactly(Message message, Type type) {
        // Jackson would accept overlong UTF-8, and guess another charset from zero bytes.
        byte[] utf8 = BodyText.utf8Of(message);
        return explaining(
                utf8,
                type,
                () -> exact.read(
                        exactReaders.computeIfAbsent(type, each -> readerOf(exactMapper.get(), each)), utf8, type));
    }

    private static ObjectReader readerOf(JsonMapper json, Type type) {
        return json.readerFor(json.constructType(type));
    }

    private static @Nullable Object explaining(byte[] utf8, Type type, Supplier<@Nullable Object> reading) {
        try {
            return reading.get();
        } catch (JacksonException e) {
            throw explain(e, utf8, type);
        }
    }

    private static MessageConversionException explain(JacksonException e, byte[] utf8, Type type) {
        String name = type.getTypeName();
        String detail = (e.getPath().isEmpty() ? "" : ", at " + e.getPathReference()) + ": " + e.getOriginalMessage();
        String text;
        if (utf8.length == 0) {
            text = "The body is empty, where " + name + " is declared. To accept that, take an Optional.";
        } else if (e instanceof InvalidDefinitionException) {
            text = "Jackson cannot make a " + name + detail + ". Give the class a constructor that Jackson can use,"
                    + " or @JsonTypeInfo if it is abstract.";
        } else if (e instanceof StreamConstraintsException) {
            text = "The JSON is over one of Jackson's limits" + detail + ". Raise it in the mapper's JsonFactory.";
        } else if (!(e instanceof StreamReadException) || e instanceof InputCoercionException) {
            text = "The JSON does not fit " + name + detail + ". Correct the sender, or change the declared type or"
                    + " its Jackson annotations, such as @JsonFormat for a date.";
        } else if (BodyText.decode(utf8, UTF_8) == null) {
            return BodyText.invalid(UTF_8);
        } else {
            String place =
                    e.getLocation() == null ? "" : " (line " + e.getLocation().getLineNr() + ")";
            text = "The body is not JSON for " + name + place + detail + ". Correct the sender, or take the body as"
                    + " String or byte[], or name a converter for its format.";
        }
        return new MessageConversionException(text, e);
    }
}
