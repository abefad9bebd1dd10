package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.BARE;
import static io.reliableamqp.benchmarks.speed.Contender.EXPERT;
import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Contender.PLAIN;
import static io.reliableamqp.benchmarks.speed.Contender.STREAM;
import static io.reliableamqp.benchmarks.speed.Target.atLeast;

import java.util.List;

/** Listeners that work off a backlog. */
final class ListenRows {

    private static final String SIMPLE = SpringListeners.SIMPLE;
    private static final String UNORDERED = "reliable-amqp, unordered";
    private static final String ONE_METHOD = "reliable-amqp, one method";

    private ListenRows() {}

    static List<Row> all() {
        Load backlog = new Load().messages(40_000);
        return List.of(
                idle("listen", "A listener that does nothing", backlog.messages(60_000))
                        .with(PLAIN, Plays.draining(SpringListeners::plain))
                        .with(STREAM, backlog.messages(20_000), Plays.draining(SpringListeners::stream))
                        .expect(atLeast(2, PLAIN))
                        .quick(),
                idle(
                        "listen-classic",
                        "The same with 16 B on a classic queue",
                        backlog.messages(60_000).body(16).classic()),
                idle(
                        "listen-distant",
                        "The same with JSON and a 2 ms round trip",
                        backlog.messages(60_000).json().distant()),
                // Ten times the largest prefetch, since the broker reads that much before the clock starts.
                idle("listen-1m", "The same with 1 MiB", backlog.messages(2000).body(1024 * Load.KIB)),
                pair(
                        "listen-manual",
                        "A listener that acknowledges by hand",
                        backlog,
                        OurListeners.Manual.class,
                        SpringListeners.of(SpringListeners.Manual.class)),
                pair(
                        "listen-batch",
                        "Batches of 100",
                        backlog,
                        OurListeners.Batch.class,
                        SpringListeners.of(
                                SpringListeners.Batch.class,
                                SIMPLE + "consumer-batch-enabled=true",
                                SIMPLE + "batch-size=100")),
                pair(
                        "listen-async",
                        "Up to 250 stages that take 5 ms",
                        backlog.messages(20_000).handlerMillis(5),
                        OurListeners.of(OurListeners.Asynchronous.class, "reliable-amqp.listener.concurrency=250"),
                        SpringListeners.of(SpringListeners.Asynchronous.class)),
                dispatching(),
                ordered(),
                retrying(),
                parking(),
                replying(),
                pair(
                        "listen-transactional",
                        "8 transactional handlers that send one message each",
                        new Load().messages(3000).concurrency(8).output(Round.OUTPUT),
                        OurListeners.Transactional.class,
                        transacted()));
    }

    private static Row idle(String name, String description, Load load) {
        return new Row(name, description, load)
                .with(OURS, Plays.draining(OurListeners::listen))
                .with(EXPERT, Plays.draining(SpringListeners::expert))
                .with(BARE, Plays.draining(BareClient::listen))
                .expect(atLeast(1, EXPERT), Target.LEVEL_WITH_BARE);
    }

    private static Row pair(String name, String description, Load load, Class<?> ours, Plays.Listening plain) {
        return pair(name, description, load, OurListeners.of(ours), plain);
    }

    private static Row pair(String name, String description, Load load, Plays.Listening ours, Plays.Listening plain) {
        return new Row(name, description, load)
                .with(OURS, Plays.draining(ours))
                .with(PLAIN, Plays.draining(plain))
                .expect(atLeast(1, PLAIN));
    }

    private static Row dispatching() {
        Load load = new Load().messages(60_000).types(10);
        return new Row("listen-dispatch", "A listener that chooses among 20 methods", load)
                .with(OURS, Plays.draining(OurListeners.of(TwentyMethods.class)))
                .with(ONE_METHOD, Plays.draining(OurListeners::listen))
                .expect(atLeast(0.9, ONE_METHOD));
    }

    private static Row ordered() {
        Load load = new Load().messages(12_000).keys(1000).handlerMillis(5).concurrency(64);
        return new Row("listen-ordered", "A 5 ms handler in order over 1,000 keys, 64 at once", load)
                .with(OURS, Plays.draining(OurListeners.of(OurListeners.Ordered.class)))
                .with(UNORDERED, Plays.draining(OurListeners::listen))
                .with(PLAIN, load.concurrency(1).messages(100), Plays.draining(SpringListeners::plain))
                .expect(atLeast(30, PLAIN), atLeast(0.85, UNORDERED))
                .quick();
    }

    private static Row retrying() {
        Load load = new Load().messages(2000).handlerMillis(1).failing(Work.Failing.ONE_IN_A_HUNDRED_ONCE);
        Plays.Listening sleeping = SpringListeners.of(
                SpringListeners.Bytes.class, SIMPLE + "retry.enabled=true", SIMPLE + "retry.initial-interval=1s");
        return new Row("retry", "A 1 ms handler; 1% fail once and wait 1 s", load)
                .with(OURS, Plays.draining(OurListeners::listen))
                .with(PLAIN, load.messages(100), Plays.draining(sleeping))
                .expect(atLeast(5, PLAIN));
    }

    private static Row parking() {
        Load load = new Load().messages(8000).failing(Work.Failing.ALL).output(Round.DEAD_LETTERS);
        Plays.Listening republishing = round -> Producers.confirming(round)
                .beans(SpringListeners.Bytes.class, SpringListeners.Republishing.class)
                .set(
                        SIMPLE + "retry.enabled=true",
                        SIMPLE + (Application.BOOT_3 ? "retry.max-attempts=1" : "retry.max-retries=0"))
                .start(round);
        return new Row("park", "Every message fails at once and is parked", load)
                .with(OURS, Plays.draining(OurListeners.of(OurListeners.Parking.class)))
                .with(PLAIN, load.messages(600), Plays.draining(republishing))
                .expect(atLeast(3, PLAIN));
    }

    private static Row replying() {
        Load load = new Load().messages(15_000).output(Round.OUTPUT);
        Plays.Listening confirming = round -> Producers.confirming(round)
                .beans(SpringListeners.Replying.class)
                .start(round);
        return new Row("reply", "Each message gets a reply that is safe before the ack", load)
                .with(OURS, Plays.draining(OurListeners.of(OurListeners.Replying.class)))
                .with(PLAIN, load.messages(800), Plays.draining(confirming))
                .with(EXPERT, Plays.draining(transacted(SIMPLE + "batch-size=100", SIMPLE + "prefetch=500")))
                .expect(atLeast(1, PLAIN), Target.LEVEL_WITH_EXPERT);
    }

    static Plays.Listening transacted(String... settings) {
        return round -> SpringListeners.application(round)
                .beans(SpringListeners.Forwarding.class, SpringListeners.Transacted.class)
                .set(settings)
                .start(round);
    }
}
