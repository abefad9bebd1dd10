package io.reliableamqp.jdbc;

import static java.util.stream.Collectors.partitioningBy;
import static java.util.stream.Collectors.toSet;

import io.reliableamqp.publish.Broker;
import io.reliableamqp.send.HeldSends;
import io.reliableamqp.send.Parcel;
import io.reliableamqp.support.SetupException;
import java.time.Duration;
import java.time.Instant;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.context.SmartLifecycle;

/**
 * The outbox, a bean while {@code reliable-amqp.outbox.enabled} is true. Its operations cover the rows of all instances,
 * each in a transaction of its own, and throw Spring's {@code DataAccessException} if the database is down.
 */
public final class Outbox implements HeldSends.Store, SmartLifecycle {

    /** The rows not yet sent. With none, the age is zero. */
    public record Backlog(long rows, Duration oldestAge) {}

    /** A row that has failed at least once. Later rows of its key wait for it. */
    public record StuckRow(
            long id,
            String messageId,
            String exchange,
            String routingKey,
            Instant createdAt,
            int attempts,
            Instant nextAttemptAt,
            String error) {}

    private final Database database;
    private final Broker broker;
    private final Duration publisherTimeout;
    private final OutboxTable inApplicationTransaction;
    private volatile @Nullable Relay relay;

    public Outbox(Database database, HeldSends held, Broker broker, Duration publisherTimeout) {
        this.database = database;
        this.broker = broker;
        this.publisherTimeout = publisherTimeout;
        this.inApplicationTransaction = new OutboxTable(database.joined, database.dialect);
        database.probe().executeWithoutResult(status -> {
            if (!database.isManagedBy(held.holdingManager())) {
                throw new SetupException(
                        "The outbox cannot see the transactions of the primary transaction manager, so sends would bypass it.",
                        "Make the JDBC or JPA manager itself the primary bean of this context: not a wrapper, not a parent"
                                + " context's, and not one that a BeanPostProcessor needs. Leave its synchronization on.");
            }
        });
        database.requireTable("outbox", OutboxTable.COLUMNS);
    }

    /** Counts every row, so it takes a while on a large backlog. */
    public Backlog backlog() {
        return apart(table -> new Backlog(
                table.count(),
                table.oldest().stream()
                        .map(created -> Duration.between(created, Instant.now()))
                        .filter(age -> !age.isNegative())
                        .findFirst()
                        .orElse(Duration.ZERO)));
    }

    /** In the order of their next attempts. */
    public List<StuckRow> stuck(int limit) {
        return apart(table -> table.stuck(Math.max(0, limit)));
    }

    /** Ends the back-off of these stuck rows, and returns how many there were. */
    public int retry(Collection<Long> rowIds) {
        return apart(table -> table.retry(rowIds));
    }

    /** Ends the back-off of every stuck row, and returns how many there were. */
    public int retryAll() {
        return apart(OutboxTable::retryAll);
    }

    /** Deletes these rows unsent, which lets their keys go on, and returns how many there were. */
    public int discard(Collection<Long> rowIds) {
        return apart(table -> {
            List<Row> rows = table.lock(rowIds);
            table.delete(
                    rows.stream().map(Row::id).toList(),
                    rows.stream().map(Row::key).filter(Objects::nonNull).collect(toSet()));
            return rows.size();
        });
    }

    private <T> T apart(Function<OutboxTable, T> work) {
        return database.apart(sql -> work.apply(new OutboxTable(sql, database.dialect)));
    }

    @Override
    public List<Parcel> keep(Object transactionManager, List<Parcel> parcels) {
        if (!database.isManagedBy(transactionManager)) {
            return parcels;
        }
        Map<Boolean, List<Parcel>> ours = parcels.stream()
                .collect(partitioningBy(parcel -> parcel.broker().equals(broker)));
        inApplicationTransaction.insert(
                ours.getOrDefault(true, List.of()).stream().map(Parcel::message).toList());
        return ours.getOrDefault(false, List.of());
    }

    @Override
    public void released() {
        Relay running = relay;
        if (running != null) {
            running.wake();
        }
    }

    /** Starts this instance's relay. While it is stopped, sends still become rows. */
    @Override
    public synchronized void start() {
        if (relay == null) {
            Relay started = new Relay(database, broker, publisherTimeout);
            relay = started;
            started.start();
        }
    }

    @Override
    public synchronized void stop() {
        Relay running = relay;
        relay = null;
        if (running != null) {
            running.stop();
        }
    }

    @Override
    public boolean isRunning() {
        return relay != null;
    }

    /** Stops after everything that may send, and just before the publisher. */
    @Override
    public int getPhase() {
        return Integer.MIN_VALUE + 2;
    }
}
