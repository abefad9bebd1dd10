package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.reflect.Type;
import java.nio.charset.Charset;
import java.util.Locale;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.util.MimeTypeUtils;
import org.springframework.util.StringUtils;
import org.springframework.util.function.SingletonSupplier;
import tools.jackson.core.JacksonException;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.json.JsonMapper;

/** JSON bodies, with no type headers: the reader says what it expects. */
public final class JsonConverter {

    private final Supplier<JsonMapper> mapper;
    private final ExactJson exact = new ExactJson();

    public JsonConverter(Supplier<JsonMapper> mapper) {
        this.mapper = SingletonSupplier.of(mapper);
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

    /** The content type's charset, or the content encoding, where Spring puts it. */
    static Charset charset(MessageProperties properties) {
        String contentType = properties.getContentType();
        Charset declared = contentType.contains(";")
                ? MimeTypeUtils.parseMimeType(contentType).getCharset()
                : null;
        if (declared != null) {
            return declared;
        }
        String encoding = properties.getContentEncoding();
        // Other languages' clients write "identity" or "binary" here, which mean no encoding at all.
        if (!StringUtils.hasText(encoding) || encoding.equals("identity") || encoding.equals("binary")) {
            return UTF_8;
        }
        try {
            return Charset.forName(encoding);
        } catch (IllegalArgumentException e) {
            throw new MessageConversionException(
                    "The content encoding '" + encoding + "' is no charset. Take the body as byte[], or declare a"
                            + " MessageConverter bean that decodes it.",
                    e);
        }
    }

    Message write(Object payload, MessageProperties properties) {
        try {
            properties.setContentType(MessageProperties.CONTENT_TYPE_JSON);
            return new Message(mapper.get().writeValueAsBytes(payload), properties);
        } catch (JacksonException e) {
            throw new MessageConversionException(
                    "Cannot write " + payload.getClass().getName() + " as JSON", e);
        }
    }

    /** For Spring's own readers, which would discard a message that is refused. */
    Object readLeniently(Message message, Type type) {
        Object payload = read(message, type, ObjectReader::readValue);
        if (payload == null) {
            throw new MessageConversionException("The body is JSON's null");
        }
        return payload;
    }

    /** For our listeners, which park it. */
    @Nullable
    Object readExactly(Message message, Type type) {
        return read(message, type, exact::read);
    }

    private @Nullable Object read(
            Message message, Type type, BiFunction<ObjectReader, byte[], @Nullable Object> reading) {
        JsonMapper json = mapper.get();
        Charset charset = charset(message.getMessageProperties());
        byte[] utf8 =
                charset.equals(UTF_8) ? message.getBody() : new String(message.getBody(), charset).getBytes(UTF_8);
        try {
            return reading.apply(json.readerFor(json.constructType(type)), utf8);
        } catch (JacksonException e) {
            String place = e.getPath().isEmpty() ? "" : ", at " + e.getPathReference();
            throw new MessageConversionException(
                    "The body is not JSON for " + type.getTypeName() + place + ": " + e.getOriginalMessage(), e);
        }
    }
}
