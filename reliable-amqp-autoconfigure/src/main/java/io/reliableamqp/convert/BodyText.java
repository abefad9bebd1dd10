package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.Charset;
import java.util.Locale;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.util.MimeTypeUtils;

/** Bytes as text. {@code new String} would put U+FFFD in place of what it cannot read. */
public final class BodyText {

    /** Other languages' clients write these as the content encoding, and mean none. */
    private static final Set<String> NO_ENCODING = Set.of("", "identity", "binary", "7bit", "8bit");

    private BodyText() {}

    /** Null if the bytes are no text in that charset. */
    public static @Nullable String decode(byte[] bytes, Charset charset) {
        if (charset.equals(UTF_8)) {
            // This needs no buffer of chars, and nearly all text has no U+FFFD.
            String text = new String(bytes, UTF_8);
            if (text.indexOf('\uFFFD') < 0) {
                return text;
            }
        }
        try {
            return charset.newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
        } catch (CharacterCodingException e) {
            return null;
        }
    }

    static String of(Message message) {
        return of(message.getBody(), charset(message.getMessageProperties()));
    }

    static String of(byte[] body, Charset charset) {
        String text = decode(body, charset);
        if (text == null) {
            throw invalid(charset);
        }
        return text;
    }

    static MessageConversionException invalid(Charset charset) {
        return new MessageConversionException("The body is not valid " + charset + ". Have the sender name its charset"
                + " in the content type, as in \"; charset=windows-1252\", or its compression in the content encoding."
                + " Or take the body as byte[].");
    }

    /** The content type's charset, or the content encoding, where Spring puts it. Any other encoding is refused. */
    static Charset charset(MessageProperties properties) {
        Charset encoding = ofEncoding(properties.getContentEncoding());
        Charset declared = ofContentType(properties.getContentType());
        return declared != null ? declared : encoding;
    }

    /** Does not look at the content encoding if the content type has a charset. */
    static Charset lenientCharset(MessageProperties properties) {
        Charset declared = ofContentType(properties.getContentType());
        return declared != null ? declared : ofEncoding(properties.getContentEncoding());
    }

    private static @Nullable Charset ofContentType(String contentType) {
        try {
            return contentType.contains(";")
                    ? MimeTypeUtils.parseMimeType(contentType).getCharset()
                    : null;
        } catch (IllegalArgumentException e) {
            throw new MessageConversionException(
                    "The content type '" + contentType + "' is malformed or names an unknown charset. Have the sender"
                            + " correct it, or take the body as byte[].",
                    e);
        }
    }

    private static Charset ofEncoding(@Nullable String encoding) {
        if (encoding == null || NO_ENCODING.contains(encoding.strip().toLowerCase(Locale.ROOT))) {
            return UTF_8;
        }
        try {
            return Charset.forName(encoding.strip());
        } catch (IllegalArgumentException e) {
            throw new MessageConversionException(
                    "The content encoding '" + encoding + "' is no charset. Take the body as byte[], or declare a"
                            + " MessageConverter bean that decodes it.",
                    e);
        }
    }
}
