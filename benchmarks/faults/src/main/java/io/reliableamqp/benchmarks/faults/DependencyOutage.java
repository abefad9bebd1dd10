package io.reliableamqp.benchmarks.faults;

import io.reliableamqp.benchmarks.faults.app.Consumer;
import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.time.Duration;
import java.util.List;
import java.util.Map;

/** The handler's dependency is down for far longer than the retry delays, and meanwhile other things break too. */
final class DependencyOutage {

    private static final int BACKLOG = 20_000;
    private static final int KEYS = 11;
    private static final Duration QUIET_PART = Duration.ofSeconds(30);
    private static final int MOST_CALLS_WHILE_QUIET = 20;
    private static final WaitLimit RESUMING = new WaitLimit(Duration.ofSeconds(30));

    private DependencyOutage() {}

    static Scenario scenario(boolean ordered) {
        return new Scenario("dependency-down" + (ordered ? "-ordered" : ""), Site::behindProxy, true, (site, plan) -> {
            try (Rig rig = new Rig(site, plan)) {
                return run(rig, ordered);
            }
        });
    }

    private static Result run(Rig rig, boolean ordered) throws Exception {
        Ledger ledger = rig.ledger;
        rig.operator.call(channel -> channel.queueDeclare(
                rig.name, true, false, false, Map.of("x-queue-type", "quorum", "x-delivery-limit", 20)));
        rig.sendWithKeys(BACKLOG, KEYS);
        ledger.set(Total.HANDLER_MILLIS, 1);
        Jvm consumer = rig.launch(
                "consumer",
                Consumer.Reliable.class,
                List.of(
                        "reliable-amqp.listeners.work.pause-on=java.net.ConnectException",
                        "reliable-amqp.listeners.work.order-by=" + (ordered ? "headers['key']" : "")));
        rig.awaitStart(consumer, 1);
        WaitLimit.LONG.until(() -> ledger.get(Total.HANDLED) >= BACKLOG / 4);

        ledger.set(Total.DEPENDENCY_IS_DOWN, 1);
        for (int cut = 0; cut < 25; cut++) {
            Thread.sleep(600);
            rig.site.proxy().cut();
        }
        consumer.startAgain();
        rig.awaitStart(consumer, 2);
        int callsBefore = ledger.get(Total.REFUSED_CALLS);
        Thread.sleep(QUIET_PART.toMillis());
        int calls = ledger.get(Total.REFUSED_CALLS) - callsBefore;

        int handled = ledger.get(Total.HANDLED);
        ledger.set(Total.DEPENDENCY_IS_DOWN, 0);
        long back = System.nanoTime();
        double recovery = RESUMING.until(() -> ledger.get(Total.HANDLED) >= handled + 100)
                ? (System.nanoTime() - back) / 1e9
                : Double.POSITIVE_INFINITY;
        rig.settle();
        consumer.stop();

        Audit.Counts counts = rig.finalCounts();
        int outOfOrder = ordered ? rig.audit.outOfOrder(KEYS) : 0;
        int healthyParked = rig.audit.healthyParked();
        List<String> figures = List.of(
                ordered ? outOfOrder + " out of order" : "no order promised",
                healthyParked + " healthy but parked",
                calls + " calls in the " + QUIET_PART.toSeconds() + " s after the restart");
        boolean kept = outOfOrder == 0 && healthyParked == 0 && calls <= MOST_CALLS_WHILE_QUIET;
        return new Result(
                counts,
                recovery,
                Double.NaN,
                figures,
                kept ? List.of() : List.of("allowed are 0, 0 and " + MOST_CALLS_WHILE_QUIET));
    }
}
