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
    static final String QUORUM = "quorum";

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

    /** Holds nothing. Its consumers are the instances that share out this queue and the others of its annotation. */
    public String instances() {
        return work + ".instances";
    }

    /** Every queue but the work queue itself, as quorum queues. The names are the same for either type. */
    public List<Queue> companions(Collection<Duration> retryDelays) {
        return companions(retryDelays, QUORUM);
    }

    /** Every queue but the work queue itself. There is one per delay, because messages expire only at the head. */
    public List<Queue> companions(Collection<Duration> retryDelays, String type) {
        List<Queue> queues = new ArrayList<>();
        retryDelays.forEach(delay -> queues.add(retryQueue(delay, type)));
        queues.add(durable(suspects(), type, Map.of()));
        queues.add(durable(deadLetters(), type, Map.of()));
        return queues;
    }

    private Queue retryQueue(Duration delay, String type) {
        Map<String, Object> arguments = new TreeMap<>(Map.of(
                "x-message-ttl",
                delay.toMillis(),
                "x-dead-letter-exchange",
                "",
                "x-dead-letter-routing-key",
                work,
                "x-overflow",
                "reject-publish"));
        if (type.equals(QUORUM)) {
            // Without this and reject-publish, the broker may lose a message on its way back. Classic queues lack it.
            arguments.put("x-dead-letter-strategy", "at-least-once");
        }
        return durable(retry(delay), type, arguments);
    }

    /** A durable queue of this type, unless the arguments name another. */
    public static Queue durable(String name, String type, Map<String, Object> arguments) {
        Map<String, Object> all = new TreeMap<>(arguments);
        all.putIfAbsent(TYPE, type);
        if (QUORUM.equals(all.get(TYPE))) {
            // RabbitMQ 4 drops a message after 20 deliveries, and 3.10 reads "unlimited" (-1) as none at all.
            all.putIfAbsent("x-delivery-limit", Integer.MAX_VALUE);
        }
        return new Queue(name, true, false, false, all);
    }
}
