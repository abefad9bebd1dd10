package io.reliableamqp.convert;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNullElse;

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

    /** Without its byte order mark, which is the one way in which a body can name its own charset. */
    static String of(Message message) {
        byte[] body = message.getBody();
        Charset named = charset(message.getMessageProperties());
        boolean marked = body.length >= 2 && ((body[0] == -1 && body[1] == -2) || (body[0] == -2 && body[1] == -1));
        String text = of(body, named != null ? named : marked ? UTF_16 : UTF_8);
        // Java takes unmarked UTF-16 for big-endian, and .NET writes it little-endian.
        if (named == null ? text.indexOf(0) >= 0 : named.equals(UTF_16) && !marked && body.length > 0) {
            throw new MessageConversionException(
                    "The body has "
                            + (named == null ? "zero bytes, as UTF-16 does, and no charset" : "no byte order mark")
                            + ". Have the sender name its charset in the content type, as in \"; charset=UTF-16LE\", or take the body as byte[].");
        }
        return text.startsWith("\uFEFF") ? text.substring(1) : text;
    }

    /** Whether {@link #of(Message)} may refuse or change text that {@code new String} has made. */
    static boolean isDoubtful(String text) {
        return text.indexOf('\uFFFD') >= 0 || text.indexOf(0) >= 0 || text.startsWith("\uFEFF");
    }

    static byte[] utf8Of(Message message) {
        Charset named = charset(message.getMessageProperties());
        byte[] body = message.getBody();
        boolean asItIs = (named == null || named.equals(UTF_8)) && !isDoubtful(new String(body, UTF_8));
        return asItIs ? body : of(message).getBytes(UTF_8);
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
    private static @Nullable Charset charset(MessageProperties properties) {
        Charset encoding = ofEncoding(properties.getContentEncoding());
        Charset declared = ofContentType(contentType(properties));
        return declared != null ? declared : encoding;
    }

    /** Does not look at the content encoding if the content type has a charset. */
    public static Charset lenientCharset(MessageProperties properties) {
        Charset declared = ofContentType(contentType(properties));
        return declared != null ? declared : requireNonNullElse(ofEncoding(properties.getContentEncoding()), UTF_8);
    }

    /** For a message that has none, Spring AMQP gives null up to 4.0.0, and its default since. */
    static String contentType(MessageProperties properties) {
        return requireNonNullElse(properties.getContentType(), MessageProperties.DEFAULT_CONTENT_TYPE);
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

    private static @Nullable Charset ofEncoding(@Nullable String encoding) {
        if (encoding == null || NO_ENCODING.contains(encoding.strip().toLowerCase(Locale.ROOT))) {
            return null;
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
