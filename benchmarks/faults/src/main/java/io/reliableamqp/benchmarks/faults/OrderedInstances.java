package io.reliableamqp.benchmarks.faults;

import io.reliableamqp.benchmarks.faults.app.Consumer;
import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;

/** Instances that share out 24 ordered queues are added, stopped and killed, while every queue has a backlog. */
final class OrderedInstances {

    static final Scenario SCENARIO = new Scenario("ordered-instances", Site::oneNode, true, (site, plan) -> {
        try (Rig rig = new Rig(site, plan)) {
            return new OrderedInstances(rig).run();
        }
    });

    private static final int QUEUES = 24;
    private static final int KEYS = 499;
    private static final int BACKLOG = 3000;

    private final Rig rig;
    private final Ledger ledger;
    private final List<Jvm> instances = new ArrayList<>();
    private int starts;

    private OrderedInstances(Rig rig) {
        this.rig = rig;
        this.ledger = rig.ledger;
    }

    private Result run() throws Exception {
        rig.site.node().enablePlugin("rabbitmq_consistent_hash_exchange");
        rig.queues = IntStream.range(0, QUEUES)
                .mapToObj(i -> "%s.%02d".formatted(rig.name, i))
                .toList();
        ledger.set(Total.HANDLER_MILLIS, 50);
        add();
        WaitLimit.LONG.until(this::allQueuesAreBound);
        FutureTask<Boolean> load = new FutureTask<>(this::keepBacklog);
        new Thread(load, "load").start();
        try {
            add();
            add();
            for (int round = 0; round < 2; round++) {
                awaitProgress();
                removeOne().stop();
                add();
                awaitProgress();
                Jvm victim = removeOne();
                ledger.set(Total.KILLED_PROCESS, victim.pid());
                victim.kill();
                add();
            }
            ledger.set(Total.HANDLER_MILLIS, 5);
            WaitLimit.LONG.until(
                    () -> ledger.get(Total.ACCEPTED) >= rig.plan.messages(), () -> ledger.get(Total.ACCEPTED));
        } finally {
            ledger.set(Total.STOP_SENDING, 1);
        }
        load.get();
        rig.settle();
        for (Jvm instance : instances) {
            instance.stop();
        }
        Audit.Counts counts = rig.finalCounts();
        int outOfOrder = rig.audit.outOfOrder(KEYS);
        int overlaps = ledger.get(Total.OVERLAPS);
        int healthyParked = rig.audit.healthyParked();
        return new Result(
                counts,
                Double.NaN,
                Double.NaN,
                List.of(
                        outOfOrder + " out of order",
                        overlaps + " keys in two handlers",
                        healthyParked + " healthy but parked"),
                outOfOrder + overlaps + healthyParked == 0 ? List.of() : List.of("allowed are none"));
    }

    private void add() throws Exception {
        Jvm instance = rig.launch(
                "instance-" + ++starts, Consumer.Spread.class, List.of("queues=" + String.join(",", rig.queues)));
        instances.add(instance);
        rig.awaitStart(instance, starts);
    }

    private Jvm removeOne() {
        return instances.remove(rig.random.nextInt(instances.size()));
    }

    /** Each binding moves keys to its queue, so nothing may be sent before the last. */
    private boolean allQueuesAreBound() {
        String sources = rig.site.node().ctl("list_bindings", "source_name");
        return sources.lines().filter((rig.name + ".hash")::equals).count() == QUEUES;
    }

    private boolean keepBacklog() throws Exception {
        while (ledger.get(Total.STOP_SENDING) == 0 && ledger.get(Total.ISSUED) < Ledger.CAPACITY - BACKLOG) {
            // One message in a thousand always fails, and is never handled.
            if (ledger.get(Total.ISSUED) * 0.999 - ledger.get(Total.HANDLED) < BACKLOG) {
                rig.sendWithKeys(KEYS, KEYS, rig.name + ".hash", Integer::toString);
            } else {
                Thread.sleep(20);
            }
        }
        return true;
    }

    private void awaitProgress() throws Exception {
        int enough = ledger.get(Total.HANDLED) + BACKLOG;
        if (!WaitLimit.LONG.until(() -> ledger.get(Total.HANDLED) >= enough)) {
            throw new IllegalStateException("The instances have stalled");
        }
        if (!WaitLimit.LONG.until(() -> instances.stream().allMatch(this::handlesAKey))) {
            throw new IllegalStateException("The queues have not spread to every instance");
        }
    }

    private boolean handlesAKey(Jvm instance) {
        return IntStream.range(0, KEYS)
                .anyMatch(key -> Math.abs(ledger.get(key, Ledger.Entry.HOLDER)) == instance.pid());
    }
}
