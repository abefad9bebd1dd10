package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Metric.CLIENT_CPU;
import static io.reliableamqp.benchmarks.speed.Metric.IDLE_CPU;
import static io.reliableamqp.benchmarks.speed.Metric.THREADS;
import static io.reliableamqp.benchmarks.speed.Target.atMost;

import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.LongSupplier;
import java.util.function.Predicate;

/** What happens when there is much of something, and what the starter costs when there is nothing to do. */
final class LimitRows {

    static final String TENTH = "reliable-amqp, a tenth";
    private static final String ONE = "reliable-amqp, one listener";
    static final Target NO_DEARER = atMost(CLIENT_CPU, 1.2, TENTH);

    /** Each listener looks at its queue of suspects once in this time. */
    private static final Duration IDLE_PERIOD = Duration.ofSeconds(5);

    private LimitRows() {}

    static List<Row> all() {
        Load million = new Load().messages(1_000_000);
        Load ordered = new Load().messages(40_000).concurrency(8);
        Load listeners = SendRows.PIPELINED.classic();
        return List.of(
                million(
                        "publish-million",
                        "A million asynchronous sends that nobody waits for",
                        million.outstanding(Integer.MAX_VALUE),
                        Plays.sending(Producers::publisher)),
                million("listen-million", "A backlog of a million", million, Plays.draining(OurListeners::listen)),
                new Row(
                                "listen-10m",
                                "100 messages of 10 MB for a 20 ms handler",
                                new Load().messages(100).body(10_000_000).handlerMillis(20))
                        .with(OURS, Plays.draining(OurListeners::listen))
                        .inHeap(512)
                        .cold()
                        .once(),
                DeadLetterRows.replay(),
                DeadLetterRows.read(),
                DeadLetterRows.searchTenfold(),
                tenfold(
                        "keys-tenfold",
                        "An ordered listener with 10,000 keys, and with 1,000",
                        ordered.keys(10_000),
                        ordered.keys(1000),
                        Plays.draining(OurListeners.of(OurListeners.Ordered.class))),
                tenfold(
                        "exchanges-tenfold",
                        "One thread publishes to 200 exchanges, and to 20",
                        SendRows.PIPELINED.exchanges(200),
                        SendRows.PIPELINED.exchanges(20),
                        Plays.sending(Producers::publisher)),
                tenfold(
                        "listeners-tenfold",
                        "One thread publishes to 100 listeners on classic queues, and to 10",
                        listeners.queues(100),
                        listeners.queues(10),
                        Plays.flowing(Producers::publisher, ManyListeners::listen)),
                new Row("listeners-idle", "100 listeners that have been idle for ten seconds", listeners.queues(100))
                        .with(OURS, LimitRows::idle)
                        .with(ONE, listeners, LimitRows::idle)
                        .expect(Target.exceedsByUnder(THREADS, 5, ONE), Target.exceedsByUnder(IDLE_CPU, 10, ONE))
                        .cold()
                        .once(),
                Startup.row());
    }

    private static Row million(String name, String description, Load load, Contender.Play play) {
        Load tenth = load.messages(load.messages / 10);
        return new Row(name, description, load)
                .with(TENTH, tenth, play)
                .with(OURS, play)
                .expect(NO_DEARER)
                .inHeap(256)
                .once();
    }

    static Row tenfold(String name, String description, Load load, Load tenth, Contender.Play play) {
        return new Row(name, description, load)
                .with(OURS, play)
                .with(TENTH, tenth, play)
                .expect(NO_DEARER);
    }

    private static Map<Metric, Double> idle(Round round) throws Exception {
        Set<Thread> before = Thread.getAllStackTraces().keySet();
        ManyListeners.listen(round);
        // The threads of the start-up go after ten idle seconds.
        Plays.pause(round.scaled(Duration.ofSeconds(11)));
        List<Thread> added = Thread.getAllStackTraces().keySet().stream()
                .filter(Predicate.not(before::contains))
                .toList();
        LongSupplier cpu = () -> added.stream()
                .mapToLong(thread -> ManagementFactory.getThreadMXBean().getThreadCpuTime(thread.getId()))
                .filter(nanos -> nanos > 0)
                .sum();
        long began = cpu.getAsLong();
        Plays.pause(IDLE_PERIOD);
        return Map.of(
                THREADS,
                (double) added.size(),
                IDLE_CPU,
                Math.max(0, cpu.getAsLong() - began) / 1e6 / IDLE_PERIOD.toSeconds());
    }
}
