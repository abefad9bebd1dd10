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
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Spans by OpenTelemetry's messaging conventions, through Micrometer's tracer. An observation would also feed its own meters, at a cost on every message. */
public final class Spans implements Tracing {

    private static final String DEFAULT_EXCHANGE = "amq.default";

    private final Tracer tracer;
    private final Propagator propagator;

    public Spans(Tracer tracer, Propagator propagator) {
        this.tracer = tracer;
        this.propagator = propagator;
    }

    @Override
    public Trace send(String exchange, String routingKey, BasicProperties properties, boolean held) {
        Span current = tracer.currentSpan();
        Span.Builder span =
                current == null ? continuing(properties) : tracer.spanBuilder().setParent(current.context());
        describe(span, routingKey, properties);
        // A span's name must be one of few, and a key, or the name of a reply queue, may be unique.
        return start(
                span.kind(Span.Kind.PRODUCER),
                held ? "create" : "send",
                exchange.isEmpty() ? DEFAULT_EXCHANGE : exchange,
                destination(exchange, routingKey));
    }

    @Override
    public Trace attempt(String queue, String exchange, String routingKey, BasicProperties properties) {
        Span.Builder span = continuing(properties).kind(Span.Kind.CONSUMER);
        describe(span, routingKey, properties);
        return start(span, "process", queue, destination(exchange, routingKey, queue.equals(routingKey) ? "" : queue));
    }

    @Override
    public Trace batch(String queue, int size) {
        Span.Builder span = tracer.spanBuilder().setNoParent().kind(Span.Kind.CONSUMER);
        return start(span.tag("messaging.batch.message_count", size), "process", queue, queue);
    }

    private static String destination(String... parts) {
        String name = Stream.of(parts).filter(part -> !part.isEmpty()).collect(Collectors.joining(":"));
        return name.isEmpty() ? DEFAULT_EXCHANGE : name;
    }

    private static void describe(Span.Builder span, String routingKey, BasicProperties properties) {
        tagIfKnown(span, "messaging.rabbitmq.destination.routing_key", routingKey);
        tagIfKnown(span, "messaging.message.id", properties.getMessageId());
        tagIfKnown(span, "messaging.message.conversation_id", properties.getCorrelationId());
    }

    private static void tagIfKnown(Span.Builder span, String name, @Nullable String value) {
        if (value != null && !value.isEmpty()) {
            span.tag(name, value);
        }
    }

    private Trace start(Span.Builder span, String operation, String place, String destination) {
        return new Running(span.name(operation + " " + place)
                .tag("messaging.system", "rabbitmq")
                .tag("messaging.operation.name", operation)
                .tag("messaging.operation.type", operation)
                .tag("messaging.destination.name", destination)
                .start());
    }

    private Span.Builder continuing(BasicProperties properties) {
        return propagator.extract(Headers.of(properties), (headers, name) -> Objects.toString(headers.get(name), null));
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
                span.error(withoutText).tag("error.type", failure.getClass().getName());
            }
            span.end();
        }
    }
}
