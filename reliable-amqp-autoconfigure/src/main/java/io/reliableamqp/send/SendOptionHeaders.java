package io.reliableamqp.send;

import io.reliableamqp.SendOptions;
import java.util.HashMap;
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

    /** Stays on the message, where the outbox reads it. */
    private static final String KEY = "reliable-send-key";

    /** Of a received message that was made to wait. */
    private static final String DUE = "reliable-due";

    private SendOptionHeaders() {}

    static boolean allowsUnroutable(Map<String, Object> headers) {
        return isSetHere(headers, ALLOW_UNROUTABLE);
    }

    /** The headers to send. */
    static @Nullable Map<String, Object> withoutOptions(@Nullable Map<String, Object> headers) {
        if (headers == null
                || !(headers.containsKey(ALLOW_UNROUTABLE) || headers.containsKey(KEY) || headers.containsKey(DUE))) {
            return headers;
        }
        Map<String, Object> sent = new HashMap<>(headers);
        sent.remove(ALLOW_UNROUTABLE);
        sent.remove(HAS_KEY);
        sent.remove(DUE);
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
