package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.BARE;
import static io.reliableamqp.benchmarks.speed.Contender.EXPERT;
import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Contender.PLAIN;
import static io.reliableamqp.benchmarks.speed.Metric.MEDIAN;
import static io.reliableamqp.benchmarks.speed.Metric.P99;
import static io.reliableamqp.benchmarks.speed.Metric.RATE;
import static io.reliableamqp.benchmarks.speed.Target.atLeast;
import static io.reliableamqp.benchmarks.speed.Target.atMost;
import static java.util.Objects.requireNonNull;

import io.reliableamqp.autoconfigure.ReliableAmqpAutoConfiguration;
import java.util.List;

/** From one application's send to another's handler. */
final class FlowRows {

    private static final Load ORDERS = SendRows.THREADS_64.json();
    private static final String NO_METRICS = "reliable-amqp, no meters";

    private FlowRows() {}

    static List<Row> all() {
        return List.of(
                new Row("end-to-end", "64 threads send JSON to one listener", ORDERS)
                        .with(OURS, Plays.flowing(Producers::template, OurListeners::listen))
                        .with(PLAIN, Plays.flowing(Producers::correlated, SpringListeners::plain))
                        .with(EXPERT, Plays.flowing(Producers::transacted, SpringListeners::expert))
                        .with(BARE, Plays.flowing(BareClient::new, BareClient::listen))
                        .expect(Target.LEVEL_WITH_EXPERT, Target.LEVEL_WITH_BARE)
                        .quick(),
                latency(),
                new Row(
                                "metrics",
                                "One thread publishes to one listener, with the starter's meters and without",
                                SendRows.PIPELINED)
                        .with(OURS, Plays.flowing(Producers::publisher, OurListeners::listen))
                        .with(
                                NO_METRICS,
                                Plays.flowing(
                                        round -> Producers.publisherOf(unmetered(Application.withStarter(round))
                                                .start(round)),
                                        round -> unmetered(OurListeners.application(round))
                                                .beans(OurListeners.Bytes.class)
                                                .start(round)))
                        .expect(atLeast(0.95, NO_METRICS)));
    }

    private static Application unmetered(Application application) {
        return application
                .without(List.of(Application.STARTER))
                .using(List.of(ReliableAmqpAutoConfiguration.class.getName()));
    }

    private static Row latency() {
        TopRate top = new TopRate();
        return new Row(
                        "latency",
                        "64 threads send JSON to one listener, at half of plain Spring's top rate",
                        ORDERS.seconds(2))
                .with(
                        OURS,
                        round -> Plays.paced(Producers::template, OurListeners::listen, top.in(round) / 2)
                                .in(round))
                .with(
                        PLAIN,
                        round -> Plays.paced(Producers::correlated, SpringListeners::plain, top.in(round) / 2)
                                .in(round))
                .expect(atMost(MEDIAN, 1, PLAIN), atMost(P99, 1, PLAIN))
                .quick();
    }

    /** Plain Spring's best of three, measured once. */
    private static final class TopRate {

        private double rate;

        double in(Round round) throws Exception {
            for (int i = rate == 0 ? 3 : 0; i > 0; i--) {
                Contender.Play flatOut = Plays.flowing(Producers::correlated, SpringListeners::plain);
                rate = Math.max(
                        rate, requireNonNull(flatOut.in(round.rehearsal()).get(RATE)));
            }
            return rate;
        }
    }
}
