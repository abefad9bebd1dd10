package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Target.atLeast;

import io.reliableamqp.ListenerCall;
import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.SendInterceptor;
import java.util.List;
import java.util.stream.IntStream;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.core.env.Environment;

/** The main rows again, with one of each interceptor. */
final class HookRows {

    private static final String WITHOUT = "reliable-amqp, no interceptor";

    private HookRows() {}

    static List<Row> all() {
        return List.of(
                row(
                        "hooks-send-64",
                        "64 threads call convertAndSend",
                        SendRows.THREADS_64,
                        Plays.sending(round -> Producers.templateOf(intercepted(round))),
                        Plays.sending(Producers::template)),
                row(
                        "hooks-publish",
                        "One thread publishes with 1,000 confirms outstanding",
                        SendRows.PIPELINED,
                        Plays.sending(round -> Producers.publisherOf(intercepted(round))),
                        Plays.sending(Producers::publisher)),
                row(
                        "hooks-listen",
                        "A listener that does nothing",
                        new Load().messages(60_000),
                        Plays.draining(round -> OurListeners.application(round)
                                .beans(OurListeners.Bytes.class, Tenants.class)
                                .start(round)),
                        Plays.draining(OurListeners::listen)),
                new Row("hooks-tenfold", "A listener with ten interceptors, and with one", new Load().messages(60_000))
                        .with(OURS, passingThrough(10))
                        .with(LimitRows.TENTH, passingThrough(1))
                        .expect(Target.atMost(Metric.CLIENT_CPU, 1.2, LimitRows.TENTH)));
    }

    private static Row row(String name, String description, Load load, Contender.Play with, Contender.Play without) {
        return new Row(name, description + ", with one of each interceptor", load)
                .with(OURS, with)
                .with(WITHOUT, without)
                .expect(atLeast(0.95, WITHOUT));
    }

    private static Contender.Play passingThrough(int interceptors) {
        return Plays.draining(OurListeners.of(Interceptors.class, "bench.interceptors=" + interceptors));
    }

    @Import(OurListeners.Bytes.class)
    static class Interceptors {
        @Bean
        static BeanFactoryPostProcessor register(Environment settings) {
            return beans -> IntStream.range(0, settings.getRequiredProperty("bench.interceptors", Integer.class))
                    .forEach(i ->
                            beans.registerSingleton("interceptor" + i, (ListenerInterceptor) ListenerCall::proceed));
        }
    }

    private static ApplicationContext intercepted(Round round) {
        return Application.withStarter(round).beans(Tenants.class).start(round);
    }

    /** Carries a tenant from sender to handler. */
    static class Tenants {
        private static final ThreadLocal<String> TENANT = ThreadLocal.withInitial(() -> "acme");

        @Bean
        SendInterceptor stamp() {
            return (exchange, key, message) -> message.getMessageProperties().setHeader("tenant", TENANT.get());
        }

        @Bean
        ListenerInterceptor restore() {
            return call -> {
                TENANT.set(call.messages().get(0).getMessageProperties().getHeader("tenant"));
                try {
                    call.proceed();
                } finally {
                    TENANT.remove();
                }
            };
        }
    }
}
