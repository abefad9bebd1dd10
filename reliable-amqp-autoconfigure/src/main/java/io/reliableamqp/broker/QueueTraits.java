package io.reliableamqp.broker;

import com.rabbitmq.client.Channel;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * What a listener must know about its work queue, which may have existed before it.
 *
 * @param temporary whether the broker may delete it when its consumer is cancelled
 * @param deliveryLimit its {@code x-delivery-limit}; null if it has none, or the broker would not say
 */
public record QueueTraits(
        Type type,
        Consumers consumers,
        boolean temporary,
        @Nullable Long deliveryLimit,
        boolean hasSuspectQueue) {
    /** Far below RabbitMQ 4's default limit of 20, since a policy that no client can see may set 5, on our queues too. */
    public static final int SAFE_RETURNS = 4;

    /** From RabbitMQ 4, a quorum queue drops a message that is returned once more, unless it is set otherwise. */
    public static final int DEFAULT_DELIVERY_LIMIT = 20;

    private static final String DELIVERY_LIMIT = "x-delivery-limit";
    private static final int MOST_DIFFERENCES = 20;
    private static final Pattern DIFFERENCE = Pattern.compile(
            "inequivalent arg '([^']+)' .* but current is (?:none|(?:the value )?'(.*?)'(?: of type '\\w+')?)$");

    public enum Type {
        QUORUM,
        CLASSIC,
        UNKNOWN
    }

    public enum Consumers {
        SHARED,
        SINGLE_ACTIVE,
        UNKNOWN
    }

    /** For when the broker may not be asked. Only what makes the listener more careful is taken from the declaration. */
    public static QueueTraits assumed(Declaration.OfQueue ours, boolean hasSuspectQueue) {
        Consumers consumers = ours.hasSingleActiveConsumer() ? Consumers.SINGLE_ACTIVE : Consumers.UNKNOWN;
        return new QueueTraits(Type.UNKNOWN, consumers, false, null, hasSuspectQueue);
    }

    /**
     * AMQP cannot read a queue's arguments, but a declaration with others is refused with the first difference. So ours
     * is corrected, one difference at a time, until the broker accepts it.
     *
     * @param difference the first refusal, or empty if the queue is known to equal ours
     */
    public static QueueTraits discover(
            Declaration.OfQueue ours, String difference, boolean hasSuspectQueue, ManagedConnection connection)
            throws IOException {
        Map<String, Object> found = new HashMap<>(ours.arguments());
        for (int i = 0; !difference.isEmpty(); i++) {
            Matcher named = DIFFERENCE.matcher(difference);
            if (!named.find() || i == MOST_DIFFERENCES) {
                return assumed(ours, hasSuspectQueue);
            }
            String name = named.group(1);
            if (!name.startsWith("x-")) {
                // Declaring a transient queue can close the whole connection.
                Consumers consumers = assumed(ours, hasSuspectQueue).consumers;
                return new QueueTraits(Type.CLASSIC, consumers, true, null, hasSuspectQueue);
            }
            found.compute(name, (same, old) -> valueOf(name, named.group(2)));
            if (name.equals(Queues.TYPE) && !"quorum".equals(found.get(name))) {
                found.remove(DELIVERY_LIMIT);
            }
            difference = declare(new Declaration.OfQueue(ours.name(), ours.durable(), found), connection);
        }
        return new QueueTraits(
                "quorum".equals(found.get(Queues.TYPE))
                        ? Type.QUORUM
                        : "classic".equals(found.get(Queues.TYPE)) ? Type.CLASSIC : Type.UNKNOWN,
                Boolean.TRUE.equals(found.get(Queues.SINGLE_ACTIVE_CONSUMER))
                        ? Consumers.SINGLE_ACTIVE
                        : Consumers.SHARED,
                false,
                found.get(DELIVERY_LIMIT) instanceof Number limit ? limit.longValue() : null,
                hasSuspectQueue);
    }

    private static @Nullable Object valueOf(String argument, @Nullable String text) {
        if (text == null || argument.startsWith("x-dead-letter-")) {
            return text;
        }
        return text.matches("-?\\d{1,18}")
                ? (Object) Long.valueOf(text)
                : text.matches("true|false") ? (Object) Boolean.valueOf(text) : text;
    }

    /** Returns the refusal, or an empty text. */
    private static String declare(Declaration.OfQueue queue, ManagedConnection connection) throws IOException {
        Channel channel = connection.openChannel();
        try {
            queue.create(channel);
            return "";
        } catch (IOException e) {
            Refusal refusal = Refusal.in(e);
            if (refusal == null) {
                throw e;
            }
            return refusal.text();
        } finally {
            ManagedConnection.closeQuietly(channel);
        }
    }

    private boolean isUnlimited() {
        return deliveryLimit != null && deliveryLimit == Integer.MAX_VALUE;
    }

    /** A message that has come back this often is moved, before the broker can drop it. */
    public int safeReturns() {

        // RabbitMQ 3 drops a message of a queue with the limit -1 at its first return, so nothing helps there.
        return deliveryLimit == null || deliveryLimit < 0
                ? SAFE_RETURNS
                : (int) Math.max(1, Math.min(deliveryLimit / 2, SAFE_RETURNS));
    }

    /** One below its delivery limit, as far as a client can know that. */
    public long lastSafeReturn() {
        return Math.max(1, (deliveryLimit == null || deliveryLimit < 0 ? DEFAULT_DELIVERY_LIMIT : deliveryLimit) - 1);
    }

    /** How the queue's delivery limit can still cost messages, and the remedy; or null. */
    public @Nullable String limitWarning(String queue, boolean isRabbitMq3) {
        boolean limited = deliveryLimit == null ? !isRabbitMq3 : deliveryLimit >= 0 || isRabbitMq3;
        if (type == Type.CLASSIC || isUnlimited() || !limited) {
            return null;
        }
        String risk = ". Messages are moved to safety before they reach it, but not while nothing can be published, so"
                + " restarts or lost connections during an alarm can make the broker drop them. ";
        return deliveryLimit != null
                ? "Queue '" + queue + "' has x-delivery-limit " + deliveryLimit + risk
                        + "No policy lifts an argument: move to a queue that the starter declares."
                : "Queue '" + queue + "'" + (type == Type.QUORUM ? "" : ", if it is a quorum queue,")
                        + " has RabbitMQ 4's delivery limit of 20 unless a policy lifts it" + risk
                        + "Give it a policy with \"delivery-limit\": " + Integer.MAX_VALUE + ".";
    }
}
