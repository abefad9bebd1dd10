package io.reliableamqp.support;

import com.rabbitmq.client.AMQP.BasicProperties;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A tracer that throws costs a span, and no message. */
public final class GuardedTracing implements Tracing {
    private static final Logger log = LoggerFactory.getLogger(GuardedTracing.class);

    private final Tracing tracing;
    private volatile boolean warned;

    private GuardedTracing(Tracing tracing) {
        this.tracing = tracing;
    }

    public static Tracing around(Tracing tracing) {
        return tracing.equals(OFF) ? OFF : new GuardedTracing(tracing);
    }

    @Override
    public Trace send(String exchange, String routingKey, BasicProperties properties, boolean held) {
        return begin(() -> tracing.send(exchange, routingKey, properties, held));
    }

    @Override
    public Trace attempt(String queue, String exchange, String routingKey, BasicProperties properties) {
        return begin(() -> tracing.attempt(queue, exchange, routingKey, properties));
    }

    @Override
    public Trace batch(String queue, int size) {
        return begin(() -> tracing.batch(queue, size));
    }

    private Trace begin(Supplier<Trace> span) {
        return new Guarded(orElse(span, Trace.NONE));
    }

    private <T> T orElse(Supplier<T> call, T otherwise) {
        try {
            return call.get();
        } catch (RuntimeException | Error e) {
            if (!warned) {
                warned = true;
                log.warn("The tracer failed, so messages go on without some spans. This is logged once.", e);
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
