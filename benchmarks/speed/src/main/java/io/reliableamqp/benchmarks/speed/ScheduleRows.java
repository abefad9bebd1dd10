package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Target.atLeast;

import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.SendOptions;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.springframework.util.Assert;

/** Scheduled sends: on their way in, while they wait, and on their way out. */
final class ScheduleRows {

    private static final String PUBLISHER = "ReliablePublisher";
    private static final String NONE = "reliable-amqp, none waiting";
    private static final String QUEUE = "bench.scheduled";
    private static final String DAY = QUEUE + ".retry.24h";
    private static final List<String> QUEUES = Stream.of(
                    "",
                    ".retry.1s",
                    ".retry.5s",
                    ".retry.30s",
                    ".retry.5m",
                    ".retry.30m",
                    ".retry.4h",
                    ".retry.24h",
                    ".suspect",
                    ".dlq")
            .map(suffix -> QUEUE + suffix)
            .toList();
    private static final SendOptions NEXT_WEEK = SendOptions.after(Duration.ofDays(7));

    /** The time that sending each message may take, before all fall due. */
    private static final Duration ALLOWANCE = Duration.ofNanos(300_000);

    private ScheduleRows() {}

    static List<Row> all() {
        return List.of(
                new Row("schedule", "One thread schedules with 1,000 confirms outstanding", SendRows.PIPELINED)
                        .with(OURS, ScheduleRows::schedule)
                        .with(PUBLISHER, Plays.sending(Producers::publisher))
                        .expect(atLeast(0.8, PUBLISHER)),
                FeatureRows.backlogs(
                        "schedule-tenfold",
                        "One thread schedules 100,000 messages, and 10,000",
                        SendRows.PIPELINED.messages(100_000).seconds(0),
                        ScheduleRows::schedule),
                new Row(
                                "schedule-release",
                                "100,000 scheduled messages fall due together",
                                SendRows.PIPELINED.messages(100_000))
                        .with(OURS, ScheduleRows::release)
                        .with("reliable-amqp, broker tuned", ScheduleRows::releaseWhenTuned)
                        .with(PUBLISHER, SendRows.PIPELINED, Plays.sending(Producers::publisher))
                        .expect(atLeast(0.3, PUBLISHER))
                        .inHeap(256),
                new Row("schedule-million", "A million scheduled messages wait", SendRows.PIPELINED.messages(1_000_000))
                        .with(NONE, SendRows.PIPELINED.messages(100_000), round -> heap(round, false))
                        .with(OURS, round -> heap(round, true))
                        .expect(Target.exceedsByUnder(Metric.HEAP, 2, NONE))
                        .inHeap(256)
                        .cold()
                        .once());
    }

    private static Producer scheduling(Round round, SendOptions options) throws Exception {
        round.lab.deleteQueues();
        round.lab.deleteAfterRow(QUEUES);
        ReliablePublisher publisher = Application.withStarter(round)
                .set("reliable-amqp.scheduling.enabled=true", "reliable-amqp.scheduling.queue=" + QUEUE)
                .start(round)
                .getBean(ReliablePublisher.class);
        return (route, payload) -> publisher.publish(route.exchange(), route.key(), payload, options);
    }

    private static Map<Metric, Double> schedule(Round round) throws Exception {
        return Plays.sending(each -> scheduling(each, NEXT_WEEK), each -> each.lab.depth(DAY))
                .in(round);
    }

    /** Timed from the moment at which they are due until the last is in its queue. */
    private static Map<Metric, Double> release(Round round) throws Exception {
        Instant due = Instant.now().plusSeconds(15).plus(ALLOWANCE.multipliedBy(round.messages()));
        sendAll(round, scheduling(round, SendOptions.at(due)));
        Assert.state(round.depth() == 0 && Instant.now().isBefore(due), "They were released early, or sent too slowly");
        Plays.pause(Duration.between(Instant.now(), due));
        round.stopwatch.start(0);
        Lab.await("Released", round::depth, round.messages());
        return round.stopwatch.stop(round.messages());
    }

    /** The broker moves 32 expired messages of a queue at a time, unless it is told otherwise. */
    private static Map<Metric, Double> releaseWhenTuned(Round round) throws Exception {
        String setting = "application:set_env(rabbit, dead_letter_worker_consumer_prefetch, %d).";
        round.lab.broker().ctl("eval", setting.formatted(1000));
        try {
            return release(round);
        } finally {
            round.lab.broker().ctl("eval", setting.formatted(32));
        }
    }

    /** Both contenders send, so that both have the same classes and buffers. */
    private static Map<Metric, Double> heap(Round round, boolean waiting) throws Exception {
        sendAll(round, scheduling(round, waiting ? NEXT_WEEK : SendOptions.after(Duration.ZERO)));
        Lab.await("Waiting", () -> round.lab.depth(DAY), waiting ? round.messages() : 0);
        ManagementFactory.getMemoryMXBean().gc();
        return Map.of(
                Metric.HEAP,
                ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed() / 1e6);
    }

    private static void sendAll(Round round, Producer producer) throws Exception {
        try (Traffic traffic = new Traffic(round, producer, Plays.FLAT_OUT)) {
            traffic.finish();
        }
    }
}
