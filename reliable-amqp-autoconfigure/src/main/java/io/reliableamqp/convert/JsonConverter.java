package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.convert.Jackson.Failure;
import java.io.IOException;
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
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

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

    /** Either Jackson may be on the class path for another library's sake, so Spring's version tells which is Boot's. */
    private static final boolean JACKSON_3 = ClassUtils.isPresent(
            "org.springframework.amqp.support.converter.JacksonJsonMessageConverter",
            JsonConverter.class.getClassLoader());

    /** With Jackson's defaults, whatever the application has set. */
    public static final JsonConverter PLAIN = new JsonConverter(type -> null, key -> false);

    private final Supplier<Jackson> jackson;
    private final ExactJson exact = new ExactJson();

    /**
     * @param beans gives the application's mapper of a type, and is first asked when a message is converted
     * @param isSetToFalse whether the application has switched off a setting
     */
    public JsonConverter(Function<Class<?>, @Nullable Object> beans, Predicate<String> isSetToFalse) {
        this(() -> JACKSON_3 ? new Jackson3(beans) : new Jackson2(beans, isSetToFalse));
    }

    JsonConverter(Supplier<Jackson> jackson) {
        this.jackson = SingletonSupplier.of(jackson);
    }

    /** Text and bytes always travel as they are. */
    static boolean isObject(Object payload) {
        return !(payload instanceof String || payload instanceof byte[]);
    }

    static boolean isJson(MessageProperties properties) {
        return isJson(BodyText.contentType(properties));
    }

    static boolean isJson(String contentType) {
        return contentType.toLowerCase(Locale.ROOT).contains("json");
    }

    /** Whether the converter is Spring's for JSON, and reads UTF-8 unless a message says otherwise. */
    boolean isSpringsForUtf8(MessageConverter converter) {
        return "UTF-8".equals(jackson.get().defaultCharsetOf(converter));
    }

    Message write(Object payload, MessageProperties properties) {
        properties.setContentType(MessageProperties.CONTENT_TYPE_JSON);
        nameType(payload, properties);
        return new Message(write(payload), properties);
    }

    public byte[] write(Object payload) {
        try {
            return jackson.get().write(withTypedItems(payload));
        } catch (IOException | RuntimeException e) {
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
    private Object withTypedItems(Object payload) {
        if (payload instanceof Collection<?> items && isOfJdk(payload.getClass())) {
            return items.stream().map(this::typed).toList();
        }
        if (payload instanceof Map<?, ?> map && isOfJdk(payload.getClass())) {
            Map<Object, @Nullable Object> typed = new LinkedHashMap<>();
            map.forEach((key, item) -> typed.put(key, typed(item)));
            return typed;
        }
        if (payload.getClass() == Object[].class) {
            return withTypedItems(Arrays.asList((Object[]) payload));
        }
        return payload instanceof Optional<?> optional ? optional.map(this::typed) : payload;
    }

    private @Nullable Object typed(@Nullable Object item) {
        return item == null
                ? null
                : isOfJdk(item.getClass())
                        ? withTypedItems(item)
                        : jackson.get().standalone(item);
    }

    private static boolean isOfJdk(Class<?> type) {
        return type.getClassLoader() == null;
    }

    /** As the application's mapper reads it, with no checks. */
    @SuppressWarnings("unchecked") // Class.cast would refuse a primitive's wrapper.
    public <T> T read(byte[] utf8, Class<T> type) {
        return (T) readLeniently(utf8, type);
    }

    /**
     * Never gives null, which Spring's readers do not expect.
     *
     * @param beforeRefusing is told of each refusal, in words that quote none of it
     */
    Object readForSpring(Message message, Type type, Consumer<String> beforeRefusing) {
        Charset charset = BodyText.lenientCharset(message.getMessageProperties());
        byte[] body = message.getBody();
        byte[] utf8 = charset.equals(UTF_8) ? body : new String(body, charset).getBytes(UTF_8);
        try {
            Object payload = readExactly(utf8, type);
            return payload != null ? payload : readLeniently(utf8, type);
        } catch (MessageConversionException refusal) {
            beforeRefusing.accept("Its JSON cannot be read as " + type.getTypeName() + ".");
            throw refusal;
        }
    }

    private Object readLeniently(byte[] utf8, Type type) {
        Object payload;
        try {
            payload = jackson.get().read(utf8, type);
        } catch (IOException | RuntimeException e) {
            throw explain(e, utf8, type);
        }
        if (payload == null) {
            throw new MessageConversionException("The body is JSON's null");
        }
        return payload;
    }

    /** For our listeners, which park it. */
    @Nullable
    Object readExactly(Message message, Type type) {
        // Jackson would accept overlong UTF-8, and guess another charset from zero bytes.
        return readExactly(BodyText.utf8Of(message), type);
    }

    private @Nullable Object readExactly(byte[] utf8, Type type) {
        try {
            return exact.read(jackson.get(), utf8, type);
        } catch (IOException | RuntimeException e) {
            throw explain(e, utf8, type);
        }
    }

    private RuntimeException explain(Exception e, byte[] utf8, Type type) {
        Failure failure = jackson.get().describe(e);
        if (failure == null) {
            return (RuntimeException) e;
        }
        String name = type.getTypeName();
        String detail = (failure.path().isEmpty() ? "" : ", at " + failure.path()) + ": " + failure.message();
        String text;
        if (utf8.length == 0) {
            text = "The body is empty, where " + name + " is declared. To accept that, take an Optional.";
        } else if (failure.kind() == Failure.Kind.DEFINITION) {
            text = "Jackson cannot make a " + name + detail + ". Give the class a constructor that Jackson can use,"
                    + " or @JsonTypeInfo if it is abstract.";
        } else if (failure.kind() == Failure.Kind.LIMIT) {
            text = "The JSON is over one of Jackson's limits" + detail + ". Raise it in the mapper's JsonFactory.";
        } else if (failure.kind() == Failure.Kind.MISMATCH) {
            text = "The JSON does not fit " + name + detail + ". Correct the sender, or change the declared type or"
                    + " its Jackson annotations, such as @JsonFormat for a date.";
        } else if (BodyText.decode(utf8, UTF_8) == null) {
            return BodyText.invalid(UTF_8);
        } else {
            String place = failure.line() > 0 ? " (line " + failure.line() + ")" : "";
            text = "The body is not JSON for " + name + place + detail + ". Correct the sender, or take the body as"
                    + " String or byte[], or name a converter for its format.";
        }
        return new MessageConversionException(text, e);
    }
}
