package io.reliableamqp.jdbc;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.core.NestedExceptionUtils;

/**
 * The thread that empties the outbox. It takes turns between two sources: fresh rows, in passes by id, and rows whose
 * time has come. Every pass begins at the oldest fresh row, so a transaction that commits late is not skipped.
 */
final class Relay {

    private static final Logger log = LoggerFactory.getLogger(JdbcOutbox.class);
    private static final int FRESH_PAGE = 2000;
    private static final int DUE_PAGE = 128;
    private static final Duration POLL = Duration.ofSeconds(1);
    private static final Duration SHORT_POLL = Duration.ofMillis(50);
    /** A pass costs the database much the same for three rows as for fifty, so a busy relay waits for more rows. */
    private static final Duration LINGER = Duration.ofMillis(8);

    /** Busy is a row a millisecond for this long. A few rows that a stall has bunched must not delay the next. */
    private static final Duration RATE_WINDOW = Duration.ofMillis(100);

    private static final Duration ORPHAN_CHECK_INTERVAL = Duration.ofSeconds(10);
    private static final Duration ABANDONED_CHECK_INTERVAL = Duration.ofMinutes(1);
    private static final Duration STOP_TIMEOUT = Duration.ofSeconds(5);

    private final OutboxTable outbox;
    private final BrokerClient broker;
    private final RowSender sender;

    /** It inherits no thread-local value, which might route its connections to the starting thread's tenant. */
    private final Thread thread = new Thread(null, this::work, "reliable-amqp-outbox", 0, false);

    /** Remembers a commit that came while the relay was busy. */
    private final Semaphore wakeUps = new Semaphore(0);

    private volatile boolean stopping;
    private volatile boolean stopped;
    private long nextDueCheck = System.nanoTime();
    private long nextOwnershipReview = System.nanoTime();
    private long nextOrphanCheck = System.nanoTime();
    private long nextAbandonedCheck = System.nanoTime();
    private long orphanPosition;
    private boolean failing;

    private long position;
    private long endOfPass;
    private long endOfLastPass;
    private boolean sentInPass;
    private boolean lingering;

    private long windowBegan = System.nanoTime();
    private long rowsInWindow;
    private boolean busy;

    Relay(OutboxTable outbox, BrokerClient broker, Duration publisherTimeout) {
        this.outbox = outbox;
        this.broker = broker;
        this.sender = new RowSender(broker.publisher(), publisherTimeout);
        thread.setDaemon(true);
    }

    void start() {
        thread.start();
    }

    void wake() {
        if (wakeUps.availablePermits() == 0) {
            wakeUps.release();
        }
    }

    /** Sends what it can in a few seconds. The rest stays for another instance, or the next start. */
    void stop() {
        stopping = true;
        wake();
        Wait.until(() -> !thread.isAlive(), STOP_TIMEOUT);
        stopped = true;
        Wait.until(() -> !thread.isAlive(), POLL);
    }

