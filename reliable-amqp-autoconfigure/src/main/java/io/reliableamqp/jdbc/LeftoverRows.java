package io.reliableamqp.jdbc;

import io.reliableamqp.support.DaemonThread;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Locale;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.context.Lifecycle;
import org.springframework.context.SmartLifecycle;

/** Internal. Runs a relay although the outbox is off, if its table still has rows. It needs no table, and never fails. */
public final class LeftoverRows implements SmartLifecycle {

    private static final Logger log = LoggerFactory.getLogger(LeftoverRows.class);

    private final Supplier<@Nullable DataSource> source;
    private final String table;
    private final Supplier<Lifecycle> newRelay;
    private @Nullable Lifecycle relay;
    private volatile boolean running;

    /** The source gives null if there is no database to look in. */
    public LeftoverRows(Supplier<@Nullable DataSource> source, String tablePrefix, Supplier<Lifecycle> newRelay) {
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
            DaemonThread.run("leftover-rows", () -> sendAny(database));
        }
    }

    private void sendAny(DataSource database) {
        try {
            long rows = count(database);
            if (rows > 0) {
                log.error(
                        "{} holds {} unsent messages, and the outbox is off. This application sends those that name it as"
                                + " their origin, but its new sends may overtake them. Set reliable-amqp.outbox.enabled"
                                + " to true until the table is empty.",
                        table,
                        rows);
                startUnlessStopped(newRelay.get());
            }
        } catch (SQLException | RuntimeException e) {
            log.debug("Could not send the rows left in {}", table, e);
        }
    }

    private synchronized void startUnlessStopped(Lifecycle created) {
        if (running && relay == null) {
            relay = created;
            created.start();
        }
    }

    private long count(DataSource database) throws SQLException {
        try (Connection connection = database.getConnection();
                Statement query = connection.createStatement()) {
            if (!hasTable(connection)) {
                return 0;
            }
            try (ResultSet count = query.executeQuery("select count(*) from " + table)) {
                return count.next() ? count.getLong(1) : 0;
            }
        }
    }

    /** Asked first, because a query for a missing table leaves an error in the database's log. */
    private boolean hasTable(Connection connection) throws SQLException {
        if (table.contains(".")) {
            return true;
        }
        DatabaseMetaData catalog = connection.getMetaData();
        String name = catalog.storesUpperCaseIdentifiers()
                ? table.toUpperCase(Locale.ROOT)
                : catalog.storesLowerCaseIdentifiers() ? table.toLowerCase(Locale.ROOT) : table;
        try (ResultSet tables = catalog.getTables(connection.getCatalog(), null, name, null)) {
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
