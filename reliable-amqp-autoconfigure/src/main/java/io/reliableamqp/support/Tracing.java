package io.reliableamqp.support;

import com.rabbitmq.client.AMQP.BasicProperties;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Carries a trace in a message's headers, which the outbox and every copy keep. The defaults do nothing. */
public interface Tracing {

    Tracing OFF = new Tracing() {};

    /**
     * Call on the sender's thread.
     *
     * @param held whether a transaction will keep the message, so that the span is only that of its creation
     */
    default Trace send(String exchange, String routingKey, BasicProperties properties, boolean held) {
        return Trace.NONE;
    }

    /** Continues the trace in the headers, or begins one. The exchange and key are those that it was first sent to. */
    default Trace attempt(String queue, String exchange, String routingKey, BasicProperties properties) {
        return Trace.NONE;
    }

    /** A batch belongs to no one sender's trace. */
    default Trace batch(String queue, int size) {
        return Trace.NONE;
    }

    /** The span of one send or attempt. */
    interface Trace {

        Trace NONE = new Trace() {};

        /** Makes it this thread's span, so that log lines and sends belong to it. */
        default Scope enter() {
            return () -> {};
        }

        default Map<String, String> headers() {
            return Map.of();
        }

        default void end(@Nullable Throwable failure) {}
    }

    interface Scope extends AutoCloseable {
        @Override
        void close();
    }
}
