package io.reliableamqp.convert;

import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.core.MessagePropertiesBuilder;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.beans.BeanUtils;
import org.springframework.core.ResolvableType;

/** Turns payloads into messages and back: with the application's converter if it has one, and otherwise by our rules. */
public final class Conversion {

    private final @Nullable MessageConverter converterBean;
    private final JsonConverter json;
    private final MessageConverter templateConverter;
    private final MessageConverter simple = new SimpleMessageConverter();

    public Conversion(@Nullable MessageConverter converterBean, JsonConverter json, boolean alwaysJson) {
        this.converterBean = converterBean;
        this.json = json;
        this.templateConverter = converterBean != null
                ? converterBean
                : new JsonFallbackConverter(new SimpleMessageConverter(), json, alwaysJson);
    }

    /** For {@code ReliablePublisher}, which sends every object as JSON. */
    public Message write(Object payload) {
        if (converterBean == null && !(payload instanceof Message) && JsonConverter.isObject(payload)) {
            return json.write(payload, new MessageProperties());
        }
        return writeLikeTemplate(payload);
    }

    /** For replies, which a plain {@code RabbitTemplate} may be waiting for. */
    public Message writeLikeTemplate(Object payload) {
        return payload instanceof Message message
                ? copyOf(message)
                : templateConverter.toMessage(payload, new MessageProperties());
    }

    /** Post-processors write into a message, and the caller's may be sent again or shared between threads. */
    public static Message copyOf(Message message) {
        return new Message(
                message.getBody(),
                MessagePropertiesBuilder.fromClonedProperties(message.getMessageProperties())
                        .build());
    }

    /** Reads the body as the type of a listener's parameter. No header chooses a class. */
    public @Nullable Object read(Message message, ResolvableType type) {
        MessageProperties properties = message.getMessageProperties();
        if (converterBean != null) {
            properties.setInferredArgumentType(type.getType());
            return converterBean.fromMessage(message);
        }
        Class<?> target = type.toClass();
        if (target == byte[].class) {
            return message.getBody();
        }
        if (MessageProperties.CONTENT_TYPE_SERIALIZED_OBJECT.equals(properties.getContentType())) {
            return readSerialized(message);
        }
        if (JsonConverter.isJson(properties) && target != String.class) {
            return json.readExactly(message, type.getType());
        }
        boolean text = properties.getContentType().regionMatches(true, 0, "text", 0, 4);
        if (target == String.class || (text && (target == Object.class || BeanUtils.isSimpleValueType(target)))) {
            return new String(message.getBody(), JsonConverter.charset(properties));
        }
        // Many producers send JSON with no content type, or with a wrong one.
        return target == Object.class ? message.getBody() : json.readExactly(message, type.getType());
    }

    private Object readSerialized(Message message) {
        try {
            return simple.fromMessage(message);
        } catch (SecurityException | MessageConversionException e) {
            throw new MessageConversionException(
                    "The body is a serialized Java object, which is unsafe to read. Send it as JSON (reliable-amqp.json:"
                            + " true), or declare a MessageConverter bean that allows its class.",
                    e);
        }
    }
}
