package io.reliableamqp.benchmarks.faults;

import static io.reliableamqp.benchmarks.faults.Scenario.underLoad;

import io.reliableamqp.benchmarks.faults.CombinedFaults.Setup;
import io.reliableamqp.benchmarks.faults.app.Application;
import io.reliableamqp.benchmarks.faults.app.Consumer;
import io.reliableamqp.benchmarks.faults.app.Ledger.Entry;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import io.reliableamqp.benchmarks.faults.app.Producer;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.RabbitNode;
import java.util.List;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;

/** Every fault, in the order of the table. */
final class Scenarios {

    static final List<Scenario> ALL = List.of(
            underLoad("broker-killed", Site::oneNode, load -> {
                load.site.node().kill();
                load.endure(load.site.node()::restart);
            }),
            underLoad("broker-restarted", Site::oneNode, load -> {
                load.site.node().restart();
                load.recover();
            }),
            underLoad(
                    "broker-frozen",
                    Site::oneNode,
                    load -> load.endure(load.site.node().freeze())),
            underLoad(
                    "memory-alarm",
                    Site::oneNode,
                    load -> load.endure(load.site.node().memoryAlarm())),
            underLoad(
                    "disk-alarm",
                    Site::oneNode,
                    load -> load.endure(load.site.node().diskAlarm())),
            underLoad("leader-killed", Site::threeNodesInOrder, load -> {
                load.site.cluster().leaderOf(load.rig.name).kill();
                load.recover();
                load.site.cluster().restartStopped();
            }),
            underLoad("rolling-restart", Site::threeNodes, load -> {
                for (RabbitNode node : load.site.nodes()) {
                    node.restart();
                    load.recover();
                }
            }),
            underLoad("majority-lost", Site::threeNodes, Scenarios::loseMajority),
            underLoad("random-cuts", Site::behindProxy, load -> cutAtRandom(load, 20)),
            underLoad(
                    "replies-dropped",
                    Site::behindProxy,
                    load -> load.endure(load.site.proxy().dropReplies())),
            underLoad("silent-stall", Site::behindProxy, Scenarios::stallWithFullBuffers),
            underLoad("consumer-killed", Site::oneNode, load -> load.startAgain(load.consumer)),
            underLoad("producer-killed", Site::oneNode, load -> load.startAgain(load.producer)),
            underLoad("clean-restarts", Site::oneNode, load -> {
                for (Jvm each : List.of(load.consumer, load.producer, load.consumer, load.producer)) {
                    load.stop(each);
                    load.startAgain(each);
                }
            }),
            underLoad(
                            "retry-queue-deleted",
                            Site::oneNode,
                            load -> deleteQueue(
                                    load, ".retry." + Library.RETRY_DELAY, id -> load.ledger.get(id, Entry.FAILED) > 0))
                    .forStarterOnly(),
            underLoad(
                    "dlq-deleted",
                    Site::oneNode,
                    load -> deleteQueue(load, ".dlq", id -> load.ledger.get(id, Entry.FAILED) >= Consumer.ATTEMPTS)),
            underLoad("work-queue-deleted", Site::oneNode, load -> deleteQueue(load, "", id -> true)),
            underLoad("binding-deleted", Site::oneNode, load -> {
                load.rig.operator.call(
                        channel -> channel.queueUnbind(load.rig.name, load.rig.name, Application.ROUTING_KEY));
                recoverAfterBacklog(load);
            }),
            underLoad("exchange-deleted", Site::oneNode, load -> {
                load.rig.operator.call(channel -> channel.exchangeDelete(load.rig.name));
                recoverAfterBacklog(load);
            }),
            underLoad("password-changed", Site::oneNode, load -> {
                load.site.node().ctl("change_password", "guest", "changed");
                closeConnections(load);
                load.endure(() -> load.site.node().ctl("change_password", "guest", "guest"));
            }),
            underLoad("connections-closed", Site::oneNode, load -> {
                closeConnections(load);
                load.recover();
            }),
            underLoad("consumer-timeout", Site::withLowConsumerTimeout, Scenarios::outlastConsumerTimeout),
            CrashLoop.scenario("quorum", 1, false),
            CrashLoop.scenario("quorum", 2, false),
            CrashLoop.scenario("classic", 1, false),
            CrashLoop.scenario("classic", 2, false),
            CrashLoop.scenario("quorum", 1, true),
            CrashLoop.scenario("quorum", 2, true),
            new Setup(false, "quorum", true, 1).scenario(),
            new Setup(false, "quorum", true, 2).scenario(),
            new Setup(false, "classic", true, 1).scenario(),
            new Setup(true, "quorum", true, 1).scenario(),
            new Setup(true, "classic", true, 2).scenario(),
            new Setup(true, "quorum", false, 2).scenario(),
            DependencyOutage.scenario(false),
            DependencyOutage.scenario(true),
            OrderedInstances.SCENARIO,
            ScheduledSends.INSTANCES_KILLED,
            ScheduledSends.BROKER_KILLED,
            Shop.SCENARIO);

