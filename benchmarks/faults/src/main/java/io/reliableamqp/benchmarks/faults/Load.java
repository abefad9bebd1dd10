package io.reliableamqp.benchmarks.faults;

import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import io.reliableamqp.benchmarks.faults.app.Producer;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.RabbitNode;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BooleanSupplier;

/** A producer and a consumer at work, for a fault to happen to. */
final class Load {

    static final int BODY_BYTES = 100;

    /** Work counts as resumed after this many messages: what was merely prefetched must not pass for a recovery. */
    private static final int RESUMED = 1000;

    /** The most that one interruption finds in flight: a send for each thread, and the largest automatic prefetch. */
    private static final int IN_FLIGHT = Producer.THREADS + 1000;

    interface FaultSteps {
        void run(Load load) throws Exception;
    }

    final Rig rig;
    final Site site;
    final Ledger ledger;
    final Jvm consumer;
    final Jvm producer;

    private final List<String> notes = new ArrayList<>();
    private final List<String> broken = new ArrayList<>();
    private double recovery = Double.NaN;
    private int interruptions;

    private Load(Rig rig) throws Exception {
        this.rig = rig;
        this.site = rig.site;
        this.ledger = rig.ledger;
        ledger.set(Total.BODY_BYTES, BODY_BYTES);
        consumer = rig.launch("consumer", rig.plan.library().consumer(), List.of());
        rig.awaitStart(consumer, 1);
        producer = rig.launch("producer", Producer.class, List.of());
        site.nodes().forEach(RabbitNode::syncQueues);
        rig.awaitStart(producer, 2);
    }

    static Result run(Site site, Plan plan, FaultSteps steps) throws Exception {
        try (Rig rig = new Rig(site, plan)) {
            Load load = new Load(rig);
            int onset = (int) (plan.messages() * rig.random.nextDouble(0.2, 0.5));
            if (!WaitLimit.LONG.until(() -> load.ledger.get(Total.HANDLED) >= onset)) {
                throw new IllegalStateException("The load did not begin; see the logs in " + plan.folder());
            }
            steps.run(load);
            return load.finish();
        }
    }

    /** Lets the fault last, clears it, and measures the recovery. */
    void endure(Fault fault) throws Exception {
        try (fault) {
            Thread.sleep(rig.plan.outage().toMillis());
        }
        recover();
    }

    /** Call when a fault is over. Waits until both sides are at work again; the longest such wait is reported. */
    void recover() throws Exception {
        recover(() -> true);
    }

    void recover(BooleanSupplier also) throws Exception {
        long began = System.nanoTime();
        int accepted = ledger.get(Total.ACCEPTED) + RESUMED;
        int handled = ledger.get(Total.HANDLED) + RESUMED;
        boolean resumed = rig.plan
                .waitLimit()
                .until(() -> ledger.get(Total.ACCEPTED) >= accepted
                        && ledger.get(Total.HANDLED) >= handled
                        && also.getAsBoolean());
        double seconds = resumed ? (System.nanoTime() - began) / 1e9 : Double.POSITIVE_INFINITY;
        recovery = Double.isNaN(recovery) ? seconds : Math.max(recovery, seconds);
        interrupted();
    }

    /** Counts an interruption whose recovery is not awaited. */
    void interrupted() {
        interruptions++;
    }

    /** The recovery counts from when the new process has started. */
    void startAgain(Jvm application) throws Exception {
        int starts = ledger.get(Total.STARTS) + 1;
        application.startAgain();
        rig.awaitStart(application, starts);
        recover();
    }

    void stop(Jvm application) throws InterruptedException {
        require(application.stop(), "a shutdown hung");
    }

    void note(String note) {
        notes.add(note);
    }

    void require(boolean kept, String otherwise) {
        if (!kept && !broken.contains(otherwise)) {
            broken.add(otherwise);
        }
    }

    boolean isStarter() {
        return rig.plan.library() == Library.STARTER;
    }

    private Result finish() throws Exception {
        rig.plan
                .waitLimit()
                .until(() -> ledger.get(Total.ACCEPTED) >= rig.plan.messages(), () -> ledger.get(Total.ACCEPTED));
        ledger.set(Total.STOP_SENDING, 1);
        // A producer that was stopped with messages in its buffers would make a fault of its own.
        Thread.sleep(500);
        stop(producer);
        rig.settle();
        if (isStarter() && rig.audit.missesOnlyRetries()) {
            note("retries were held by the broker for a further "
                    + rig.awaitHeldRetries().toSeconds() + " s");
        }
        stop(consumer);
        Audit.Counts counts = rig.finalCounts();
        if (rig.audit.healthyParked() > 0) {
            note(rig.audit.healthyParked() + " parked that would have succeeded");
        }
        if (isStarter()) {
            require(counts.duplicates() <= interruptions * IN_FLIGHT, "more duplicates than were in flight");
        }
        return new Result(counts, recovery, ledger.get(Total.LONGEST_SEND_MILLIS) / 1e3, notes, broken);
    }
}
