package io.reliableamqp.support;

import com.rabbitmq.client.AMQP.BasicProperties;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Carries a trace in a message's headers, which the outbox and every copy keep. The defaults do nothing. */
public interface Tracing {

    Tracing OFF = new Tracing() {};

    /** Call on the sender's thread. Returns the properties with its trace in them. */
    default BasicProperties send(BasicProperties properties) {
        return properties;
    }

    /** Continues the trace in the headers, or begins one. */
    default Trace attempt(String listenerId, @Nullable BasicProperties properties) {
        return Trace.NONE;
    }

    /** The span of one attempt. */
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
