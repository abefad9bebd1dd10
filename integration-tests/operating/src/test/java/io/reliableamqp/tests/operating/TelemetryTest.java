package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.withId;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import brave.handler.MutableSpan;
import brave.handler.SpanHandler;
import brave.propagation.TraceContext;
import io.micrometer.tracing.BaggageInScope;
import io.micrometer.tracing.Span;
import io.micrometer.tracing.Tracer;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.DeadLetters.Cause;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.SendOptions;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;
import org.slf4j.MDC;
import org.springframework.amqp.rabbit.config.ContainerCustomizer;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.context.annotation.Bean;
import org.springframework.transaction.support.TransactionTemplate;

@Isolated("An application that starts resets the logging of the whole JVM")
class TelemetryTest extends Scenario {

    static class Others {
        @ReliableListener(id = "once", queue = "${q}.once", idempotent = true)
        void once(String body) {}

        final CompletableFuture<Void> slow = new CompletableFuture<>();

        @ReliableListener(id = "slow", queue = "${q}.slow")
        CompletableFuture<Void> slow(String body) {
            return slow;
        }
    }

    private static double value(String scrape, String series) {
        String start = "reliable_amqp_" + series;
        return scrape.lines()
                .filter(line -> line.startsWith(start))
                .mapToDouble(line -> Double.parseDouble(line.substring(line.lastIndexOf(' '))))
                .findFirst()
                .orElseThrow(() -> new AssertionError("No " + start + " in\n" + scrape));
    }

    @Test
    void aScrapeShowsEveryOutcomeAndDepthAndNeverWaitsForTheBroker() throws Exception {
        Others others = new Others();
        TcpProxy proxy = closing(node().proxy());
        App app = closing(app(proxy, Part.DATABASE)
                .with(WEB)
                .with("reliable-amqp.outbox.enabled=true", "reliable-amqp.listeners.slow.retry-delays=1h")
                .start(worker, others));
        Http http = Http.of(app);
        String sends = "sends_seconds_count{broker=\"rabbitConnectionFactory\",outcome=";
        app.template().convertAndSend(queue, "fine");
        app.template().convertAndSend(queue, "state");
        assertThatThrownBy(() -> app.template().convertAndSend("nowhere", "lost"))
                .isInstanceOf(UnroutableException.class);
        wire.sendAll(queue + ".once", List.of("a", "a"));
        wire.sendAll(queue + ".slow", List.of("a"));
        wire.sendAll(queue + ".slow.retry.1h", List.of("b", "c"));
        eventually(() -> {
            String scrape = http.get("/prometheus").text();
            // Two sends, a retry's copy and a parked one; no probe.
            assertThat(value(scrape, sends + "\"confirmed\"")).isEqualTo(4);
            assertThat(value(scrape, sends + "\"unroutable\"")).isEqualTo(1);
        });
        app.bean(TransactionTemplate.class)
                .executeWithoutResult(status -> app.template().convertAndSend("nowhere", "stuck"));

        eventually(() -> {
            String scrape = http.get("/prometheus").text();
            for (String outcome : List.of("handled", "retried", "parked")) {
                assertThat(value(scrape, "handlings_seconds_count{listener=\"work\",outcome=\"" + outcome))
                        .isEqualTo(1);
            }
            assertThat(value(scrape, "handlings_seconds_sum{listener=\"work\",outcome=\"handled"))
                    .isPositive();
            assertThat(value(scrape, "handlings_seconds_count{listener=\"once\",outcome=\"duplicate"))
                    .isEqualTo(1);
            assertThat(value(scrape, "depth{listener=\"work\",queue=\"" + dlq + "\",stage=\"parked"))
                    .isEqualTo(1);
            assertThat(value(scrape, "depth{listener=\"slow\",queue=\"" + queue + ".slow.retry.1h"))
                    .isEqualTo(2);
            assertThat(value(scrape, "listener_oldest_seconds{listener=\"slow")).isPositive();
            assertThat(value(scrape, "outbox_rows")).isEqualTo(1);
            assertThat(value(scrape, "outbox_oldest_seconds")).isPositive();
            assertThat(scrape).doesNotContain("nowhere");
        });
        List<String> inTheManual = Pattern.compile("reliable_amqp_\\w+")
                .matcher(Files.readString(Path.of("../../docs/operating.md")))
                .results()
                .map(MatchResult::group)
                .toList();
        assertThat(inTheManual)
                .isNotEmpty()
                .allSatisfy(name -> assertThat(http.get("/prometheus").text()).containsPattern("\n" + name + "[{ ]"));

        others.slow.complete(null);
        try (Fault stall = proxy.stall()) {
            CompletableFuture<Void> sent = app.publisher().publish("", queue, "waits");
            assertThat(value(http.get("/prometheus").text(), "unconfirmed")).isPositive();
            assertThat(sent).isNotDone();
        }
    }

