package io.reliableamqp.jdbc;

import static java.util.stream.Collectors.toSet;

import io.reliableamqp.Outbox;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.send.HeldSends;
import io.reliableamqp.send.PreparedSend;
import io.reliableamqp.support.SetupException;
import java.time.Duration;
import java.time.Instant;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.springframework.context.SmartLifecycle;

/** Internal. Turns held sends into rows, and runs the relay. */
public final class JdbcOutbox implements Outbox, HeldSends.Store, SmartLifecycle {

    /** Stops after everything that may send, and just before the publisher. */
    static final int PHASE = Integer.MIN_VALUE + 2;

    private final Database database;
    private final BrokerClient broker;
    private final Duration publisherTimeout;
    private final OutboxTable outbox;
    private volatile @Nullable Relay relay;

    private JdbcOutbox(Database database, Origin origin, BrokerClient broker, Duration publisherTimeout) {
        this.database = database;
        this.broker = broker;
        this.publisherTimeout = publisherTimeout;
        this.outbox = new OutboxTable(database, origin);
    }

    public static JdbcOutbox of(
            Database database, Origin origin, HeldSends held, BrokerClient broker, Duration publisherTimeout) {
        database.newTransaction().executeWithoutResult(status -> {
            if (!database.isManagedBy(held.holdingManager())) {
                throw new SetupException(
                        "The outbox cannot see the transactions of the primary transaction manager, so sends would bypass it.",
                        "Make the JDBC or JPA manager itself the primary bean of this context: not a wrapper, not a parent"
                                + " context's, and not one that a BeanPostProcessor needs. Leave its synchronization on.");
            }
            database.rememberUrl();
        });
        return new JdbcOutbox(database, origin, broker, publisherTimeout);
    }

    /** For an application whose outbox is off. Rows of format 1 may be another service's, so it leaves them. */
    public static JdbcOutbox relayOnly(
            Database database, Origin origin, BrokerClient broker, Duration publisherTimeout) {
        return new JdbcOutbox(database, origin.withoutFormat1(), broker, publisherTimeout);
    }

    @Override
    public Backlog backlog() {
        return outbox.inOwnTransaction(table -> new Backlog(
                table.count(),
                table.oldest().stream()
                        .map(created -> Duration.between(created, Instant.now()))
                        .filter(age -> !age.isNegative())
                        .findFirst()
                        .orElse(Duration.ZERO)));
    }

    @Override
    public List<StuckRow> stuck(int offset, int limit) {
        return outbox.inOwnTransaction(table -> table.stuck(Math.max(0, offset), Math.max(0, limit)));
    }

    @Override
    public long countStuck() {
        return outbox.inOwnTransaction(OutboxTable::countStuck);
    }

    /** It is ours if the row may be this application's, or holds up one that is. */
    public record Neglect(String description, boolean ours) {}

    /** About a row that no relay sends. Null if there is none. */
    public @Nullable Neglect neglect() {
        return outbox.inOwnTransaction(table -> {
                    List<StuckRow> any = table.abandoned(1);
                    List<StuckRow> ours = any.isEmpty() ? any : table.abandonedAndOurConcern();
                    return (ours.isEmpty() ? any : ours)
                            .stream()
                                    .map(row -> new Neglect(
                                            "Outbox row " + row.id() + " is not being sent. " + row.error(),
                                            !ours.isEmpty()))
                                    .findFirst();
                })
                .orElse(null);
    }

    @Override
    public int retry(Collection<Long> rowIds) {
        return outbox.inOwnTransaction(table -> table.retry(rowIds));
    }

    @Override
    public int retryAll() {
        return outbox.inOwnTransaction(OutboxTable::retryAll);
    }

    @Override
    public int discard(Collection<Long> rowIds) {
        return outbox.inOwnTransaction(table -> {
            List<Row> rows = table.lock(rowIds);
            table.delete(
                    rows.stream().map(Row::id).toList(),
                    rows.stream().map(Row::key).filter(Objects::nonNull).collect(toSet()));
            return rows.size();
        });
    }

    public boolean hasOwnRows() {
        return outbox.inOwnTransaction(OutboxTable::hasOwnRows);
    }

    /** Deletes what this application cannot send now. The relay stops meanwhile, so that the two do not deadlock. */
    public synchronized void discardOwnRows() {
        if (hasOwnRows()) {
            boolean wasRunning = isRunning();
            stop();
            outbox.inOwnTransaction(OutboxTable::deleteOwnRows);
            if (wasRunning) {
                start();
            }
        }
    }

    @Override
    public List<PreparedSend> keep(Object transactionManager, List<PreparedSend> sends) {
        List<OutboundMessage> messages = sends.stream()
                .filter(send -> send.broker().equals(broker))
                .map(PreparedSend::message)
                .toList();
        if (messages.isEmpty() || !database.isManagedBy(transactionManager)) {
            return sends;
        }
        if (!database.isTransactionInOwnDatabase()) {
            throw new IllegalStateException(
                    "The DataSource has routed this transaction to another database or schema than the outbox's, where"
                            + " no relay would send its messages, so it is rolled back. Set reliable-amqp.outbox.enabled"
                            + " to false, or give the tenants' databases a transaction manager that is not the primary"
                            + " one. Their sends are then confirmed before the commit.");
        }
        outbox.insert(messages);
        return sends.stream().filter(send -> !send.broker().equals(broker)).toList();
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
            Relay started = new Relay(outbox, broker, publisherTimeout);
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

    @Override
    public int getPhase() {
        return PHASE;
    }
}
