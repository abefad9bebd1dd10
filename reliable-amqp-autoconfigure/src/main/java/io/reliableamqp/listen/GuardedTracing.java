package io.reliableamqp.listen;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.support.Tracing;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A tracer that throws costs a span, and no message. */
final class GuardedTracing {
    private static final Logger log = LoggerFactory.getLogger(GuardedTracing.class);

    private final String listenerId;
    private final Tracing tracing;
    private volatile boolean warned;

    GuardedTracing(String listenerId, Tracing tracing) {
        this.listenerId = listenerId;
        this.tracing = tracing;
    }

    /** @param properties null for a batch, which belongs to no one sender's trace */
    Tracing.Trace begin(@Nullable BasicProperties properties) {
        Tracing.Trace trace = tracing.equals(Tracing.OFF)
                ? Tracing.Trace.NONE
                : orElse(() -> tracing.attempt(listenerId, properties), Tracing.Trace.NONE);
        return trace.equals(Tracing.Trace.NONE) ? trace : new Guarded(trace);
    }

    private <T> T orElse(Supplier<T> call, T otherwise) {
        try {
            return call.get();
        } catch (RuntimeException | Error e) {
            if (!warned) {
                warned = true;
                log.warn(
                        "The tracer failed, so listener '{}' goes on without some spans. This is logged once.",
                        listenerId,
                        e);
            }
            return otherwise;
        }
    }

    private void quietly(Runnable call) {
        boolean unused = orElse(
                () -> {
                    call.run();
                    return true;
                },
                false);
    }

    private final class Guarded implements Tracing.Trace {
        private final Tracing.Trace trace;

        Guarded(Tracing.Trace trace) {
            this.trace = trace;
        }

        @Override
        public Tracing.Scope enter() {
            Tracing.Scope scope = orElse(trace::enter, () -> {});
            return () -> quietly(scope::close);
        }

        @Override
        public Map<String, String> headers() {
            return orElse(trace::headers, Map.of());
        }

        @Override
        public void end(@Nullable Throwable failure) {
            quietly(() -> trace.end(failure));
        }
    }
}
