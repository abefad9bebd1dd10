package io.reliableamqp.send;

import io.reliableamqp.SendOptions;
import io.reliableamqp.support.WallClock;
import java.time.Duration;
import java.time.Instant;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Reads the headers in which {@link SendOptions} travel from the post-processor to the send.
 *
 * <p>A header counts only if its value is the very string object that {@code SendOptions} put there. Text that was read
 * from the wire is never that object, so a forwarded message inherits no option, and no other sender can forge one.
 */
final class SendOptionHeaders {
    private static final String SET_HERE = "set by SendOptions";
    private static final String ALLOW_UNROUTABLE = "reliable-allow-unroutable";
    private static final String HAS_KEY = "reliable-has-send-key";
    private static final String HAS_TIME = "reliable-has-send-time";
    private static final String TIME = "reliable-send-time";

    /** Stays on the message, where the outbox reads it. */
    private static final String KEY = "reliable-send-key";

    /** Of a received message that was made to wait. */
    private static final String DUE = "reliable-due";

    private static final List<String> NOT_SENT = List.of(ALLOW_UNROUTABLE, HAS_KEY, HAS_TIME, TIME, DUE);

    private SendOptionHeaders() {}

    static boolean hasTime(Map<String, Object> headers) {
        return isSetHere(headers, HAS_TIME);
    }

    /** For headers that have a time, which is a duration or an instant in ISO 8601. */
    static long due(Map<String, Object> headers, WallClock clock) {
        String time = String.valueOf(headers.get(TIME));
        if (!time.startsWith("P")) {
            return WallClock.millisOf(Instant.parse(time));
        }
        Duration delay = Duration.parse(time);
        return delay.isNegative() || delay.isZero() ? 0 : clock.after(delay);
    }

    static boolean allowsUnroutable(Map<String, Object> headers) {
        return isSetHere(headers, ALLOW_UNROUTABLE);
    }

    /** The headers to send. */
    static @Nullable Map<String, Object> withoutOptions(@Nullable Map<String, Object> headers) {
        if (headers == null || (!headers.containsKey(KEY) && Collections.disjoint(headers.keySet(), NOT_SENT))) {
            return headers;
        }
        Map<String, Object> sent = new HashMap<>(headers);
        NOT_SENT.forEach(sent::remove);
        if (!isSetHere(headers, HAS_KEY)) {
            sent.remove(KEY);
        }
        return sent;
    }

    @SuppressWarnings("ReferenceEquality") // Equal literals are one object, in whichever class they stand.
    private static boolean isSetHere(Map<String, Object> headers, String name) {
        return headers.get(name) == SET_HERE;
    }
}