    private void work() {
        try {
            while (!stopped) {
                boolean last = stopping;
                wakeUps.drainPermits();
                lingering = false;
                boolean more = sendNextPages();
                if (lingering) {
                    LockSupport.parkNanos(LINGER.toNanos());
                }
                if (more) {
                    continue;
                }
                boolean brokerDown = broker.publishing().outage() != null;
                if (last && (failing || brokerDown || !sender.awaitsConfirms())) {
                    return;
                }
                if (failing || brokerDown) {
                    // Commits must not set the pace of the attempts.
                    Wait.until(() -> stopping, failing ? POLL : SHORT_POLL);
                } else {
                    boolean unused =
                            wakeUps.tryAcquire((sender.awaitsConfirms() ? SHORT_POLL : POLL).toNanos(), NANOSECONDS);
                }
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    /** Returns whether there may be more to do at once. */
    private boolean sendNextPages() {
        try {
            if (sender.recordLateConfirms(outbox)) {
                nextDueCheck = System.nanoTime();
            }
            if (broker.publishing().outage() != null) {
                return false;
            }
            lookForStrandedRows();
            boolean moreDue = System.nanoTime() - nextDueCheck >= 0 && outbox.inOwnTransaction(this::sendDue);
            boolean moreFresh = outbox.inOwnTransaction(this::sendFresh);
            if (failing) {
                failing = false;
                log.info("The outbox relay works again");
            }
            return moreDue || moreFresh;
        } catch (RuntimeException | Error e) {
            if (!failing) {
                log.warn(
                        "The outbox relay failed, and tries again every second: {}",
                        Text.oneLine(NestedExceptionUtils.getMostSpecificCause(e)));
            }
            log.debug("The outbox relay failed", e);
            failing = true;
            position = 0;
            return false;
        }
    }

    private void lookForStrandedRows() {
        long now = System.nanoTime();
        if (now - nextOwnershipReview >= 0) {
            nextOwnershipReview =
                    now + outbox.inOwnTransaction(OutboxTable::reviewOwnership).toNanos();
        }
        if (now - nextOrphanCheck >= 0) {
            nextOrphanCheck = now + ORPHAN_CHECK_INTERVAL.toNanos();
            orphanPosition = outbox.inOwnTransaction(table -> table.scheduleOrphansAfter(orphanPosition, FRESH_PAGE));
        }
        if (now - nextAbandonedCheck >= 0) {
            nextAbandonedCheck = now + ABANDONED_CHECK_INTERVAL.toNanos();
            outbox.inOwnTransaction(table -> table.abandoned(1))
                    .forEach(row -> log.error(
                            "Outbox row {} of {} is not being sent. {}", row.id(), row.createdAt(), row.error()));
        }
    }

    private boolean sendDue(OutboxTable table) {
        nextDueCheck = System.nanoTime() + POLL.toNanos();
        return send(table, Claim.withinMemoryLimit(table.due(DUE_PAGE)), Long.MAX_VALUE);
    }

    private boolean sendFresh(OutboxTable table) {
        List<Row> found = table.freshAfter(position, FRESH_PAGE);
        List<Row> page = Claim.withinMemoryLimit(found);
        boolean full = found.size() == FRESH_PAGE || page.size() < found.size();

        boolean wholePass = position == 0 && !full;
        if (position == 0) {
            sentInPass = false;
            // A pass has to end even if rows come faster than they go.
            endOfPass = full ? table.lastId() : 0;
        }
        // Marking a row as waiting costs a write, so the first pass over a backlog only sends.
        sentInPass |= send(table, page, endOfLastPass);
        measureRate(page.size());
        lingering = busy && !full && found.size() > 2 && System.nanoTime() - nextDueCheck < 0;
        position = page.isEmpty() ? position : page.get(page.size() - 1).id();
        if (full && position < endOfPass) {
            return true;
        }
        endOfLastPass = Math.max(endOfLastPass, position);
        position = 0;
        // A row may have committed behind an earlier page, or another instance passed over it because we held its key.
        return sentInPass && (!wholePass || page.stream().anyMatch(row -> row.key() != null));
    }

    private void measureRate(int rows) {
        rowsInWindow += rows;
        long elapsed = System.nanoTime() - windowBegan;
        if (elapsed >= RATE_WINDOW.toNanos()) {
            busy = rowsInWindow >= NANOSECONDS.toMillis(elapsed);
            windowBegan += elapsed;
            rowsInWindow = 0;
        }
    }

    private boolean send(OutboxTable table, List<Row> page, long markWaitingUpTo) {
        Claim claim = new Claim(table, page);
        claim.markBlockedRowsWaiting(markWaitingUpTo);
        List<Claim.KeyRun> runs = claim.lockRuns();
        if (sender.send(table, runs)) {
            nextDueCheck = System.nanoTime();
        }
        return !runs.isEmpty();
    }
}
