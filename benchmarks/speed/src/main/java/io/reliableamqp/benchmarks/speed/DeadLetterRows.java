package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.BARE;
import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Target.atLeast;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.DeadLetters.Selection;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.springframework.util.Assert;

/** A deep dead-letter queue, whose messages have a stack of 1 KB besides their body. */
final class DeadLetterRows {

    private static final String LISTENER = "bench-0";
    private static final String PUBLISHER = "ReliablePublisher";
    private static final String SEARCH = "reliable-amqp, searching";
    private static final int LARGEST_PREFETCH = 65_535;
    private static final Selection NO_MATCH = Selection.all()
            .matching(letter -> Stream.of(
                            letter.stack(), new String(letter.message().getBody(), UTF_8))
                    .anyMatch(text ->
                            text != null && text.toLowerCase(Locale.ROOT).contains("no such text")));

    private DeadLetterRows() {}

    static Row replay() {
        return new Row(
                        "replay",
                        "100,000 dead letters are replayed",
                        new Load().messages(100_000).output(Round.DEAD_LETTERS))
                .with(OURS, DeadLetterRows::replayAll)
                .with(PUBLISHER, SendRows.PIPELINED, Plays.sending(Producers::publisher))
                .expect(atLeast(0.3, PUBLISHER))
                .inHeap(256);
    }

    static Row read() {
        return new Row(
                        "dead-letters",
                        "200,000 dead letters are counted by cause or searched, and put back",
                        new Load().messages(200_000).output(Round.DEAD_LETTERS))
                .with(OURS, round -> summarize(round, Selection.all()))
                .with(SEARCH, round -> summarize(round, NO_MATCH))
                .with(BARE, DeadLetterRows::readBare)
                .expect(atLeast(0.5, BARE), atLeast(0.5, BARE).of(SEARCH))
                .inHeap(256)
                .cold();
    }

    static Row searchTenfold() {
        return FeatureRows.backlogs(
                "search-tenfold",
                "50,000 dead letters are searched and put back, and 5,000",
                new Load().messages(50_000).output(Round.DEAD_LETTERS),
                round -> summarize(round, NO_MATCH));
    }

    private static Map<Metric, Double> replayAll(Round round) throws Exception {
        DeadLetters deadLetters = parkAndStart(round);
        round.stopwatch.start(0);
        Map<Metric, Double> measured = round.stopwatch.stop(deadLetters.replay(LISTENER));
        Lab.await("Replayed", round::depth, round.messages());
        round.stopClients();
        Lab.await("Still parked", () -> round.lab.depth(Round.DEAD_LETTERS), 0);
        return measured;
    }

    private static Map<Metric, Double> summarize(Round round, Selection selection) throws Exception {
        DeadLetters deadLetters = parkAndStart(round);
        round.stopwatch.start(0);
        int parked = deadLetters.summarize(LISTENER, selection).parked();
        Assert.state(parked == round.messages(), "Counted " + parked);
        return stopOncePutBack(round);
    }

    /** The least that leaves them in the queue: a few consumers that take all, and acknowledge and keep nothing. */
    private static Map<Metric, Double> readBare(Round round) throws Exception {
        park(round);
        Connection connection = round.using(round.endpoint().connectionFactory().newConnection());
        AtomicLong read = new AtomicLong();
        round.stopwatch.start(0);
        try (Channel channel = connection.createChannel()) {
            channel.basicQos(LARGEST_PREFETCH);
            for (long asked = 0; asked < round.messages(); asked += LARGEST_PREFETCH) {
                channel.basicConsume(Round.DEAD_LETTERS, false, (tag, delivery) -> read.incrementAndGet(), tag -> {});
            }
            Lab.await("Read", read::get, round.messages());
        }
        return stopOncePutBack(round);
    }

    private static Map<Metric, Double> stopOncePutBack(Round round) {
        Lab.await("Put back", () -> round.lab.depth(Round.DEAD_LETTERS), round.messages());
        return round.stopwatch.stop(round.messages());
    }

    private static DeadLetters parkAndStart(Round round) throws Exception {
        park(round);
        return OurListeners.application(round)
                .beans(OurListeners.Bytes.class)
                .set("reliable-amqp.listener.auto-startup=false")
                .start(round)
                .getBean(DeadLetters.class);
    }

    private static void park(Round round) throws Exception {
        Backlog.fill(
                round,
                Round.DEAD_LETTERS,
                Map.of(
                        "reliable-queue",
                        Round.QUEUE,
                        "reliable-exchange",
                        Round.QUEUE,
                        "reliable-routing-key",
                        Round.QUEUE,
                        "reliable-attempts",
                        4,
                        "reliable-reason",
                        "exhausted",
                        "reliable-exception",
                        IllegalStateException.class.getName(),
                        "reliable-failed-at",
                        "2026-03-01T12:00:00Z",
                        "reliable-stack",
                        "\tat shop.Orders.on(Orders.java:42)\n".repeat(30)));
    }
}
