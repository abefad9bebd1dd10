package io.reliableamqp.convert;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.GZIPInputStream;
import java.util.zip.InflaterInputStream;
import java.util.zip.ZipException;
import java.util.zip.ZipInputStream;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.support.converter.MessageConversionException;

/** Reads what Spring's compressing post-processors write. Each puts its name before the encoding that it found. */
public final class Compression {
    private static final int MAX_MEBIBYTES = 64;
    private static final int MAX_BYTES = MAX_MEBIBYTES << 20;
    private static final int PRESET_DICTIONARY = 0x20;
    private static final Pattern OUTERMOST = Pattern.compile("(?i)\\s*(x-gzip|gzip|zip|deflate)\\s*(?:[,:]\\s*(.*))?");

    private Compression() {}

    /** The message itself if it is not compressed, and otherwise a new one with the remaining content encoding. */
    public static Message unpack(Message message) {
        return unpack(message, MAX_BYTES, false);
    }

    /** Like {@link #unpack(Message)}, but unpacks only so many bytes of each layer, and ignores the rest. */
    public static Message unpackBeginning(Message message, int maxBytes) {
        return unpack(message, maxBytes, true);
    }

    private static Message unpack(Message message, int maxBytes, boolean cuts) {
        Message result = message;
        int room = maxBytes;
        while (true) {
            String encoding = result.getMessageProperties().getContentEncoding();
            Matcher layer = encoding == null ? null : OUTERMOST.matcher(encoding);
            if (layer == null || !layer.matches()) {
                return result;
            }
            MessageProperties properties = Conversion.copyOf(result).getMessageProperties();
            properties.setContentEncoding(layer.group(2));
            properties.getHeaders().remove(MessageProperties.SPRING_AUTO_DECOMPRESS);
            result = new Message(
                    unpack(layer.group(1).toLowerCase(Locale.ROOT), result.getBody(), room, cuts), properties);
            // The layers of a whole body share the limit.
            room -= cuts ? 0 : result.getBody().length;
        }
    }

    private static byte[] unpack(String format, byte[] body, int room, boolean cuts) {
        InputStream packed = new ByteArrayInputStream(body);
        try (InputStream in =
                switch (format) {
                    case "gzip", "x-gzip" -> new GZIPInputStream(packed);
                    case "zip" -> new ZipInputStream(packed);
                    default -> new InflaterInputStream(packed);
                }) {
            if (in instanceof ZipInputStream zip && zip.getNextEntry() == null) {
                throw new ZipException("it has no entry");
            }
            byte[] unpacked = in.readNBytes(room);
            if (in.read() >= 0) {
                if (cuts) {
                    return unpacked;
                }
                throw new MessageConversionException("The body unpacks to more than " + MAX_MEBIBYTES
                        + " MiB. Send smaller messages, or take the body as byte[] and unpack it as a stream.");
            }
            // The stream takes that for its end.
            if (format.equals("deflate") && (body[1] & PRESET_DICTIONARY) != 0) {
                throw new ZipException("it needs a preset dictionary");
            }
            if (in instanceof ZipInputStream zip && zip.getNextEntry() != null) {
                throw new ZipException("it has more than one entry");
            }
            return unpacked;
        } catch (IOException e) {
            throw new MessageConversionException(
                    "The body cannot be unpacked as " + format + ", which its content encoding names: " + e
                            + ". Have the sender correct the encoding, or take the body as byte[].",
                    e);
        }
    }
}
