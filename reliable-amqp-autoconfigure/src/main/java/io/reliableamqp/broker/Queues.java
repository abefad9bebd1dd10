package io.reliableamqp.broker;

import io.reliableamqp.support.Text;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.springframework.amqp.core.Queue;

/** The queues that belong to one work queue. Their names and arguments are a stored format. */
public record Queues(String work) {

    public static final String SINGLE_ACTIVE_CONSUMER = "x-single-active-consumer";
    static final String TYPE = "x-queue-type";

    public String retry(Duration delay) {
        return work + ".retry." + Text.of(delay);
    }

    public String deadLetters() {
        return work + ".dlq";
    }

    /** Where messages that may have killed their consumer are tried apart from the others. */
    public String suspects() {
        return work + ".suspect";
    }

    /** Every queue but the work queue itself. */
    public List<Queue> companions(Collection<Duration> retryDelays) {
        List<Queue> queues = new ArrayList<>();
        // One queue per delay, because messages expire only at the head. Without the last two arguments the broker may
        // lose a message on its way back.
        retryDelays.forEach(delay -> queues.add(durable(
                retry(delay),
                "quorum",
                Map.of(
                        "x-message-ttl", delay.toMillis(),
                        "x-dead-letter-exchange", "",
                        "x-dead-letter-routing-key", work,
                        "x-dead-letter-strategy", "at-least-once",
                        "x-overflow", "reject-publish"))));
        queues.add(durable(suspects(), "quorum", Map.of()));
        queues.add(durable(deadLetters(), "quorum", Map.of()));
        return queues;
    }

    /** A durable queue of this type, unless the arguments name another. */
    public static Queue durable(String name, String type, Map<String, Object> arguments) {
        Map<String, Object> all = new TreeMap<>(arguments);
        all.putIfAbsent(TYPE, type);
        if ("quorum".equals(all.get(TYPE))) {
            // RabbitMQ 4 drops a message after 20 deliveries, and 3.10 reads "unlimited" (-1) as none at all.
            all.putIfAbsent("x-delivery-limit", Integer.MAX_VALUE);
        }
        return new Queue(name, true, false, false, all);
    }
}
