package io.reliableamqp.actuate;

import io.reliableamqp.convert.BodyText;
import io.reliableamqp.convert.Compression;
import java.util.HexFormat;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.support.converter.MessageConversionException;

/**
 * A body as its listener would read it: unpacked, and decoded in its charset.
 *
 * @param isText false if that fails, and the bytes that are not printable ASCII are written as {@code \xNN}
 */
record ReadableBody(String text, boolean isText) {

    /** @param maxEscapedBytes how much to give of a body that is no text */
    static ReadableBody of(Message message, int maxEscapedBytes) {
        Message unpacked = message;
        try {
            unpacked = Compression.unpack(message);
            String text = BodyText.decode(unpacked.getBody(), BodyText.lenientCharset(unpacked.getMessageProperties()));
            if (text != null) {
                return new ReadableBody(text, true);
            }
        } catch (MessageConversionException e) {
            // That may be why it was parked, and its bytes are then what the reader needs.
        }
        byte[] bytes = unpacked.getBody();
        StringBuilder escaped = new StringBuilder();
        for (int i = 0; i < Math.min(bytes.length, maxEscapedBytes); i++) {
            if (bytes[i] >= ' ' && bytes[i] <= '~' && bytes[i] != '\\') {
                escaped.append((char) bytes[i]);
            } else {
                HexFormat.of().toHexDigits(escaped.append("\\x"), bytes[i]);
            }
        }
        return new ReadableBody(escaped.toString(), false);
    }
}
