package io.reliableamqp.deadletter;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.LongString;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Headers;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * What a message has been through on one queue. The header names are a stored format.
 *
 * @param attempts failed attempts so far
 * @param exchange where it was first sent
 * @param due before this millisecond since 1970 no handler gets it; zero unless it was made to wait
 * @param itemsHandled of a sender's batch that was made to wait, how many items at its start need not run again
 */
public record History(String queue, int attempts, String exchange, String routingKey, long due, int itemsHandled) {

    public static final String ATTEMPTS = "reliable-attempts";
    static final String EXCHANGE = "reliable-exchange";
    static final String ROUTING_KEY = "reliable-routing-key";
    public static final String QUEUE = "reliable-queue";
    static final String DUE = "reliable-due";
    static final String ITEMS_HANDLED = "reliable-items-handled";
    static final String REASON = "reliable-reason";
    static final String EXCEPTION = "reliable-exception";
    static final String ERROR = "reliable-error";
    static final String STACK = "reliable-stack";
    static final String FAILED_AT = "reliable-failed-at";
    /** Only in the suspect queue. */
    public static final String TRIALS = "reliable-trials";

    public static final String POSITION = "reliable-position";

    public static final String UNKNOWN_KEY = "reliable-unknown-key";

    static final Set<String> HEADERS = Set.of(
            ATTEMPTS,
            EXCHANGE,
            ROUTING_KEY,
            QUEUE,
            DUE,
            ITEMS_HANDLED,
            REASON,
            EXCEPTION,
            ERROR,
            STACK,
            FAILED_AT,
            TRIALS,
            POSITION,
            UNKNOWN_KEY);

    public History(String queue, int attempts, String exchange, String routingKey) {
        this(queue, attempts, exchange, routingKey, 0, 0);
    }

    /**
     * Anyone can write these headers: those of another queue, and values that make no sense, are ignored. Our copies come
     * through the default exchange, so a message from any other was sent anew, with the headers of an older one.
     */
    public static History of(String queue, Envelope envelope, BasicProperties properties) {
        Map<String, Object> headers = Headers.of(properties);
        if (!envelope.getExchange().isEmpty() || !queue.equals(name(headers.get(QUEUE), ""))) {
            return new History(queue, 0, envelope.getExchange(), envelope.getRoutingKey());
        }
        long attempts = headers.get(ATTEMPTS) instanceof Number number ? number.longValue() : 0;
        return new History(
                queue,
                (int) Math.max(0, Math.min(attempts, Integer.MAX_VALUE - 1)),
                name(headers.get(EXCHANGE), envelope.getExchange()),
                name(headers.get(ROUTING_KEY), envelope.getRoutingKey()),
                headers.get(DUE) instanceof Long due ? Math.max(0, due) : 0,
                headers.get(ITEMS_HANDLED) instanceof Integer items ? Math.max(0, items) : 0);
    }

    private static String name(@Nullable Object value, String otherwise) {
        boolean text = value instanceof LongString || value instanceof String;
        return text && String.valueOf(value).length() <= OutboundMessage.MAX_NAME_BYTES
                ? String.valueOf(value)
                : otherwise;
    }

    public History withAttempts(int count) {
        return count == attempts ? this : new History(queue, count, exchange, routingKey, due, itemsHandled);
    }

    public History withItemsHandled(int count) {
        return count == itemsHandled ? this : new History(queue, attempts, exchange, routingKey, due, count);
    }
}
