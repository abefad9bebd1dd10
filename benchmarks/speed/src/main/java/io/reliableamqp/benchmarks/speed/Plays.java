package io.reliableamqp.benchmarks.speed;

import java.time.Duration;
import java.util.Map;
import java.util.function.ToLongFunction;

/** The shapes that a round can have. */
final class Plays {

    static final double FLAT_OUT = Double.POSITIVE_INFINITY;

    /** Untimed: connections and channels open, and buffers fill. */
    private static final Duration LEAD_IN = Duration.ofMillis(250);

    /** Starts a contender's listener on the round's queues. */
    interface Listening {
        void start(Round round) throws Exception;
    }

    private Plays() {}

    /** Confirmed sends into a queue that nobody reads. */
    static Contender.Play sending(Producer.Factory producer) {
        return sending(producer, Round::depth);
    }

    static Contender.Play sending(Producer.Factory producer, ToLongFunction<Round> stored) {
        return round -> {
            try (Traffic traffic = new Traffic(round, producer.start(round), FLAT_OUT)) {
                leadIn(round, traffic);
                round.stopwatch.start(traffic.confirmed());
                pause(round.scaled(round.load.time));
                long sent = traffic.finish();
                Map<Metric, Double> measured = round.stopwatch.stop(sent);
                Lab.await("Stored", () -> stored.applyAsLong(round), sent);
                return measured;
            }
        };
    }

    /** A backlog, timed from its first message, so that a listener's slow start counts against it. */
    static Contender.Play draining(Listening listening) {
        return round -> {
            int messages = round.messages();
            Backlog.fill(round, Round.QUEUE);
            round.work.atFirst(() -> round.stopwatch.start(1));
            listening.start(round);
            Lab.await("Handled", round.work::count, messages);
            String output = round.load.output;
            if (output != null) {
                Lab.await("Passed on", () -> round.lab.depth(output), messages);
            }
            Map<Metric, Double> measured = round.stopwatch.stop(messages);
            round.checkHandled(messages);
            return measured;
        };
    }

    /** From send to handler, as fast as it goes. The clock stops when the last message has been handled. */
    static Contender.Play flowing(Producer.Factory producer, Listening listening) {
        return round -> flow(round, producer, listening, FLAT_OUT);
    }

    /** From the time at which a send was due to its handler, at a fixed rate. */
    static Contender.Play paced(Producer.Factory producer, Listening listening, double perSecond) {
        return round -> {
            Map<Metric, Double> measured = flow(round, producer, listening, perSecond);
            measured.putAll(round.work.latencies());
            return measured;
        };
    }

    private static Map<Metric, Double> flow(
            Round round, Producer.Factory factory, Listening listening, double perSecond) throws Exception {
        listening.start(round);
        try (Traffic traffic = new Traffic(round, factory.start(round), perSecond)) {
            leadIn(round, traffic);
            if (perSecond != FLAT_OUT) {
                // What fell behind while the connection opened has to catch up.
                pause(round.scaled(LEAD_IN));
                round.work.recordLatencies();
            }
            round.stopwatch.start(round.work.count());
            pause(round.scaled(round.load.time).plusMillis(perSecond == FLAT_OUT ? 0 : 100));
            long sent = traffic.finish();
            Lab.await("Handled", round.work::count, sent);
            Map<Metric, Double> measured = round.stopwatch.stop(sent);
            round.checkHandled(sent);
            return measured;
        }
    }

    private static void leadIn(Round round, Traffic traffic) {
        boolean fixed = round.load.messages > 0;
        Lab.awaitAtLeast(
                "Confirmed", traffic::confirmed, fixed ? 1 : (long) round.load.threads * round.load.outstanding);
        pause(fixed ? Duration.ZERO : round.scaled(LEAD_IN));
    }

    static void pause(Duration duration) {
        Work.sleepUntil(System.nanoTime() + duration.toNanos());
    }
}
