package io.reliableamqp.deadletter;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.RefusedException;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** The copy of a received message that goes to one of our queues. */
public final class MessageCopy {

    private static final int ERROR_BYTES = 1024;
    private static final int STACK_BYTES = 8 * 1024;
    private static final int DROPPED_NOTE_BYTES = 512;

    /**
     * CC would route the copy to other queues as well. With x-death the broker may take it for a cycle and drop it. The
     * counts belong to the queue that it came from.
     */
    private static final Pattern NOT_COPIED =
            Pattern.compile("B?CC|x-death|x-(first|last)-death-.*|x-(delivery|acquired)-count");

    private final BasicProperties original;
    private final byte[] body;
    private final Map<String, Object> headers;
    private final int maxPropertiesBytes;
    private final int itemsHandled;

    /** @param maxPropertiesBytes the room for properties and headers in a frame of the connection that sends it */
    public MessageCopy(BasicProperties original, byte[] body, History history, int maxPropertiesBytes) {
        this.maxPropertiesBytes = maxPropertiesBytes;
        this.itemsHandled = history.itemsHandled();
        this.original = original;
        this.body = body;
        this.headers = sendersHeaders(original);
        headers.put(History.QUEUE, history.queue());
        headers.put(History.ATTEMPTS, history.attempts());
        headers.put(History.EXCHANGE, history.exchange());
        headers.put(History.ROUTING_KEY, history.routingKey());
    }

    /** Without ours and the broker's. */
    public static Map<String, Object> sendersHeaders(BasicProperties properties) {
        Map<String, Object> own = new HashMap<>(Headers.of(properties));
        own.keySet()
                .removeIf(name -> History.HEADERS.contains(name)
                        || NOT_COPIED.matcher(name).matches());
        return own;
    }

    /** Adds those of the headers that it does not have. */
    public MessageCopy with(Map<String, String> more) {
        more.forEach(headers::putIfAbsent);
        return this;
    }

    /** No handler gets it before this time, unless that is zero. A copy has no due time but the one given here. */
    public MessageCopy dueAt(long due) {
        if (due > 0) {
            headers.put(History.DUE, due);
            if (itemsHandled > 0) {
                headers.put(History.ITEMS_HANDLED, itemsHandled);
            }
        }
        return this;
    }

    public MessageCopy after(Failure failure) {
        if (failure.reason() != null) {
            headers.put(History.REASON, failure.reason().label());
        }
        headers.put(History.ERROR, Text.shorten(failure.error(), ERROR_BYTES));
        headers.put(
                History.FAILED_AT, Instant.now().truncatedTo(ChronoUnit.MILLIS).toString());
        Throwable exception = failure.exception();
        if (exception != null) {
            headers.put(History.EXCEPTION, exception.getClass().getName());
            headers.put(History.STACK, StackText.of(exception, STACK_BYTES));
        }
        return this;
    }

    /** The copy with all of the sender's headers, or null if they leave no room in a frame for ours. */
    public @Nullable OutboundMessage whole(String queue) {
        if (headers.containsKey(History.STACK)) {
            shortenToFit(History.STACK);
        }
        try {
            OutboundMessage copy = message(queue);
            return copy.size() - body.length > maxPropertiesBytes ? null : copy;
        } catch (RefusedException tooLargeForAnyFrame) {
            return null;
        }
    }

    /** The whole copy if it fits a frame, and otherwise a trimmed one. */
    public OutboundMessage fitted(String queue) {
        OutboundMessage whole = whole(queue);
        return whole != null ? whole : trimmed(queue);
    }

    /** The copy without the sender's largest headers, as many as must go. Its error says which. */
    OutboundMessage trimmed(String queue) {
        headers.remove(History.STACK);
        Map<String, Long> sizes = new HashMap<>();
        headers.keySet().stream()
                .filter(name -> !History.HEADERS.contains(name))
                .forEach(
                        name -> sizes.put(name, encodedSize(withOnlyHeader(name)) - encodedSize(withOnlyHeader(null))));
        List<String> largestFirst = sizes.keySet().stream()
                .sorted(Comparator.<String, Long>comparing(sizes::get).reversed())
                .toList();
        Map<String, Object> senders = new HashMap<>(headers);
        headers.keySet().removeAll(sizes.keySet());
        long excess = excessBytes()
                + DROPPED_NOTE_BYTES
                + sizes.values().stream().mapToLong(size -> size).sum();
        List<String> dropped = new ArrayList<>();
        for (String name : largestFirst) {
            if (excess > 0) {
                excess -= sizes.getOrDefault(name, 0L);
                dropped.add(name);
            } else {
                headers.put(name, senders.get(name));
            }
        }
        String note = Text.cut("Headers dropped to fit a frame: " + dropped, DROPPED_NOTE_BYTES / 2);
        headers.put(History.ERROR, Text.cut(note + ". " + headers.getOrDefault(History.ERROR, ""), ERROR_BYTES));
        shortenToFit(History.ERROR);
        return message(queue);
    }

    /** Cuts the end off one of our text headers, and removes it if that is not enough. */
    private void shortenToFit(String header) {
        long excess = excessBytes();
        if (excess > 0 && headers.remove(header) instanceof String text && Text.byteLength(text) > excess) {
            headers.put(header, Text.cut(text, (int) (Text.byteLength(text) - excess)));
        }
    }

    private long excessBytes() {
        return encodedSize(properties()) - maxPropertiesBytes;
    }

    private BasicProperties withOnlyHeader(@Nullable String name) {
        return new BasicProperties.Builder()
                .headers(name == null ? Map.of() : Collections.singletonMap(name, headers.get(name)))
                .build();
    }

    /** What cannot be encoded counts as too large for any frame. */
    private static long encodedSize(BasicProperties properties) {
        try {
            return OutboundMessage.encodedSize(properties);
        } catch (IOException | RuntimeException e) {
            return Integer.MAX_VALUE;
        }
    }

    /** An expiration would drop the copy, and the broker refuses another user's id. */
    private BasicProperties properties() {
        return new BasicProperties(
                cut(original.getContentType()),
                cut(original.getContentEncoding()),
                headers,
                OutboundMessage.PERSISTENT,
                original.getPriority(),
                cut(original.getCorrelationId()),
                cut(original.getReplyTo()),
                null,
                cut(original.getMessageId()),
                original.getTimestamp(),
                cut(original.getType()),
                null,
                cut(original.getAppId()),
                cut(original.getClusterId()));
    }

    /** The client reads binary as text with replacement characters, which can outgrow the field. */
    private static @Nullable String cut(@Nullable String value) {
        return value == null ? null : Text.cut(value, OutboundMessage.MAX_NAME_BYTES);
    }

    private OutboundMessage message(String queue) {
        return new OutboundMessage("", queue, properties(), body, OutboundMessage.Routing.REQUIRED);
    }
}
