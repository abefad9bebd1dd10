package io.reliableamqp.jdbc;

import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import javax.sql.DataSource;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Tells of rows that nobody here will send because the outbox is off. It needs no table, and never fails. */
public final class LeftoverRows {

    private static final Logger log = LoggerFactory.getLogger(LeftoverRows.class);

    private LeftoverRows() {}

    public static void report(DataSource source) {
        try (Connection connection = source.getConnection()) {
            long rows = hasTable(connection) ? count(connection) : 0;
            if (rows > 0) {
                log.error(
                        "reliable_outbox holds {} unsent messages, and this application will not send them. Set"
                                + " reliable-amqp.outbox.enabled to true until the table is empty.",
                        rows);
            }
        } catch (SQLException | RuntimeException e) {
            log.debug("Could not look for rows left in reliable_outbox", e);
        }
    }

    private static boolean hasTable(Connection connection) throws SQLException {
        DatabaseMetaData catalog = connection.getMetaData();
        String name = catalog.storesUpperCaseIdentifiers() ? "RELIABLE_OUTBOX" : "reliable_outbox";
        try (ResultSet tables = catalog.getTables(connection.getCatalog(), null, name, null)) {
            return tables.next();
        }
    }

    private static long count(Connection connection) throws SQLException {
        try (Statement query = connection.createStatement();
                ResultSet count = query.executeQuery("select count(*) from reliable_outbox")) {
            return count.next() ? count.getLong(1) : 0;
        }
    }
}
