package io.reliableamqp.jdbc;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;

import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.jdbc.Claim.Run;
import io.reliableamqp.jdbc.OutboxTable.Locked;
import io.reliableamqp.jdbc.OutboxTable.Postponement;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Sends claimed rows, keys side by side and one row of a key at a time, and writes down what became of them. */
final class RowSender {

    private static final Logger log = LoggerFactory.getLogger(JdbcOutbox.class);

    /** How long silence may keep a transaction open and other keys waiting. */
    private static final Duration PATIENCE = Duration.ofMillis(500);

    /** While answers keep coming. It ends within the time that a stopping relay has. */
    private static final Duration LONGEST_WAIT = Duration.ofSeconds(3);

    /** The rest of the publisher's room is the application's. */
    private static final long MOST_OPEN_BYTES = Publisher.ROOM * 3L / 4;

    /** A full queue keeps each send open until the deadline, so a destination with this many gets no more. */
    private static final int MOST_LATE_PER_DESTINATION = 128;

    private static final CompletableFuture<?> NOT_SENT = CompletableFuture.failedFuture(new IllegalStateException());
    private static final Duration NOT_SENT_PAUSE = Duration.ofSeconds(2);

    private static final Duration FIRST_PAUSE = Duration.ofSeconds(1);
    private static final Duration LONGEST_PAUSE = Duration.ofMinutes(1);

    /** @param continuesKey whether deleting it must schedule the next row of its key */
    private record Sent(Row row, List<String> destination, boolean continuesKey, CompletableFuture<?> answer) {
        Sent continuingKey() {
            return new Sent(row, destination, true, answer);
        }
    }

    private final Publisher publisher;
    private final Duration reservation;

    /** Sends that outlasted their transaction. Their rows are scheduled for after the publisher's deadline. */
    private final Set<Sent> late = new HashSet<>();

    private Instant nextWarning = Instant.MIN;

    RowSender(Publisher publisher, Duration publisherTimeout) {
        this.publisher = publisher;
        this.reservation = publisherTimeout.plusSeconds(5);
    }

    /** Returns whether scheduled rows may be due now. */
    boolean send(OutboxTable table, List<Run> runs) {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        List<Sent> all = new ArrayList<>();
        Map<List<String>, Long> lateByDestination = late.stream().collect(groupingBy(Sent::destination, counting()));
        long lateBytes = late.stream().mapToLong(sent -> weight(sent.row)).sum();
        List<Run> going = runs;
        for (int position = 0; !going.isEmpty(); position++) {
            List<Sent> wave = new ArrayList<>(going.size());
            long openBytes = lateBytes;
            for (Run run : going) {
                Locked next = run.rows().get(position);
                List<String> destination =
                        List.of(next.message().exchange(), next.message().routingKey());
                boolean room = openBytes < MOST_OPEN_BYTES
                        && lateByDestination.getOrDefault(destination, 0L) < MOST_LATE_PER_DESTINATION;
                openBytes += room ? weight(next.row()) : 0;
                wave.add(new Sent(next.row(), destination, !next.row().isFresh(), room ? publish(next) : NOT_SENT));
            }
            // A busy broker is not a stuck one: giving up on it would postpone the rows behind these as well.
            Wait.whileAnswersCome(wave.stream().map(Sent::answer).toList(), PATIENCE, LONGEST_WAIT);
            boolean timeLeft = System.nanoTime() - deadline < 0;
            List<Run> further = new ArrayList<>();
            for (int i = 0; i < wave.size(); i++) {
                Run run = going.get(i);
                Sent sent = wave.get(i);
                boolean hasMore = position + 1 < run.rows().size();
                if (hasMore && timeLeft && sent.answer.isDone() && !sent.answer.isCompletedExceptionally()) {
                    further.add(run);
                    all.add(sent);
                } else {
                    all.add(hasMore || run.cutShort() ? sent.continuingKey() : sent);
                }
            }
            going = further;
        }
        record(table, all);
        return all.stream().anyMatch(Sent::continuesKey);
    }

    private static long weight(Row row) {
        return Publisher.weight(row.bytes());
    }

    private CompletableFuture<?> publish(Locked row) {
        try {
            return publisher.publish(row.message().read());
        } catch (RuntimeException e) {
            return CompletableFuture.failedFuture(e);
        }
    }

    boolean awaitsAnswers() {
        return !late.isEmpty();
    }

    /** Writes down the late answers that have come. Returns whether there were any. */
    boolean recordLateAnswers(Database database) {
        List<Sent> answered = late.stream().filter(sent -> sent.answer.isDone()).toList();
        if (answered.isEmpty()) {
            return false;
        }
        OutboxTable.apart(database, table -> record(table, answered));
        answered.forEach(late::remove);
        return true;
    }

    private int record(OutboxTable table, List<Sent> sends) {
        List<Long> confirmed = new ArrayList<>();
        Set<Long> keysToContinue = new HashSet<>();
        List<Postponement> postponed = new ArrayList<>();
        for (Sent sent : sends) {
            Row row = sent.row;
            if (sent.answer == NOT_SENT) {
                postponed.add(new Postponement(row.id(), after(NOT_SENT_PAUSE), row.attempts(), ""));
                continue;
            }
            if (!sent.answer.isDone()) {
                late.add(sent.continuingKey());
                postponed.add(new Postponement(row.id(), after(reservation), row.attempts(), ""));
                continue;
            }
            try {
                sent.answer.join();
                confirmed.add(row.id());
                if (sent.continuesKey && row.key() != null) {
                    keysToContinue.add(row.key());
                }
            } catch (CompletionException e) {
                postponed.add(backOff(row, e.getCause() != null ? e.getCause() : e));
            }
        }
        table.postpone(postponed);
        table.delete(confirmed, keysToContinue);
        return confirmed.size();
    }

    private Postponement backOff(Row row, Throwable failure) {
        String error = Text.oneLine(failure.getClass().getSimpleName() + ": " + failure.getMessage());
        if (Instant.now().isAfter(nextWarning)) {
            nextWarning = Instant.now().plus(LONGEST_PAUSE);
            log.warn("Outbox row {} stays, and will be tried again (logged once a minute). {}", row.id(), error);
        }
        // Silence is the broker's fault, and the row should go as soon as the broker is back.
        int doublings = failure instanceof UnconfirmedException ? 0 : Math.min(row.attempts(), 10);
        Duration pause = FIRST_PAUSE.multipliedBy(1L << doublings);
        return new Postponement(
                row.id(), after(pause.compareTo(LONGEST_PAUSE) < 0 ? pause : LONGEST_PAUSE), row.attempts() + 1, error);
    }

    private static long after(Duration duration) {
        return System.currentTimeMillis() + duration.toMillis();
    }
}