    private Scenarios() {}

    static Scenario named(String name) {
        return ALL.stream()
                .filter(each -> each.name().equals(name))
                .findFirst()
                .orElseThrow(() -> new IllegalArgumentException("There is no fault named '" + name + "'."));
    }

    private static void loseMajority(Load load) throws Exception {
        RabbitNode survivor = load.site.nodes().get(load.rig.random.nextInt(3));
        load.site.nodes().stream().filter(node -> !node.equals(survivor)).forEach(RabbitNode::kill);
        load.interrupted();
        load.endure(load.site.cluster()::restartStopped);
    }

    /** Some cuts fall into the handshakes and redeliveries that follow the one before. */
    static void cutAtRandom(Load load, int cuts) throws Exception {
        for (int i = 0; i < cuts; i++) {
            long bytes = (long) Math.pow(10, load.rig.random.nextDouble(2, 6));
            var cut = load.site.proxy().cutAfter(bytes).toCompletableFuture();
            if (!load.rig.plan.waitLimit().until(cut::isDone)) {
                load.site.proxy().cutAfter(0);
                break;
            }
            load.interrupted();
        }
        load.recover();
    }

    /** For a moment the bodies are so large that the sends in flight exceed every buffer on the way. */
    private static void stallWithFullBuffers(Load load) throws Exception {
        load.ledger.set(Total.BODY_BYTES, 256 * 1024);
        int allLarge = load.ledger.get(Total.ISSUED) + Producer.THREADS;
        WaitLimit.LONG.until(() -> load.ledger.get(Total.ISSUED) >= allLarge);
        Fault stall = load.site.proxy().stall();
        load.endure(() -> {
            load.ledger.set(Total.BODY_BYTES, Load.BODY_BYTES);
            stall.close();
        });
    }

    private static void deleteQueue(Load load, String suffix, IntPredicate wasInQueue) throws Exception {
        String queue = load.rig.name + suffix;
        load.rig.operator.call(channel -> {
            channel.queueDelete(queue);
            load.rig.audit.mayHaveBeenDeleted(wasInQueue);
            return true;
        });
        load.recover();
        if (load.isStarter()) {
            load.require(
                    load.rig.plan.waitLimit().until(() -> hasLoggedDeletion(load, queue)),
                    "the deletion was not logged");
        }
    }

    private static boolean hasLoggedDeletion(Load load, String queue) throws Exception {
        return (load.consumer.log() + load.producer.log())
                .lines()
                .anyMatch(line -> line.contains("ERROR") && line.contains(queue) && line.contains("was deleted"));
    }

    /** A consumer that works off its backlog must not pass for a recovery, so a newer message has to arrive too. */
    private static void recoverAfterBacklog(Load load) throws Exception {
        int newer = load.ledger.get(Total.ISSUED) + 1;
        load.recover(() -> IntStream.rangeClosed(newer, load.ledger.get(Total.ISSUED))
                .anyMatch(id -> load.ledger.get(id, Entry.HANDLED) > 0));
    }

    private static void closeConnections(Load load) {
        load.site.node().ctl("close_all_connections", "a fault run");
    }

    private static void outlastConsumerTimeout(Load load) throws Exception {
        int slow = load.ledger.get(Total.ISSUED) + 1000;
        load.ledger.set(Total.SLOW_ID, slow);
        load.require(WaitLimit.LONG.until(() -> load.ledger.get(Total.SLOW_ID) == 0), "the slow message never came");
        Thread.sleep(Consumer.SLOW_HANDLING.toMillis());
        load.recover();
        // The starter does not run a message again whose first run goes on, so only its log shows the timeout.
        load.require(
                load.isStarter()
                        ? load.consumer
                                .log()
                                .lines()
                                .anyMatch(line -> line.matches(".*cannot consume.*time(out|d out).*"))
                        : load.ledger.get(slow, Entry.HANDLED) + load.ledger.get(slow, Entry.FAILED) > 1,
                "the broker's timeout did not strike");
    }
}
