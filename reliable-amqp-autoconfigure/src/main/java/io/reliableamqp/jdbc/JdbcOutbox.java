package io.reliableamqp.jdbc;

import static java.util.stream.Collectors.partitioningBy;
import static java.util.stream.Collectors.toSet;

import io.reliableamqp.Outbox;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.send.HeldSends;
import io.reliableamqp.send.PreparedSend;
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

/** Turns held sends into rows, and runs the relay. */
public final class JdbcOutbox implements Outbox, HeldSends.Store, SmartLifecycle {

    private final Database database;
    private final BrokerClient broker;
    private final Duration publisherTimeout;
    private final OutboxTable inApplicationTransaction;
    private volatile @Nullable Relay relay;

    public JdbcOutbox(Database database, HeldSends held, BrokerClient broker, Duration publisherTimeout) {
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
        Tables.require(database, "outbox", OutboxTable.COLUMNS);
    }

    @Override
    public Backlog backlog() {
        return apart(table -> new Backlog(
                table.count(),
                table.oldest().stream()
                        .map(created -> Duration.between(created, Instant.now()))
                        .filter(age -> !age.isNegative())
                        .findFirst()
                        .orElse(Duration.ZERO)));
    }

    @Override
    public List<StuckRow> stuck(int limit) {
        return apart(table -> table.stuck(Math.max(0, limit)));
    }

    @Override
    public int retry(Collection<Long> rowIds) {
        return apart(table -> table.retry(rowIds));
    }

    @Override
    public int retryAll() {
        return apart(OutboxTable::retryAll);
    }

    @Override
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
        return OutboxTable.apart(database, work);
    }

    @Override
    public List<PreparedSend> keep(Object transactionManager, List<PreparedSend> parcels) {
        if (!database.isManagedBy(transactionManager)) {
            return parcels;
        }
        Map<Boolean, List<PreparedSend>> ours = parcels.stream()
                .collect(partitioningBy(parcel -> parcel.broker().equals(broker)));
        inApplicationTransaction.insert(ours.getOrDefault(true, List.of()).stream()
                .map(PreparedSend::message)
                .toList());
        return ours.getOrDefault(false, List.of());
    }

    @Override
    public void released() {
        Relay running = relay;
        if (running != null) {
            running.wake();
        }
    }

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
