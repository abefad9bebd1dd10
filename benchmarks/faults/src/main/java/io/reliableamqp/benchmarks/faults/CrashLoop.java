package io.reliableamqp.benchmarks.faults;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.benchmarks.faults.app.Ledger.Entry;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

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
            send(rig);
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
            if (ordered && !keptOrder(rig)) {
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

    private static void send(Rig rig) throws Exception {
        rig.operator.call(channel -> {
            channel.confirmSelect();
            for (int i = 0; i < MESSAGES; i++) {
                int id = rig.ledger.increment(Total.ISSUED);
                BasicProperties properties = new BasicProperties.Builder()
                        .messageId(Integer.toString(id))
                        .deliveryMode(2)
                        .headers(Map.of("key", id % KEYS))
                        .build();
                channel.basicPublish("", rig.name, properties, new byte[Load.BODY_BYTES]);
            }
            channel.waitForConfirmsOrDie(Patience.LONG.limit().toMillis());
            return true;
        });
        IntStream.rangeClosed(1, MESSAGES).forEach(rig.ledger::accepted);
    }

    /** Returns how many restarts it took until every message was accounted for. */
    private static int supervise(Rig rig, List<Jvm> consumers) throws Exception {
        int restarts = 0;
        while (restarts <= MOST_RESTARTS) {
            Patience.LONG.until(
                    () -> rig.afterLooking().lost() == 0 || !consumers.stream().allMatch(Jvm::isAlive));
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

    private static boolean keptOrder(Rig rig) {
        Map<Integer, Integer> lastPlace = new HashMap<>();
        for (int id = 1; id <= MESSAGES; id++) {
            int place = rig.ledger.get(id, Entry.PLACE);
            if (place > 0 && lastPlace.merge(id % KEYS, place, Math::max) != place) {
                return false;
            }
        }
        return true;
    }
}
