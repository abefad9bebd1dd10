package io.reliableamqp.convert;

import io.reliableamqp.RequestFailedException;
import java.io.NotSerializableException;
import java.io.Serializable;
import java.lang.reflect.Type;
import java.util.List;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.amqp.support.converter.SmartMessageConverter;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.core.ResolvableType;

/**
 * Spring's default converter, with JSON wherever that would fail: for objects that are not serializable, and for
 * readers that name a type. It stays a {@code SimpleMessageConverter} because applications cast to it.
 */
public final class JsonFallbackConverter extends SimpleMessageConverter implements SmartMessageConverter {

    private final SimpleMessageConverter original;
    private final JsonConverter json;
    private final boolean alwaysJson;

    private final @Nullable BiConsumer<Message, String> beforeRefusing;

    /** @param beforeRefusing is given each message whose JSON it refuses, and why, since Spring drops it. Null to read no JSON. */
    public JsonFallbackConverter(
            SimpleMessageConverter original,
            JsonConverter json,
            boolean alwaysJson,
            @Nullable BiConsumer<Message, String> beforeRefusing) {
        this.beforeRefusing = beforeRefusing;
        this.original = original;
        this.json = json;
        this.alwaysJson = alwaysJson;
    }

    /** Reads as Spring's default converter does. */
    JsonFallbackConverter forWritingOnly() {
        return new JsonFallbackConverter(original, json, alwaysJson, null);
    }

    JsonFallbackConverter beforeRefusing(BiConsumer<Message, String> action) {
        return new JsonFallbackConverter(original, json, alwaysJson, action);
    }

    JsonConverter json() {
        return json;
    }

    @Override
    protected Message createMessage(Object payload, MessageProperties properties) {
        if (JsonConverter.isObject(payload) && (alwaysJson || !(payload instanceof Serializable))) {
            return json.write(payload, properties);
        }
        if (JsonConverter.isObject(payload)) {
            JsonConverter.nameType(payload, properties);
        }
        try {
            return original.toMessage(payload, properties);
        } catch (MessageConversionException e) {
            // A list is Serializable even if its items are not.
            if (NestedExceptionUtils.getRootCause(e) instanceof NotSerializableException) {
                return json.write(payload, properties);
            }
            throw e;
        }
    }

    @Override
    public Object fromMessage(Message message) {
        return read(message, message.getMessageProperties().getInferredArgumentType());
    }

    @Override
    public Object fromMessage(Message message, @Nullable Object hint) {
        if (!(hint instanceof ParameterizedTypeReference<?> reference)) {
            return fromMessage(message);
        }
        Type type = reference.getType();
        return read(tookBytesBefore(type) ? message : Compression.unpack(message), type);
    }

    private Object read(Message message, @Nullable Type type) {
        try {
            FailureReply.check(message);
        } catch (RequestFailedException e) {
            // AsyncRabbitTemplate gives its future no other type.
            throw new MessageConversionException("The reply says that the request failed", e);
        }
        if (beforeRefusing == null
                || type == null
                || !JsonConverter.isJson(message.getMessageProperties())
                || tookBytesBefore(type)) {
            return original.fromMessage(message);
        }
        return json.readForSpring(message, type, why -> beforeRefusing.accept(message, why));
    }

    private static boolean tookBytesBefore(Type type) {
        Class<?> target = ResolvableType.forType(type).toClass();
        return target.isAssignableFrom(byte[].class) || target == String.class || target == Message.class;
    }

    @Override
    public void setAllowedListPatterns(List<String> patterns) {
        original.setAllowedListPatterns(patterns);
    }

    @Override
    public void addAllowedListPatterns(String... patterns) {
        original.addAllowedListPatterns(patterns);
    }
}
