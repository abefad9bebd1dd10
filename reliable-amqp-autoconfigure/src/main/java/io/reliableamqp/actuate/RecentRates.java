package io.reliableamqp.actuate;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.listen.Outcome;
import io.reliableamqp.listen.OutcomeObserver;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** How many messages each listener has handled and failed in the last five minutes, for the page's plots. */
public final class RecentRates implements OutcomeObserver {

    static final int STEP_SECONDS = 5;
    private static final int STEPS = 60;

    private final long began = System.nanoTime();
    private final Map<String, Counts> handled = new ConcurrentHashMap<>();
    private final Map<String, Counts> failed = new ConcurrentHashMap<>();

    @Override
    public void observe(String listenerId, BasicProperties properties, byte[] body, Outcome outcome, long nanos) {
        if (outcome == Outcome.HANDLED || outcome == Outcome.DUPLICATE) {
            counts(handled, listenerId).add(step());
        } else if (outcome != Outcome.POSTPONED) {
            counts(failed, listenerId).add(step());
        }
    }

    /** Per finished step, the oldest first. */
    List<Long> handled(String listenerId) {
        return counts(handled, listenerId).before(step());
    }

    List<Long> failed(String listenerId) {
        return counts(failed, listenerId).before(step());
    }

    private static Counts counts(Map<String, Counts> all, String listenerId) {
        return all.computeIfAbsent(listenerId, id -> new Counts());
    }

    private long step() {
        return NANOSECONDS.toSeconds(System.nanoTime() - began) / STEP_SECONDS;
    }

    /** A ring of the finished steps and the current one. */
    private static final class Counts {
        private final long[] steps = new long[STEPS + 1];
        private final long[] counts = new long[STEPS + 1];

        synchronized void add(long step) {
            int slot = Math.floorMod(step, steps.length);
            counts[slot] = steps[slot] == step ? counts[slot] + 1 : 1;
            steps[slot] = step;
        }

        synchronized List<Long> before(long current) {
            List<Long> recent = new ArrayList<>();
            for (long step = current - STEPS; step < current; step++) {
                int slot = Math.floorMod(step, steps.length);
                recent.add(steps[slot] == step ? counts[slot] : 0);
            }
            return recent;
        }
    }
}
