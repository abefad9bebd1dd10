package io.reliableamqp;

import java.util.Set;
import org.springframework.core.ParameterizedTypeReference;

/**
 * Adds, removes and pauses this instance's listeners at run time. Settings, health, meters, the page and
 * {@link DeadLetters} treat a registered listener like an annotated one.
 *
 * <pre>{@code
 * Registration registration = listeners.register(
 *         ListenerSpec.queue("orders." + tenant).exchange("shop").routingKeys(tenant + ".#"), Order.class, this::on);
 * }</pre>
 */
public interface ReliableListeners {

    /** Returning acknowledges the message. Throwing retries it, and then parks it. */
    @FunctionalInterface
    interface Handler<T> {
        void handle(T payload) throws Exception;
    }

    /** A listener that was added at run time. */
    interface Registration extends AutoCloseable {

        String id();

        /** Waits for the handlers that run, hands the rest back, and forgets the listener. It deletes nothing on the broker. */
        @Override
        void close();
    }

    /**
     * Returns once the listener has its queue and bindings and consumes, or after five seconds of trying; it then goes on
     * trying. While the application is starting it returns at once, and the listener starts with the others. It throws
     * for whatever would stop start-up in an annotation, and for an id that is taken.
     *
     * @param payloadType any type that a listener method's parameter may have, such as a {@code Message}
     */
    default <T> Registration register(ListenerSpec spec, Class<T> payloadType, Handler<? super T> handler) {
        return register(spec, ParameterizedTypeReference.<T>forType(payloadType), handler);
    }

    /** The same for a generic type, such as the {@code List} of a listener with a {@code batchSize}. */
    <T> Registration register(ListenerSpec spec, ParameterizedTypeReference<T> payloadType, Handler<? super T> handler);

    /** The same for an object with {@link ReliableHandler} methods, which may take more arguments, and reply. */
    Registration register(ListenerSpec spec, Object handlers);

    /** Of all listeners, annotated or registered. */
    Set<String> ids();

    /** Waits for the handlers that run, and hands the rest back. Throws an IllegalArgumentException for an unknown id. */
    void pause(String id);

    void resume(String id);
}
