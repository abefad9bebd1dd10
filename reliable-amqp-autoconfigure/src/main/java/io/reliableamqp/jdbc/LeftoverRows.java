package io.reliableamqp.jdbc;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.reliableamqp.support.Backoff;
import io.reliableamqp.support.DaemonThread;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.time.Duration;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.context.SmartLifecycle;

/** Internal. Runs a relay although the outbox is off, if its table still has rows. It needs no table, and never fails. */
public final class LeftoverRows implements SmartLifecycle {

    private static final Logger log = LoggerFactory.getLogger(LeftoverRows.class);
    private static final Backoff NEXT_LOOK = new Backoff(Duration.ofSeconds(2), Duration.ofMinutes(1));
    private static final long NO_TABLE = -1;
    private static final Executor BACKGROUND = task -> DaemonThread.run("leftover-rows", task);

    private final Supplier<@Nullable DataSource> source;
    private final String table;
    private final Supplier<JdbcOutbox> newRelay;
    private volatile @Nullable JdbcOutbox relay;
    private volatile boolean running;

    /** The source gives null if there is no database to look in. */
    public LeftoverRows(Supplier<@Nullable DataSource> source, String tablePrefix, Supplier<JdbcOutbox> newRelay) {
        this.source = source;
        this.table = tablePrefix + "outbox";
        this.newRelay = newRelay;
    }

    @Override
    public void start() {
        running = true;
        DataSource database = source.get();
        if (database != null) {
            // In the background, because an application that never had an outbox must not wait for its database.
            BACKGROUND.execute(() -> sendAny(database, 1));
        }
    }

    /** Looks again while the table is empty: an instance that still has the outbox on may leave rows when it stops. */
    private void sendAny(DataSource database, int looks) {
        try {
            long rows = running && relay == null ? count(database) : NO_TABLE;
            if (rows > 0) {
                JdbcOutbox created = newRelay.get();
                if (created.hasOwnRows()) {
                    log.error(
                            "{} holds {} unsent messages, and the outbox is off. This application sends those that name it as"
                                    + " their origin, but its new sends may overtake them. Set reliable-amqp.outbox.enabled"
                                    + " to true until the table is empty.",
                            table,
                            rows);
                }
                startUnlessStopped(created);
            }
            if (rows != 0) {
                return;
            }
        } catch (SQLException | RuntimeException e) {
            log.debug("Could not send the rows left in {}", table, e);
        }
        CompletableFuture.delayedExecutor(NEXT_LOOK.after(looks).toMillis(), MILLISECONDS, BACKGROUND)
                .execute(() -> sendAny(database, looks + 1));
    }

    /** For health. Null until rows have been found. */
    public @Nullable JdbcOutbox relay() {
        return relay;
    }

    private synchronized void startUnlessStopped(JdbcOutbox created) {
        if (running && relay == null) {
            relay = created;
            created.start();
        }
    }

    private long count(DataSource database) throws SQLException {
        try (Connection connection = database.getConnection();
                Statement query = connection.createStatement()) {
            if (!hasTable(connection)) {
                return NO_TABLE;
            }
            try (ResultSet count = query.executeQuery("select count(*) from " + table)) {
                return count.next() ? count.getLong(1) : 0;
            }
        }
    }

    /** Asked first, because a query for a missing table leaves an error in the database's log. */
    private boolean hasTable(Connection connection) throws SQLException {
        DatabaseMetaData catalog = connection.getMetaData();
        String name = catalog.storesUpperCaseIdentifiers()
                ? table.toUpperCase(Locale.ROOT)
                : catalog.storesLowerCaseIdentifiers() ? table.toLowerCase(Locale.ROOT) : table;
        int dot = name.indexOf('.');
        String schema = dot < 0 ? null : name.substring(0, dot);
        // To MariaDB and MySQL, a schema is a catalog.
        String database =
                schema == null || catalog.supportsSchemasInTableDefinitions() ? connection.getCatalog() : schema;
        try (ResultSet tables = catalog.getTables(database, schema, name.substring(dot + 1), null)) {
            return tables.next();
        }
    }

    @Override
    public synchronized void stop() {
        running = false;
        if (relay != null) {
            relay.stop();
            relay = null;
        }
    }

    @Override
    public boolean isRunning() {
        return running;
    }

    @Override
    public int getPhase() {
        return JdbcOutbox.PHASE;
    }
}
