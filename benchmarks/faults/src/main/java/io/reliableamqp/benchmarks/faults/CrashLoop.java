package io.reliableamqp.benchmarks.faults;

import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.util.ArrayList;
import java.util.List;

/** One message among a thousand halts the JVM that handles it, and a supervisor starts that JVM again each time. */
record CrashLoop(String queueType, int instances, boolean ordered) {

    private static final int MESSAGES = 1000;
    private static final int KEYS = 7;
    private static final int MOST_RESTARTS = 8;

    static Scenario scenario(String queueType, int instances, boolean ordered) {
        String name = "crash-loop-" + (ordered ? "ordered" : queueType) + "-" + instances;
        return new Scenario(name, Site::oneNode, true, new CrashLoop(queueType, instances, ordered)::run);
    }

    Result run(Site site, Plan plan) throws Exception {
        try (Rig rig = new Rig(site, plan)) {
            int killer = rig.random.nextInt(1, MESSAGES + 1);
            rig.ledger.set(Total.KILLER_ID, killer);
            List<Jvm> consumers = new ArrayList<>();
            for (int i = 1; i <= instances; i++) {
                consumers.add(rig.launch("consumer-" + i, plan.library().consumer(), settings()));
                rig.awaitStart(consumers.get(i - 1), i);
            }
            rig.sendWithKeys(MESSAGES, KEYS);
            int restarts = supervise(rig, consumers);
            for (Jvm consumer : consumers) {
                consumer.stop();
            }
            Audit.Counts counts = rig.finalCounts();
            List<String> broken = new ArrayList<>();
            if (restarts > MOST_RESTARTS) {
                broken.add("the loop did not end");
            }
            if (!parked(rig).equals(List.of(killer + " redelivered"))) {
                broken.add("message " + killer + " halts the JVM, but parked were " + parked(rig));
            }
            if (ordered && rig.audit.outOfOrder(KEYS) > 0) {
                broken.add("the order was not kept");
            }
            return new Result(counts, Double.NaN, Double.NaN, List.of(restarts + " restarts"), broken);
        }
    }

    private List<String> settings() {
        List<String> settings = new ArrayList<>(List.of("reliable-amqp.topology.queue-type=" + queueType));
        if (ordered) {
            settings.add("reliable-amqp.listeners.work.order-by=headers['key']");
        }
        return settings;
    }

    /** Returns how many restarts it took until every message was accounted for. */
    private static int supervise(Rig rig, List<Jvm> consumers) throws Exception {
        int restarts = 0;
        while (restarts <= MOST_RESTARTS) {
            WaitLimit.LONG.until(
                    () -> rig.freshCounts().lost() == 0 || !consumers.stream().allMatch(Jvm::isAlive));
            Jvm dead = consumers.stream()
                    .filter(each -> !each.isAlive())
                    .findFirst()
                    .orElse(null);
            if (dead == null) {
                break;
            }
            dead.startAgain();
            restarts++;
        }
        return restarts;
    }

    private static List<String> parked(Rig rig) {
        return rig.audit.deadLetters().stream()
                .map(each -> each.getMessageId() + " " + each.getHeaders().get("reliable-reason"))
                .toList();
    }
}
