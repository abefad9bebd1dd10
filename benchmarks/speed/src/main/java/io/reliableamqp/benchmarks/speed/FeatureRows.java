package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.LimitRows.TENTH;
import static io.reliableamqp.benchmarks.speed.LimitRows.tenfold;

import io.reliableamqp.ListenerSpec;
import io.reliableamqp.ReliableHandler;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliableListeners;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import org.springframework.context.annotation.Bean;
import reactor.core.publisher.Mono;

/** The listener's features, each small and ten times larger. */
final class FeatureRows {

    private static final String SETTING = "reliable-amqp.listeners.bench-0.";
    private static final Contender.Play DRAINING = Plays.draining(OurListeners::listen);

    private FeatureRows() {}

    static List<Row> all() {
        Load items = new Load().messages(50_000).body(100);
        Load packed = new Load().messages(5000).gzip();
        Contender.Play unpacking = Plays.draining(OurListeners.of(Unpacking.class));
        Load typed = new Load().messages(60_000);
        Load slow = new Load().messages(30_000).handlerMillis(5);
        return List.of(
                new Row(
                                "rate-limit-tenfold",
                                "A listener limited to 5,000 a second, and to 500",
                                new Load().messages(10_000))
                        .with(OURS, with("rate-limit=5000/s"))
                        .with(TENTH, new Load().messages(1000), with("rate-limit=500/s"))
                        .expect(Target.atLeast(9, TENTH)),
                backlogs(
                        "pause-tenfold",
                        "pauseOn: a backlog of 100,000 after an outage, and of 10,000",
                        new Load().messages(100_000).failing(Work.Failing.FIRST_CALLS),
                        with("pause-on=java.lang.IllegalStateException")),
                backlogs(
                        "retry-later-tenfold",
                        "10,000 messages are each put off by a second, and 1,000",
                        new Load().messages(10_000).failing(Work.Failing.EACH_IS_PUT_OFF),
                        DRAINING),
                backlogs(
                        "failed-request-tenfold",
                        "returnExceptions: 10,000 requests fail and are answered, and 1,000",
                        new Load().messages(10_000).failing(Work.Failing.ALL).requests(),
                        with("return-exceptions=true")),
                tenfold(
                        "sender-batch-tenfold",
                        "Items of 100 B in a sender's batches of 100, and of 10",
                        items.perBatch(100),
                        items.perBatch(10),
                        DRAINING),
                new Row("gzip-tenfold", "Compressed bodies of 100 KiB, and of 10 KiB", packed.body(100 * Load.KIB))
                        .with(OURS, unpacking)
                        .with(TENTH, packed.body(10 * Load.KIB), unpacking)
                        .expect(Target.atMost(Metric.CLIENT_CPU, 12, TENTH)),
                tenfold(
                        "mono-tenfold",
                        "Up to 1,000 Monos that take 5 ms, and 100",
                        slow.concurrency(1000),
                        slow.concurrency(100),
                        Plays.draining(OurListeners.of(Reactive.class))),
                tenfold(
                        "suspend-tenfold",
                        "Up to 1,000 calls of a Kotlin suspend function that take 5 ms, and 100",
                        slow.concurrency(1000),
                        slow.concurrency(100),
                        Plays.draining(OurListeners.of(InKotlin.class))),
                new Row("dispatch-tenfold", "A listener that chooses among 20 methods, and among 2", typed.types(10))
                        .with(OURS, Plays.draining(OurListeners.of(TwentyMethods.class)))
                        .with(TENTH, typed.types(1), Plays.draining(OurListeners.of(TwoMethods.class)))
                        .expect(LimitRows.NO_DEARER),
                new Row(
                                "register-tenfold",
                                "100 listeners are registered from code and closed, and 10",
                                new Load().classic().queues(100))
                        .with(OURS, FeatureRows::register)
                        .with(TENTH, new Load().classic().queues(10), FeatureRows::register)
                        .expect(Target.atLeast(0.8, TENTH))
                        .cold());
    }

    static Row backlogs(String name, String description, Load load, Contender.Play play) {
        return tenfold(name, description, load, load.messages(load.messages / 10), play);
    }

    private static Contender.Play with(String setting) {
        return Plays.draining(OurListeners.of(OurListeners.Bytes.class, SETTING + setting));
    }

    /** The first pass declares the companion queues, which the broker's speed decides, and the second is timed. */
    private static Map<Metric, Double> register(Round round) {
        ReliableListeners listeners = OurListeners.application(round)
                .set("reliable-amqp.topology.queue-type=classic", "reliable-amqp.topology.companion-queue-type=classic")
                .start(round)
                .getBean(ReliableListeners.class);
        for (int pass = 0; pass < 2; pass++) {
            round.stopwatch.start(0);
            round.queues.stream()
                    .map(queue -> listeners.register(ListenerSpec.queue(queue), byte[].class, round.work::handle))
                    .toList()
                    .forEach(ReliableListeners.Registration::close);
        }
        return round.stopwatch.stop(round.queues.size());
    }

    /** A method that takes bytes would get them packed. */
    record Unpacking(Work work) {
        @ReliableListener(queue = Round.QUEUE)
        void on(String text) {
            work.handle(text.getBytes(StandardCharsets.ISO_8859_1));
        }
    }

    @ReliableListener(queue = Round.QUEUE)
    record TwoMethods(Work work) {
        @ReliableHandler(routingKeys = "kind0.*")
        void byKey(byte[] body) {
            work.handle(body);
        }

        @ReliableHandler(type = "Kind1")
        void byType(byte[] body) {
            work.handle(body);
        }
    }

    static class InKotlin {
        @Bean
        Suspending suspending(Work work) {
            return new Suspending(work::handleLater);
        }
    }

    record Reactive(Work work) {
        @ReliableListener(queue = Round.QUEUE)
        Mono<Void> on(byte[] body) {
            return Mono.fromFuture(() -> work.handleLater(body));
        }
    }
}
