package io.reliableamqp.benchmarks.faults;

import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Entry;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import io.reliableamqp.benchmarks.faults.app.Scheduler;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Two instances schedule and release messages while they or their broker are killed. None may be lost, parked or early. */
final class ScheduledSends {

    private static final int KILLS = 4;
    private static final int RESUMED = 1000;

    static final Scenario INSTANCES_KILLED = scenario("scheduled-instances-killed", (rig, instances, round) -> {
        // One of the two in turn, and then both at once.
        List<Jvm> victims = round < 2 ? List.of(instances.get(round)) : instances;
        int starts = rig.ledger.get(Total.STARTS) + victims.size();
        victims.forEach(Jvm::kill);
        for (Jvm victim : victims) {
            victim.startAgain();
        }
        rig.awaitStart(victims.get(0), starts);
    });

    static final Scenario BROKER_KILLED = scenario("scheduled-broker-killed", (rig, instances, round) -> {
        rig.site.node().kill();
        rig.site.node().restart();
    });

    private interface Kill {
        void andRestart(Rig rig, List<Jvm> instances, int round) throws Exception;
    }

    private ScheduledSends() {}

    private static Scenario scenario(String name, Kill kill) {
        return new Scenario(name, Site::oneNode, true, (site, plan) -> {
            try (Rig rig = new Rig(site, plan)) {
                return run(rig, kill);
            }
        });
    }

    private static Result run(Rig rig, Kill kill) throws Exception {
        Ledger ledger = rig.ledger;
        String queue = rig.name + ".scheduled";
        List<Jvm> instances = new ArrayList<>();
        for (int i = 1; i <= 2; i++) {
            instances.add(rig.launch(
                    "instance-" + i,
                    Scheduler.class,
                    List.of("reliable-amqp.scheduling.enabled=true", "reliable-amqp.scheduling.queue=" + queue)));
            rig.awaitStart(instances.get(i - 1), i);
        }
        rig.site.node().syncQueues();
        double recovery = 0;
        for (int round = 0; round < KILLS; round++) {
            awaitHandled(ledger, (int) (rig.plan.messages() * rig.random.nextDouble(0.05, 0.2)));
            kill.andRestart(rig, instances, round);
            long began = System.nanoTime();
            boolean resumed = awaitHandled(ledger, RESUMED);
            recovery = Math.max(recovery, resumed ? (System.nanoTime() - began) / 1e9 : Double.POSITIVE_INFINITY);
        }
        WaitLimit.LONG.until(() -> ledger.get(Total.ACCEPTED) >= rig.plan.messages(), () -> ledger.get(Total.ACCEPTED));
        ledger.set(Total.STOP_SENDING, 1);
        Thread.sleep(Scheduler.LONGEST_DELAY_MILLIS);
        rig.settle();
        List<String> notes = new ArrayList<>();
        if (rig.audit.counts().lost() > 0) {
            notes.add("hops were held by the broker for a further "
                    + rig.awaitHeldRetries().toSeconds() + " s");
        }
        instances.forEach(Jvm::kill);
        rig.audit.foundParked(rig.operator.drain(queue + ".dlq"));
        Audit.Counts counts = rig.finalCounts();
        List<String> broken = new ArrayList<>();
        if (IntStream.rangeClosed(1, ledger.get(Total.ISSUED)).anyMatch(id -> ledger.get(id, Entry.FAILED) > 0)) {
            broken.add("a message came early");
        }
        if (!rig.audit.deadLetters().isEmpty()) {
            broken.add("a message was parked");
        }
        return new Result(counts, recovery, Double.NaN, notes, broken);
    }

    private static boolean awaitHandled(Ledger ledger, int more) throws Exception {
        int enough = ledger.get(Total.HANDLED) + more;
        return WaitLimit.LONG.until(() -> ledger.get(Total.HANDLED) >= enough);
    }
}
