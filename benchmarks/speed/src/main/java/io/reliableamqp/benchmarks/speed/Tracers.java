package io.reliableamqp.benchmarks.speed;

import brave.Tracing;
import brave.handler.MutableSpan;
import brave.handler.SpanHandler;
import brave.propagation.TraceContext;
import io.micrometer.tracing.Tracer;
import io.micrometer.tracing.brave.bridge.BraveBaggageManager;
import io.micrometer.tracing.brave.bridge.BraveCurrentTraceContext;
import io.micrometer.tracing.brave.bridge.BravePropagator;
import io.micrometer.tracing.brave.bridge.BraveTracer;
import io.micrometer.tracing.propagation.Propagator;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import org.springframework.context.annotation.Bean;

/** A tracer that records every span, and counts them in place of an export. */
class Tracers {

    private static final LongAdder SPANS = new LongAdder();

    static Row row() {
        Load load = new Load().messages(50_000).output(Round.OUTPUT);
        return FeatureRows.backlogs(
                        "spans-tenfold",
                        "50,000 messages are forwarded with two spans each, and 5,000",
                        load,
                        Tracers::forward)
                .with("reliable-amqp, no tracer", Plays.draining(OurListeners.of(ForwardRows.Publishing.class)));
    }

    private static Map<Metric, Double> forward(Round round) throws Exception {
        SPANS.reset();
        Map<Metric, Double> measured = Plays.draining(each -> OurListeners.application(each)
                        .beans(ForwardRows.Publishing.class, Tracers.class)
                        .start(each))
                .in(round);
        Lab.await("Spans", SPANS::sum, 2L * round.messages());
        return measured;
    }

    @Bean
    Tracing brave() {
        return Tracing.newBuilder()
                .addSpanHandler(new SpanHandler() {
                    @Override
                    public boolean end(TraceContext context, MutableSpan span, SpanHandler.Cause cause) {
                        SPANS.increment();
                        return true;
                    }
                })
                .build();
    }

    @Bean
    Tracer tracer(Tracing brave) {
        return new BraveTracer(
                brave.tracer(), new BraveCurrentTraceContext(brave.currentTraceContext()), new BraveBaggageManager());
    }

    @Bean
    Propagator propagator(Tracing brave) {
        return new BravePropagator(brave);
    }
}
