package io.reliableamqp.support;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.CharBuffer;
import java.nio.charset.CodingErrorAction;
import java.time.Duration;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Keeps text that others wrote within its place in a log line or a header. */
public final class Text {

    private static final Pattern LINE_BREAKING = Pattern.compile("[\\p{Cc}\\p{Zl}\\p{Zp}]");

    /** Marks where text was left out. */
    public static final String CUT = "…";

    private Text() {}

    public static String oneLine(@Nullable Object value) {
        return LINE_BREAKING.matcher(cut(String.valueOf(value), 1024)).replaceAll("?");
    }

    /** The longest prefix of whole characters that fits in so many bytes of UTF-8. */
    public static String cut(String text, int bytes) {
        // No char takes more than three bytes.
        if (text.length() <= bytes / 3) {
            return text;
        }
        CharBuffer unread = CharBuffer.wrap(text);
        UTF_8.newEncoder().onMalformedInput(CodingErrorAction.REPLACE).encode(unread, ByteBuffer.allocate(bytes), true);
        return text.substring(0, unread.position());
    }

    /** The text if it fits in so many bytes of UTF-8, and otherwise its beginning and a mark. */
    public static String shorten(String text, int bytes) {
        return byteLength(text) <= bytes ? text : cut(text, bytes - byteLength(CUT)) + CUT;
    }

    public static int byteLength(String text) {
        return text.getBytes(UTF_8).length;
    }

    /** A duration in its largest whole unit up to hours, such as {@code 90s}. Retry queues are named with it. */
    public static String of(Duration duration) {
        long millis = duration.toMillis();
        if (millis % 1000 != 0 || millis == 0) {
            return millis + "ms";
        }
        if (millis % 60_000 != 0) {
            return duration.toSeconds() + "s";
        }
        return millis % 3_600_000 != 0 ? duration.toMinutes() + "m" : duration.toHours() + "h";
    }
}
