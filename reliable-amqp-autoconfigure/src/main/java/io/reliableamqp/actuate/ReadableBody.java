package io.reliableamqp.actuate;

import io.reliableamqp.convert.BodyText;
import io.reliableamqp.convert.Compression;
import java.nio.charset.Charset;
import java.util.Arrays;
import java.util.HexFormat;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.support.converter.MessageConversionException;

/**
 * A body as its listener would read it: unpacked, and decoded in its charset.
 *
 * @param isText false if that fails, and the bytes that are not printable ASCII are written as {@code \xNN}
 */
record ReadableBody(String text, boolean isText) {

    private static final int MAX_CHARACTER_BYTES = 4;

    /** @param maxBytes how much to give of a body that is compressed, or is no text */
    static ReadableBody of(Message message, int maxBytes) {
        byte[] bytes = message.getBody();
        try {
            Message unpacked = Compression.unpackBeginning(message, maxBytes);
            bytes = unpacked.getBody();
            Charset charset = BodyText.lenientCharset(unpacked.getMessageProperties());
            String text = BodyText.decode(bytes, charset);
            // The cut may have split a character.
            boolean isCut = bytes.length == maxBytes && bytes.length != message.getBody().length;
            for (int split = 1; isCut && text == null && split < MAX_CHARACTER_BYTES; split++) {
                text = BodyText.decode(Arrays.copyOf(bytes, maxBytes - split), charset);
            }
            if (text != null) {
                return new ReadableBody(text, true);
            }
        } catch (MessageConversionException e) {
            // That may be why it was parked, and its bytes are then what the reader needs.
        }
        StringBuilder escaped = new StringBuilder();
        for (int i = 0; i < Math.min(bytes.length, maxBytes); i++) {
            if (bytes[i] >= ' ' && bytes[i] <= '~' && bytes[i] != '\\') {
                escaped.append((char) bytes[i]);
            } else {
                HexFormat.of().toHexDigits(escaped.append("\\x"), bytes[i]);
            }
        }
        return new ReadableBody(escaped.toString(), false);
    }
}
