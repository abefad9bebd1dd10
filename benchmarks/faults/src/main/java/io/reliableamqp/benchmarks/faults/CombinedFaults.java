package io.reliableamqp.benchmarks.faults;

import io.reliableamqp.benchmarks.faults.app.Consumer;
import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import io.reliableamqp.test.Fault;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * Listeners work off a backlog through cuts, pauses, clean restarts and an alarm in a seeded order, while the handler
 * changes between slow and fast.
 */
final class CombinedFaults {

    private static final int BACKLOG = 1500;

    /** A prime, so that the planned failures of every hundredth message are spread over all keys. */
    private static final int KEYS = 11;

    private static final int SLOW_MILLIS = 100;
    private static final int FAST_MILLIS = 10;
    private static final Duration MAX_STALL = Duration.ofSeconds(5);

    /** A listener that has stalled must not keep the run from ending. */
    private static final WaitLimit RESUMING = new WaitLimit(MAX_STALL.plusSeconds(1));

    /** The last backlog takes about 2 s with all keys in parallel, and 15 s if the listener has fallen to one at a time. */
    private static final WaitLimit DRAINING = new WaitLimit(Duration.ofSeconds(10));

    /** @param existing whether the queue is there before the listener, as a quorum queue with a delivery limit of 20 */
    record Setup(boolean existing, String queueType, boolean ordered, int instances) {

        Scenario scenario() {
            String name = "combined-%s-%s-%s%s"
                    .formatted(existing ? "existing" : "own", queueType, ordered ? "" : "unordered-", instances);
            return new Scenario(name, Site::behindProxy, true, (site, plan) -> {
                try (Rig rig = new Rig(site, plan);
                        StallMeter stalls = new StallMeter(rig.ledger)) {
                    return new CombinedFaults(this, rig, stalls).run();
                }
            });
        }
    }

    private interface Step {
        void run() throws Exception;
    }

    private final Setup setup;
    private final Rig rig;
    private final Ledger ledger;
    private final StallMeter stalls;
    private final List<Jvm> consumers = new ArrayList<>();
    private final List<String> broken = new ArrayList<>();

    private CombinedFaults(Setup setup, Rig rig, StallMeter stalls) {
        this.setup = setup;
        this.rig = rig;
        this.ledger = rig.ledger;
        this.stalls = stalls;
    }

    private Result run() throws Exception {
        if (setup.existing) {
            declareQueue();
        }
        for (int instance = 1; instance <= setup.instances; instance++) {
            consumers.add(launch(instance));
        }
        rig.awaitStart(consumers.get(0), setup.instances);

        List<Step> steps = new ArrayList<>(
                List.of(this::cuts, this::pauses, this::pauses, this::restart, this::restart, this::alarm));
        Collections.shuffle(steps, rig.random);
        for (int i = 0; i < steps.size(); i++) {
            ledger.set(Total.HANDLER_MILLIS, i % 3 == 2 ? FAST_MILLIS : SLOW_MILLIS);
            rig.sendWithKeys(Math.max(0, BACKLOG - stalls.backlog()), KEYS);
            awaitHandlings(3 * KEYS);
            steps.get(i).run();
        }

        ledger.set(Total.HANDLER_MILLIS, FAST_MILLIS);
        DRAINING.until(() -> rig.freshCounts().lost() == 0);
        stalls.suspend();
        for (Jvm consumer : consumers) {
            stop(consumer);
        }
        return result(rig.finalCounts());
    }

    private void declareQueue() throws Exception {
        Map<String, Object> arguments = new HashMap<>(Map.of("x-queue-type", setup.queueType));
        if (setup.queueType.equals("quorum")) {
            // RabbitMQ 4's default, which 3.10 does not have.
            arguments.put("x-delivery-limit", 20);
        }
        if (setup.ordered && setup.instances > 1) {
            arguments.put("x-single-active-consumer", true);
        }
        rig.operator.call(channel -> channel.queueDeclare(rig.name, true, false, false, arguments));
    }

    private Jvm launch(int instance) throws Exception {
        List<String> settings =
                new ArrayList<>(List.of("instance=" + instance, "reliable-amqp.listeners.work.concurrency=" + KEYS));
        if (!setup.existing) {
            settings.add("reliable-amqp.topology.queue-type=" + setup.queueType);
        }
        if (setup.ordered) {
            settings.add("reliable-amqp.listeners.work.order-by=headers['key']");
        }
        return rig.launch("consumer-" + instance, Consumer.Reliable.class, settings);
    }

    private void cuts() throws Exception {
        for (int i = 0; i < 4; i++) {
            rig.site.proxy().cut();
            awaitHandlings(2 * KEYS + rig.random.nextInt(KEYS));
        }
    }

    /** With the other steps, more interruptions than a delivery limit of 20 allows a message that is merely held. */
    private void pauses() throws Exception {
        for (int i = 0; i < 10; i++) {
            withoutOneInstance(() -> {
                switchPause(1 + rig.random.nextInt(setup.instances));
                switchPause(0);
            });
            awaitHandlings(1);
        }
    }

    private void switchPause(int instance) throws Exception {
        int switches = ledger.get(Total.PAUSE_SWITCHES);
        ledger.set(Total.PAUSED_INSTANCE, instance);
        if (!WaitLimit.LONG.until(() -> ledger.get(Total.PAUSE_SWITCHES) > switches)) {
            throw new IllegalStateException("A pause or a resume hung; see the logs in " + rig.plan.folder());
        }
    }

    /** Two instances are restarted in turn, so that the active one is among them. */
    private void restart() throws Exception {
        int starts = ledger.get(Total.STARTS);
        Jvm consumer = consumers.get(starts % setup.instances);
        withoutOneInstance(() -> {
            stop(consumer);
            consumer.startAgain();
            rig.awaitStart(consumer, starts + 1);
        });
    }

    private void alarm() throws Exception {
        try (Fault alarm = rig.site.node().memoryAlarm()) {
            awaitHandlings(5 * KEYS);
            rig.site.proxy().cut();
            awaitHandlings(5 * KEYS);
        }
    }

    /** With a second instance this is no reason for a stall. */
    private void withoutOneInstance(Step step) throws Exception {
        if (setup.instances > 1) {
            step.run();
            return;
        }
        stalls.suspend();
        step.run();
        stalls.resume();
    }

    private void stop(Jvm consumer) throws InterruptedException {
        if (!consumer.stop()) {
            broken.add("a shutdown hung");
        }
    }

    private void awaitHandlings(int more) throws Exception {
        int enough = ledger.get(Total.HANDLED) + more;
        RESUMING.until(() -> ledger.get(Total.HANDLED) >= enough || stalls.backlog() == 0);
    }

    private Result result(Audit.Counts counts) {
        int outOfOrder = setup.ordered ? rig.audit.outOfOrder(KEYS) : 0;
        int healthyParked = rig.audit.healthyParked();
        Duration stall = stalls.longest();
        if (outOfOrder > 0 || healthyParked > 0 || stall.compareTo(MAX_STALL) > 0) {
            broken.add("allowed are 0, 0 and " + MAX_STALL.toSeconds() + " s");
        }
        List<String> figures = List.of(
                setup.ordered ? Result.number(outOfOrder) + " out of order" : "no order promised",
                Result.number(healthyParked) + " healthy but parked",
                String.format(Locale.ROOT, "longest stall %.1f s", stall.toMillis() / 1e3));
        return new Result(counts, Double.NaN, Double.NaN, figures, broken);
    }
}
