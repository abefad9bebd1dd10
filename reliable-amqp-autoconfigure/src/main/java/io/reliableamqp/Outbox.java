package io.reliableamqp;

import java.time.Duration;
import java.time.Instant;
import java.util.Collection;
import java.util.List;
import org.springframework.context.Lifecycle;

/**
 * The outbox, a bean while {@code reliable-amqp.outbox.enabled} is true. Its operations cover every row of the table,
 * each in a transaction of its own, and throw Spring's {@code DataAccessException} if the database is down.
 * Stopping it stops this instance's relay; sends still become rows.
 */
public interface Outbox extends Lifecycle {

    /** The rows not yet sent. With none, the age is zero. */
    record Backlog(long rows, Duration oldestAge) {}

    /**
     * A row that has failed at least once, or that was written under another virtual host, broker or name and has not been sent
     * within a minute. Later rows of its key wait for it.
     */
    record StuckRow(
            long id,
            String messageId,
            String exchange,
            String routingKey,
            Instant createdAt,
            int attempts,
            Instant nextAttemptAt,
            String error) {}

    /** Counts every row, so it takes a while on a large backlog. */
    Backlog backlog();

    /** The oldest stuck rows. */
    default List<StuckRow> stuck(int limit) {
        return stuck(0, limit);
    }

    /** One page of the stuck rows, in the order of their ids. */
    List<StuckRow> stuck(int offset, int limit);

    /** How many rows are stuck. */
    long countStuck();

    /** Ends the back-off of these stuck rows, and returns how many there were. */
    int retry(Collection<Long> rowIds);

    /** Ends the back-off of every stuck row, and returns how many there were. */
    int retryAll();

    /** Deletes these rows unsent, which lets their keys go on, and returns how many there were. */
    int discard(Collection<Long> rowIds);
}
