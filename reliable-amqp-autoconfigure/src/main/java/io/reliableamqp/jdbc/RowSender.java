package io.reliableamqp.jdbc;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;

import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.jdbc.Claim.KeyRun;
import io.reliableamqp.jdbc.OutboxTable.Locked;
import io.reliableamqp.jdbc.OutboxTable.Postponement;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.Backoff;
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

/** Sends claimed rows, keys side by side and one row of a key at a time, and records each outcome in the table. */
final class RowSender {

    private static final Logger log = LoggerFactory.getLogger(JdbcOutbox.class);

    /** How long the broker may send no confirm while a transaction is open and other keys wait. */
    private static final Duration CONFIRM_SILENCE_LIMIT = Duration.ofMillis(500);

    /** The limit while confirms keep coming. It is shorter than the time that a stopping relay has. */
    private static final Duration CONFIRM_WAIT_LIMIT = Duration.ofSeconds(3);

    /** The rest of the publisher's limit on unconfirmed bytes is left to the application. */
    private static final long MAX_UNCONFIRMED_BYTES = Publisher.ROOM * 3L / 4;

    /** A full queue keeps each send unconfirmed until the deadline, so a destination with this many gets no more. */
    private static final int MAX_LATE_PER_DESTINATION = 128;

    private static final CompletableFuture<?> NOT_SENT = CompletableFuture.failedFuture(new IllegalStateException());
    private static final Duration NOT_SENT_PAUSE = Duration.ofSeconds(2);
    private static final Backoff BACKOFF = new Backoff(Duration.ofSeconds(1), Duration.ofMinutes(1));
    private static final Duration WARNING_INTERVAL = Duration.ofMinutes(1);

    /** @param continuesKey whether deleting it must schedule the next row of its key */
    private record Sent(Row row, List<String> destination, boolean continuesKey, CompletableFuture<?> confirm) {
        Sent continuingKey() {
            return new Sent(row, destination, true, confirm);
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
    boolean send(OutboxTable table, List<KeyRun> runs) {
        long deadline = System.nanoTime() + CONFIRM_SILENCE_LIMIT.toNanos();
        List<Sent> all = new ArrayList<>();
        Map<List<String>, Long> lateByDestination = late.stream().collect(groupingBy(Sent::destination, counting()));
        long lateBytes = late.stream().mapToLong(sent -> weight(sent.row)).sum();
        List<KeyRun> active = runs;
        for (int position = 0; !active.isEmpty(); position++) {
            List<Sent> step = new ArrayList<>(active.size());
            long unconfirmedBytes = lateBytes;
            for (KeyRun run : active) {
                Locked next = run.rows().get(position);
                List<String> destination =
                        List.of(next.message().exchange(), next.message().routingKey());
                boolean withinLimits = unconfirmedBytes < MAX_UNCONFIRMED_BYTES
                        && lateByDestination.getOrDefault(destination, 0L) < MAX_LATE_PER_DESTINATION;
                unconfirmedBytes += withinLimits ? weight(next.row()) : 0;
                step.add(new Sent(
                        next.row(), destination, !next.row().isFresh(), withinLimits ? publish(next) : NOT_SENT));
            }
            // A busy broker is not a stuck one: giving up on it would postpone the rows behind these as well.
            Wait.whileAnswersCome(step.stream().map(Sent::confirm).toList(), CONFIRM_SILENCE_LIMIT, CONFIRM_WAIT_LIMIT);
            boolean timeLeft = System.nanoTime() - deadline < 0;
            List<KeyRun> further = new ArrayList<>();
            for (int i = 0; i < step.size(); i++) {
                KeyRun run = active.get(i);
                Sent sent = step.get(i);
                boolean hasMore = position + 1 < run.rows().size();
                if (hasMore && timeLeft && sent.confirm.isDone() && !sent.confirm.isCompletedExceptionally()) {
                    further.add(run);
                    all.add(sent);
                } else {
                    all.add(hasMore || run.cutShort() ? sent.continuingKey() : sent);
                }
            }
            active = further;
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

    boolean awaitsConfirms() {
        return !late.isEmpty();
    }

    /** Records the outcomes of the late sends that have ended. Returns whether there were any. */
    boolean recordLateConfirms(OutboxTable outbox) {
        List<Sent> ended = late.stream().filter(sent -> sent.confirm.isDone()).toList();
        if (ended.isEmpty()) {
            return false;
        }
        outbox.inOwnTransaction(table -> record(table, ended));
        ended.forEach(late::remove);
        return true;
    }

    private int record(OutboxTable table, List<Sent> sends) {
        List<Long> confirmed = new ArrayList<>();
        Set<Long> keysToContinue = new HashSet<>();
        List<Postponement> postponed = new ArrayList<>();
        for (Sent sent : sends) {
            Row row = sent.row;
            if (sent.confirm == NOT_SENT) {
                postponed.add(new Postponement(row.id(), after(NOT_SENT_PAUSE), row.attempts(), ""));
                continue;
            }
            if (!sent.confirm.isDone()) {
                late.add(sent.continuingKey());
                postponed.add(new Postponement(row.id(), after(reservation), row.attempts(), ""));
                continue;
            }
            try {
                sent.confirm.join();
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
            nextWarning = Instant.now().plus(WARNING_INTERVAL);
            log.warn("Outbox row {} stays, and will be tried again (logged once a minute). {}", row.id(), error);
        }
        // A missing confirm is the broker's fault, so the row should go as soon as the broker is back.
        int attempts = row.attempts() + 1;
        Duration pause = BACKOFF.after(failure instanceof UnconfirmedException ? 1 : attempts);
        return new Postponement(row.id(), after(pause), attempts, error);
    }

    private static long after(Duration duration) {
        return System.currentTimeMillis() + duration.toMillis();
    }
}
