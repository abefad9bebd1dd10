package io.reliableamqp.handler;

import io.reliableamqp.broker.Queues;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * One listener's settings, after defaults and overrides.
 *
 * @param prefetch zero for automatic
 * @param batchSize zero if the method takes one message
 * @param orderBy empty if unordered
 * @param idempotentBy empty for the message id
 */
public record ListenerSettings(
        String id,
        Queues queues,
        int concurrency,
        int prefetch,
        RetryPolicy retries,
        @Nullable RateLimit rateLimit,
        Duration ackTimeout,
        boolean transactional,
        String orderBy,
        int batchSize,
        boolean idempotent,
        String idempotentBy,
        String inboxName,
        boolean returnExceptions,
        boolean autoStartup) {

    /** The largest that AMQP can express. */
    public static final int MAX_PREFETCH = 65_535;

    public ListenerSettings {
        long slots = (long) concurrency * Math.max(1, batchSize);
        if (concurrency < 1 || batchSize < 0 || slots > MAX_PREFETCH) {
            throw refusal(
                    id,
                    "concurrency " + concurrency + " and batchSize " + batchSize,
                    "Use positive numbers whose product is at most " + MAX_PREFETCH + ".");
        }
        if (prefetch != 0 && (prefetch < slots || prefetch > MAX_PREFETCH)) {
            throw refusal(
                    id,
                    "prefetch " + prefetch + ", and handles " + slots + " messages at once",
                    "Leave prefetch out, or choose one from " + slots + " to " + MAX_PREFETCH + ".");
        }
        if (!orderBy.isEmpty() && retries.totalDelay().compareTo(ackTimeout) >= 0) {
            throw refusal(
                    id,
                    "orderBy, so it holds a failed message through its retry delays, which total "
                            + Text.of(retries.totalDelay()) + ". That is not less than ack-timeout ("
                            + Text.of(ackTimeout) + ")",
                    "Shorten the delays, or raise ack-timeout together with the broker's consumer timeout.");
        }
        if (batchSize > 0 && !orderBy.isEmpty()) {
            throw refusal(id, "batchSize with orderBy, which works on single messages", "Remove one of the two.");
        }
    }

    public static SetupException refusal(String id, String what, String remedy) {
        return new SetupException("Listener '" + id + "' has " + what + ".", remedy);
    }

    public boolean ordered() {
        return !orderBy.isEmpty();
    }

    /** The delays that have a retry queue. An ordered listener retries in place. */
    public List<Duration> queuedDelays() {
        if (ordered()) {
            return List.of();
        }
        // A message that waits for a dependency may have to make room for another.
        return retries.delays().isEmpty() && retries.pauses()
                ? List.of(Duration.ofSeconds(1))
                : retries.delays().stream().distinct().toList();
    }

    /** How many messages the method can have at once. */
    public int slots() {
        return concurrency * Math.max(1, batchSize);
    }
}