    @Test
    void aScheduledSendShowsWhileItWaitsAndKeepsItsTraceThroughTheOutbox() {
        Traced traced = new Traced();
        traced.repaired = true;
        App app = closing(app(Part.DATABASE, Part.TRACING)
                .with(WEB)
                .with("reliable-amqp.outbox.enabled=true", "management.endpoint.health.show-details=always")
                .with("reliable-amqp.scheduling.enabled=true", "reliable-amqp.scheduling.queue=" + queue + ".later")
                .start(traced));
        Http http = Http.of(app);
        Tracer tracer = app.bean(Tracer.class);
        Span request = tracer.nextSpan().start();

        try (Tracer.SpanInScope scope = tracer.withSpan(request)) {
            app.bean(TransactionTemplate.class)
                    .executeWithoutResult(status -> Stream.of("PT2S", "PT1H", "P7D")
                            .forEach(delay -> app.template()
                                    .convertAndSend("", queue, delay, SendOptions.after(Duration.parse(delay)))));
        }

        eventually(() ->
                assertThat(traced.traces).containsExactly(request.context().traceId()));
        eventually(() -> {
            assertThat(http.get("/health").text()).contains("\"scheduled\":2");
            assertThat(http.get("/reliableamqp").text()).contains("\"scheduled\":2");
            String series = "depth{listener=\"%1$s-later\",queue=\"%1$s.later.retry.24h\",stage=\"scheduled";
            assertThat(value(http.get("/prometheus").text(), series.formatted(queue)))
                    .isEqualTo(1);
        });
    }

    static class Traced {
        final Queue<String> traces = new ConcurrentLinkedQueue<>();
        volatile boolean repaired;

        /** Fails on another thread, where no trace is current. */
        @ReliableListener(id = "traced", queue = "${q}")
        CompletableFuture<Void> on(String body) {
            traces.add(String.valueOf(MDC.get("traceId")));
            boolean fails = !repaired;
            return CompletableFuture.runAsync(() -> {
                Conditions.work(20);
                if (fails) {
                    throw new IllegalStateException(body, new ArithmeticException(body));
                }
            });
        }
    }

    @Test
    void oneTraceRunsThroughSendOutboxEveryAttemptAndReplay() {
        Traced traced = new Traced();
        App app = closing(app(Part.DATABASE, Part.TRACING)
                .with("reliable-amqp.outbox.enabled=true")
                .start(traced));
        LogLines log = closing(new LogLines());
        Tracer tracer = app.bean(Tracer.class);
        Span request = tracer.nextSpan().start();
        String trace = request.context().traceId();

        try (Tracer.SpanInScope scope = tracer.withSpan(request)) {
            app.bean(TransactionTemplate.class)
                    .executeWithoutResult(status -> app.template().convertAndSend(queue, (Object) "secret", message -> {
                        message.getMessageProperties().setMessageId("m-1");
                        return message;
                    }));
        }
        awaitDepth(dlq, 1);
        traced.repaired = true;
        app.bean(DeadLetters.class).replay("traced");
        try (Tracer.SpanInScope scope = tracer.withSpan(request)) {
            app.publisher().publish("", queue, "directly").join();
        }

        eventually(() -> assertThat(traced.traces).containsExactly(trace, trace, trace, trace));
        assertThat(log.with("m-1"))
                .hasSize(2)
                .allSatisfy(line -> assertThat(line)
                        .startsWith(trace)
                        .contains(
                                "'traced'",
                                "IllegalStateException at",
                                "TelemetryTest",
                                "caused by java.lang.ArithmeticException")
                        .doesNotContain("secret"));

        traced.traces.clear();
        traced.repaired = false;
        wire.send("", queue, withId("untraced").headers(Map.of("b3", 7)), "from a sender without tracing");
        awaitDepth(dlq, 1);
        assertThat(traced.traces).hasSize(2).containsOnly(traced.traces.peek()).doesNotContain(trace, "null");
    }

