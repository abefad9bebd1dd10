package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.SendOptions;
import java.io.Serializable;
import java.lang.reflect.Type;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Correlation;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.core.MessagePropertiesBuilder;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.beans.BeanUtils;
import org.springframework.core.ResolvableType;
import org.springframework.util.ObjectUtils;

/** Turns payloads into messages and back: with the application's converter if it has one, and otherwise by our rules. */
public final class Conversion {

    private final @Nullable MessageConverter converterBean;
    private final JsonConverter json;
    private final MessageConverter templateConverter;
    private final Map<ResolvableType, SerializedReader> serialized = new ConcurrentHashMap<>();

    public Conversion(@Nullable MessageConverter converterBean, JsonConverter json, boolean alwaysJson) {
        this.converterBean = converterBean;
        this.json = json;
        this.templateConverter = converterBean != null
                ? converterBean
                : new JsonFallbackConverter(new SimpleMessageConverter(), json, alwaysJson, null);
    }

    /** For {@code ReliablePublisher}, which sends every object as JSON. */
    public Message write(Object payload) {
        if (converterBean == null && !(payload instanceof Message) && JsonConverter.isObject(payload)) {
            return json.write(payload, new MessageProperties());
        }
        return writeLikeTemplate(payload, null);
    }

    /**
     * For replies, which a plain {@code RabbitTemplate} may be waiting for.
     *
     * @param declared from which a converter learns what a collection holds
     */
    public Message writeLikeTemplate(Object payload, @Nullable Type declared) {
        if (payload instanceof Message message) {
            return copyOf(message);
        }
        // An empty list is Serializable, and must not have another format than a full one.
        if (converterBean == null && declared != null && ObjectUtils.isEmpty(payload) && holdsOnlyJson(declared)) {
            return json.write(payload, new MessageProperties());
        }
        return declared == null
                ? templateConverter.toMessage(payload, new MessageProperties())
                : templateConverter.toMessage(payload, new MessageProperties(), declared);
    }

    private static boolean holdsOnlyJson(Type declared) {
        return Arrays.stream(ResolvableType.forType(declared).resolveGenerics(Object.class))
                .anyMatch(item ->
                        item != Object.class && !item.isInterface() && !Serializable.class.isAssignableFrom(item));
    }

    /** The message of one send: written by the converter in its options or else as usual, and then post-processed. */
    public static Message write(
            Object payload,
            Function<Object, Message> usual,
            @Nullable MessagePostProcessor postProcessor,
            @Nullable Correlation correlation,
            String exchange,
            String routingKey) {
        MessageConverter chosen = postProcessor instanceof SendOptions options ? options.converter() : null;
        Message message = payload instanceof Message given
                ? copyOf(given)
                : chosen != null ? chosen.toMessage(payload, new MessageProperties()) : usual.apply(payload);
        MessagePostProcessor rest =
                postProcessor instanceof SendOptions options ? options.withoutConverter() : postProcessor;
        return rest == null ? message : rest.postProcessMessage(message, correlation, exchange, routingKey);
    }

    /** Post-processors write into a message, and the caller's may be sent again or shared between threads. */
    public static Message copyOf(Message message) {
        return new Message(
                message.getBody(),
                MessagePropertiesBuilder.fromClonedProperties(message.getMessageProperties())
                        .build());
    }

    /**
     * Reads the body as the type of a listener's parameter, or as a simple value that the caller converts to it. No
     * header chooses a class.
     */
    public @Nullable Object read(Message received, ResolvableType type) {
        FailureReply.check(received);
        Class<?> target = type.toClass();
        boolean raw = target == byte[].class || (target == ByteBuffer.class && !isJsonString(received));
        Message message = raw ? received : Compression.unpack(received);
        if (converterBean != null) {
            return readWith(converterBean, message, type);
        }
        if (raw) {
            return message.getBody();
        }
        MessageProperties properties = message.getMessageProperties();
        if (hasContentType(properties, MessageProperties.CONTENT_TYPE_SERIALIZED_OBJECT)) {
            return serialized.computeIfAbsent(type, SerializedReader::new).read(message.getBody());
        }
        if (JsonConverter.isJson(properties) && target != String.class) {
            return json.readExactly(message, type.getType());
        }
        boolean text = hasContentType(properties, "text");
        if (target == String.class || (text && (target == Object.class || BeanUtils.isSimpleValueType(target)))) {
            return BodyText.of(message);
        }
        // Many producers send JSON with no content type, or with a wrong one.
        return target == Object.class ? message.getBody() : json.readExactly(message, type.getType());
    }

    /** A {@code ByteBuffer} is sent as that, in Base64. */
    private static boolean isJsonString(Message message) {
        byte[] body = message.getBody();
        return JsonConverter.isJson(message.getMessageProperties()) && body.length > 0 && body[0] == '"';
    }

    private @Nullable Object readWith(MessageConverter converter, Message message, ResolvableType type) {
        MessageProperties properties = message.getMessageProperties();
        properties.setInferredArgumentType(type.getType());
        // Spring's converters replace what is not valid in the charset. An application's own may read any bytes.
        if (JsonConverter.isJson(properties) && json.isSpringsForUtf8(converter)) {
            BodyText.of(message.getBody(), BodyText.lenientCharset(properties));
        }
        Object payload = converter.fromMessage(message);
        if (payload instanceof String text
                && BodyText.isDoubtful(text)
                && text.equals(new String(message.getBody(), UTF_8))) {
            return BodyText.of(message);
        }
        Class<?> target = type.toClass();
        if (!(payload instanceof byte[] bytes) || takesBytes(type)) {
            return payload;
        }
        if (!BeanUtils.isSimpleValueType(target)) {
            throw new MessageConversionException(converter.getClass().getName() + " left the body as bytes, where "
                    + type + " is declared. Have the sender set a content type that it reads, in place of '"
                    + BodyText.contentType(properties) + "', or name another converter for this listener.");
        }
        // A converter that made other bytes has undone the content encoding.
        return Arrays.equals(bytes, message.getBody()) ? BodyText.of(message) : BodyText.of(bytes, UTF_8);
    }

    /** Whether a parameter of this type asks for bytes. To any other, bytes are text. */
    public static boolean takesBytes(ResolvableType type) {
        Class<?> target = type.toClass();
        return target.isAssignableFrom(byte[].class)
                || target == Byte[].class
                || target == ByteBuffer.class
                || type.asCollection().getGeneric().toClass() == Byte.class;
    }

    private static boolean hasContentType(MessageProperties properties, String prefix) {
        return BodyText.contentType(properties).regionMatches(true, 0, prefix, 0, prefix.length());
    }
}
