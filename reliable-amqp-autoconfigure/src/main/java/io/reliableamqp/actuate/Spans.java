package io.reliableamqp.actuate;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.micrometer.tracing.Span;
import io.micrometer.tracing.Tracer;
import io.micrometer.tracing.propagation.Propagator;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Tracing;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.context.annotation.Scope;

/** Tracing through Micrometer's tracer. An observation would also feed its own meters, at a cost on every message. */
public final class Spans implements Tracing {

    private final Tracer tracer;
    private final Propagator propagator;

    public Spans(Tracer tracer, Propagator propagator) {
        this.tracer = tracer;
        this.propagator = propagator;
    }

    @Override
    public BasicProperties send(BasicProperties properties) {
        Span current = tracer.currentSpan();
        Span span = (current == null
                        ? continuing(properties)
                        : tracer.spanBuilder().setParent(current.context()))
                .kind(Span.Kind.PRODUCER)
                .name("send")
                .start();
        Map<String, Object> headers = new HashMap<>(headersOf(properties));
        headers.putAll(new Running(span).headers());
        span.end();
        return properties.builder().headers(headers).build();
    }

    @Override
    public Trace attempt(String listenerId, @Nullable BasicProperties properties) {
        Span span = continuing(properties)
                .kind(Span.Kind.CONSUMER)
                .name("process " + listenerId)
                .tag("messaging.system", "rabbitmq")
                .start();
        if (properties != null && properties.getMessageId() != null) {
            span.tag("messaging.message.id", properties.getMessageId());
        }
        return new Running(span);
    }

    private Span.Builder continuing(@Nullable BasicProperties properties) {
        return propagator.extract(headersOf(properties), (headers, name) -> Objects.toString(headers.get(name), null));
    }

    private static Map<String, Object> headersOf(@Nullable BasicProperties properties) {
        return properties == null ? Map.of() : Headers.of(properties);
    }

    private final class Running implements Trace {

        private final Span span;

        Running(Span span) {
            this.span = span;
        }

        @Override
        public Scope enter() {
            return tracer.withSpan(span)::close;
        }

        @Override
        public Map<String, String> headers() {
            Map<String, String> headers = new HashMap<>();
            propagator.inject(span.context(), headers, (carrier, name, value) -> headers.put(name, value));
            return headers;
        }

        @Override
        public void end(@Nullable Throwable failure) {
            if (failure != null) {
                // Its text may quote the payload.
                Exception withoutText = new Exception(failure.getClass().getName());
                withoutText.setStackTrace(failure.getStackTrace());
                span.error(withoutText);
            }
            span.end();
        }
    }
}