    static class Finished extends SpanHandler {
        final Queue<MutableSpan> spans = new ConcurrentLinkedQueue<>();
        final Queue<String> tenants = new ConcurrentLinkedQueue<>();

        @Override
        public boolean end(TraceContext context, MutableSpan span, Cause cause) {
            return spans.add(span);
        }

        @ReliableListener(queue = "${q}", exchange = "${q}.x", routingKeys = "order.*")
        void on(String body) {
            tenants.add(String.valueOf(MDC.get("tenant")));
        }

        MutableSpan named(String name) {
            eventually(() -> assertThat(spans).extracting(MutableSpan::name).contains(name));
            return spans.stream()
                    .filter(span -> name.equals(span.name()))
                    .findFirst()
                    .orElseThrow();
        }
    }

    @Test
    void spansFollowTheMessagingConventionsAndCarryBaggage() throws Exception {
        Finished finished = new Finished();
        TcpProxy proxy = closing(node().proxy());
        App app = closing(app(proxy, Part.TRACING)
                .with(
                        "management.tracing.sampling.probability=1",
                        "management.tracing.baggage.remote-fields=tenant",
                        "management.tracing.baggage.correlation.fields=tenant")
                .start(finished));
        Tracer tracer = app.bean(Tracer.class);
        String exchange = queue + ".x";

        assertThatThrownBy(() -> app.template().convertAndSend("nowhere", "lost"))
                .isInstanceOf(UnroutableException.class);
        try (Fault stall = proxy.stall();
                Tracer.SpanInScope scope = tracer.withSpan(tracer.nextSpan().start());
                BaggageInScope baggage = tracer.createBaggageInScope("tenant", "a")) {
            assertThat(app.publisher().publish(exchange, "order.placed", "x")).isNotDone();
            assertThat(finished.spans).extracting(MutableSpan::name).doesNotContain("send " + exchange);
        }

        MutableSpan send = finished.named("send " + exchange);
        MutableSpan process = finished.named("process " + queue);
        assertThat(finished.named("send amq.default").tags())
                .containsEntry("messaging.destination.name", "nowhere")
                .containsEntry("error.type", UnroutableException.class.getName());
        assertThat(send.tags())
                .containsEntry("messaging.system", "rabbitmq")
                .containsEntry("messaging.operation.type", "send")
                .containsEntry("messaging.destination.name", exchange + ":order.placed")
                .containsKey("messaging.message.id");
        assertThat(process.tags())
                .containsEntry("messaging.operation.name", "process")
                .containsEntry("messaging.destination.name", exchange + ":order.placed:" + queue)
                .containsEntry("messaging.rabbitmq.destination.routing_key", "order.placed")
                .containsEntry("messaging.message.id", send.tag("messaging.message.id"));
        assertThat(process.parentId()).isEqualTo(send.id());
        assertThat(finished.tenants).containsExactly("a");
    }

    /** Reads the log from the moment at which it is set up. */
    static class SpringHooks {
        @Bean
        ContainerCustomizer<SimpleMessageListenerContainer> unpacking() {
            return container -> container.setAfterReceivePostProcessors(message -> message);
        }

        @Bean
        LogLines log(RabbitTemplate template, SimpleRabbitListenerContainerFactory factory) {
            template.addBeforePublishPostProcessors(message -> message);
            factory.setAdviceChain((MethodInterceptor) MethodInvocation::proceed);
            factory.setAfterReceivePostProcessors(message -> message);
            return new LogLines();
        }
    }

    @Test
    void theLogNamesHooksThatAreSkippedAndHasTheThrowableIfAskedTo() {
        App app = closing(app().with("reliable-amqp.listener.log-errors=full").start(worker, SpringHooks.class));
        LogLines log = app.bean(LogLines.class);

        wire.sendAll(queue, List.of("state in full"));
        awaitDepth(dlq, 1);

        assertThat(log.with("cannot do state in full")).hasSize(2);
        assertThat(log.with("has adviceChain and afterReceivePostProcessors and a ContainerCustomizer, which no"))
                .hasSize(1);
        assertThat(log.with("post-processors of template 'rabbitTemplate'")).hasSize(1);
    }
}
