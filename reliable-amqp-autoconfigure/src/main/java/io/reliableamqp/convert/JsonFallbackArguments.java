package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.reflect.Array;
import java.util.Collection;
import java.util.Optional;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.listener.adapter.BatchMessagingMessageListenerAdapter;
import org.springframework.amqp.rabbit.listener.adapter.MessagingMessageListenerAdapter;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.core.MethodParameter;
import org.springframework.core.ResolvableType;
import org.springframework.core.convert.ConverterNotFoundException;
import org.springframework.messaging.Message;
import org.springframework.messaging.MessageHeaders;
import org.springframework.messaging.converter.MessageConversionException;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.invocation.HandlerMethodArgumentResolverComposite;
import org.springframework.messaging.handler.invocation.InvocableHandlerMethod;
import org.springframework.messaging.support.MessageBuilder;

/**
 * Reads JSON for a {@code @RabbitListener} method, after Spring has found no way of its own. Spring converts twice:
 * the AMQP converter gives the body's bytes, and the method's argument resolvers, which the application may have
 * configured, convert those. A fallback in the first step would take the message away from the second.
 */
public final class JsonFallbackArguments extends HandlerMethodArgumentResolverComposite {
    private static final String METHOD = "handlerAdapter.invokerHandlerMethod";

    private final HandlerMethodArgumentResolverComposite springs;
    private final JsonConverter json;
    private final BiConsumer<byte[], String> beforeRefusing;

    private JsonFallbackArguments(
            HandlerMethodArgumentResolverComposite springs,
            JsonConverter json,
            BiConsumer<byte[], String> beforeRefusing) {
        this.beforeRefusing = beforeRefusing;
        this.springs = springs;
        this.json = json;
    }

    /**
     * Moves the JSON fallback of a container's listener from its converter to its method, if it has both.
     *
     * @param beforeRefusing is given each body whose JSON is refused, and why, before Spring drops its message
     */
    public static void install(@Nullable Object listener, BiConsumer<byte[], String> beforeRefusing) {
        if (!(listener instanceof MessagingMessageListenerAdapter adapter)) {
            return;
        }
        // Spring has no getters for these.
        DirectFieldAccessor fields = new DirectFieldAccessor(adapter);
        if (!(fields.getPropertyValue("messageConverter") instanceof JsonFallbackConverter converter)) {
            return;
        }
        // Spring gives a batch to the method as it is, so only the converter can read its items.
        if (listener instanceof BatchMessagingMessageListenerAdapter) {
            adapter.setMessageConverter(
                    converter.beforeRefusing((item, why) -> beforeRefusing.accept(item.getBody(), why)));
        } else if (fields.isReadableProperty(METHOD)
                && fields.getPropertyValue(METHOD) instanceof InvocableHandlerMethod method
                && fields.getPropertyValue(METHOD + ".resolvers")
                        instanceof HandlerMethodArgumentResolverComposite springs) {
            method.setMessageMethodArgumentResolvers(
                    new JsonFallbackArguments(springs, converter.json(), beforeRefusing));
            adapter.setMessageConverter(converter.forWritingOnly());
        }
    }

    @Override
    public boolean supportsParameter(MethodParameter parameter) {
        return springs.supportsParameter(parameter);
    }

    @Override
    public @Nullable Object resolveArgument(MethodParameter parameter, Message<?> message) throws Exception {
        String contentType = String.valueOf(message.getHeaders().get(MessageHeaders.CONTENT_TYPE));
        if (!JsonConverter.isJson(contentType)) {
            return springs.resolveArgument(parameter, message);
        }
        ResolvableType type = payloadType(parameter);
        try {
            Object argument = springs.resolveArgument(parameter, message);
            if (parameter.hasParameterAnnotation(Header.class) || !isMisread(argument, message.getPayload(), type)) {
                return argument;
            }
        } catch (MessageConversionException e) {
            // With a cause, a converter of the application has tried and refused, and that stands.
            if (e.getCause() != null && !(e.getCause() instanceof ConverterNotFoundException)) {
                throw e;
            }
        }
        MessageProperties properties = new MessageProperties();
        byte[] body;
        if (message.getPayload() instanceof byte[] bytes) {
            body = bytes;
            properties.setContentType(contentType);
            properties.setContentEncoding(message.getHeaders().get(AmqpHeaders.CONTENT_ENCODING, String.class));
        } else {
            // A content type such as text/json has been decoded already.
            body = message.getPayload().toString().getBytes(UTF_8);
            properties.setContentType(MessageProperties.CONTENT_TYPE_JSON);
        }
        Object payload = json.readForSpring(
                new org.springframework.amqp.core.Message(body, properties),
                type.getType(),
                why -> beforeRefusing.accept(body, why));
        // Spring's resolver still validates it, and wraps it in a Message or an Optional.
        return springs.resolveArgument(parameter, MessageBuilder.createMessage(payload, message.getHeaders()));
    }

    private static ResolvableType payloadType(MethodParameter parameter) {
        ResolvableType type = ResolvableType.forMethodParameter(parameter);
        while (type.toClass() == Optional.class || type.toClass() == Message.class) {
            type = type.getGeneric();
        }
        return type;
    }

    /** Spring's default conversion takes the body for an array of numbers: 42 becomes 52, its first byte. */
    private static boolean isMisread(@Nullable Object argument, Object payload, ResolvableType type) {
        Object value = argument instanceof Message<?> message ? message.getPayload() : argument;
        value = value instanceof Optional<?> optional ? optional.orElse(null) : value;
        if (!(payload instanceof byte[] body) || body.length == 0 || value instanceof byte[]) {
            return false;
        }
        if (value instanceof Collection<?> items && !items.isEmpty()) {
            Object first = items.iterator().next();
            return type.asCollection().getGeneric().toClass() != Byte.class && isFirstByte(first, body);
        }
        if (value != null && value.getClass().isArray()) {
            return Array.getLength(value) == body.length && isFirstByte(Array.get(value, 0), body);
        }
        return value instanceof Number && isFirstByte(value, body);
    }

    private static boolean isFirstByte(@Nullable Object value, byte[] body) {
        return value instanceof Number number
                ? number.doubleValue() == body[0]
                : String.valueOf(body[0]).equals(value);
    }
}
