package io.reliableamqp;

import static java.util.Objects.requireNonNull;

import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * What {@link ReliableListener} says, as an immutable value for {@link ReliableListeners}. Each method gives a changed
 * copy. As in the annotation, zero, false and empty mean that an attribute is left out, and settings override it. Names
 * are taken as they are, with no placeholders or expressions.
 */
public final class ListenerSpec {

    private static final Set<Object> LEFT_OUT = Set.of(0, false, "", List.of());

    private final Map<String, Object> attributes;

    private ListenerSpec(Map<String, Object> attributes) {
        this.attributes = Collections.unmodifiableMap(attributes);
    }

    /** See {@link ReliableListener#queue()}. */
    public static ListenerSpec queue(String queue) {
        return new ListenerSpec(Map.of("queue", queue));
    }

    /** See {@link ReliableListener#id()}. */
    public ListenerSpec id(String id) {
        return with("id", id);
    }

    /** See {@link ReliableListener#exchange()}. */
    public ListenerSpec exchange(String exchange) {
        return with("exchange", exchange);
    }

    /** See {@link ReliableListener#exchangeType()}. */
    public ListenerSpec exchangeType(String exchangeType) {
        return with("exchangeType", exchangeType);
    }

    /** See {@link ReliableListener#routingKeys()}. */
    public ListenerSpec routingKeys(String... routingKeys) {
        return with("routingKeys", List.of(routingKeys));
    }

    /** See {@link ReliableListener#concurrency()}. */
    public ListenerSpec concurrency(int concurrency) {
        return with("concurrency", concurrency);
    }

    /** See {@link ReliableListener#prefetch()}. */
    public ListenerSpec prefetch(int prefetch) {
        return with("prefetch", prefetch);
    }

    /** See {@link ReliableListener#retryDelays()}. */
    public ListenerSpec retryDelays(Duration... retryDelays) {
        return with("retryDelays", List.of(retryDelays));
    }

    /** See {@link ReliableListener#maxAttempts()}. */
    public ListenerSpec maxAttempts(int maxAttempts) {
        return with("maxAttempts", maxAttempts);
    }

    /** See {@link ReliableListener#noRetryFor()}. */
    @SafeVarargs
    @SuppressWarnings("varargs")
    public final ListenerSpec noRetryFor(Class<? extends Throwable>... noRetryFor) {
        return with("noRetryFor", List.of(noRetryFor));
    }

    /** See {@link ReliableListener#pauseOn()}. */
    @SafeVarargs
    @SuppressWarnings("varargs")
    public final ListenerSpec pauseOn(Class<? extends Throwable>... pauseOn) {
        return with("pauseOn", List.of(pauseOn));
    }

    /** See {@link ReliableListener#rateLimit()}. */
    public ListenerSpec rateLimit(String rateLimit) {
        return with("rateLimit", rateLimit);
    }

    /** See {@link ReliableListener#transactional()}. */
    public ListenerSpec transactional(boolean transactional) {
        return with("transactional", transactional);
    }

    /** See {@link ReliableListener#orderBy()}. */
    public ListenerSpec orderBy(String orderBy) {
        return with("orderBy", orderBy);
    }

    /** See {@link ReliableListener#batchSize()}. */
    public ListenerSpec batchSize(int batchSize) {
        return with("batchSize", batchSize);
    }

    /** See {@link ReliableListener#idempotent()}. */
    public ListenerSpec idempotent(boolean idempotent) {
        return with("idempotent", idempotent);
    }

    /** See {@link ReliableListener#idempotentBy()}. */
    public ListenerSpec idempotentBy(String idempotentBy) {
        return with("idempotentBy", idempotentBy);
    }

    /** See {@link ReliableListener#inboxName()}. */
    public ListenerSpec inboxName(String inboxName) {
        return with("inboxName", inboxName);
    }

    /** See {@link ReliableListener#returnExceptions()}. */
    public ListenerSpec returnExceptions(boolean returnExceptions) {
        return with("returnExceptions", returnExceptions);
    }

    /** See {@link ReliableListener#connectionFactory()}. */
    public ListenerSpec connectionFactory(String connectionFactory) {
        return with("connectionFactory", connectionFactory);
    }

    /** See {@link ReliableListener#converter()}. */
    public ListenerSpec converter(String converter) {
        return with("converter", converter);
    }

    private ListenerSpec with(String attribute, Object value) {
        Map<String, Object> changed = new TreeMap<>(attributes);
        changed.put(attribute, requireNonNull(value, attribute));
        if (LEFT_OUT.contains(value)) {
            changed.remove(attribute);
        }
        return new ListenerSpec(changed);
    }

    /** The attributes that are given, by name. An array is a {@code List}. */
    public Map<String, Object> attributes() {
        return attributes;
    }

    @Override
    public boolean equals(@Nullable Object other) {
        return other instanceof ListenerSpec spec && attributes.equals(spec.attributes);
    }

    @Override
    public int hashCode() {
        return attributes.hashCode();
    }

    @Override
    public String toString() {
        return "ListenerSpec" + attributes;
    }
}
