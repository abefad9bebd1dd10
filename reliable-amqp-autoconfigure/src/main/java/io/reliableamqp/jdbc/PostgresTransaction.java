package io.reliableamqp.jdbc;

import java.sql.Connection;
import org.postgresql.core.BaseConnection;
import org.postgresql.core.TransactionState;
import org.springframework.jdbc.core.JdbcTemplate;

/** Asks the driver, which costs no round trip. It is a separate class because the driver is optional. */
final class PostgresTransaction {

    private PostgresTransaction() {}

    static boolean hasFailed(JdbcTemplate sql) {
        return Boolean.TRUE.equals(sql.execute((Connection connection) -> connection.isWrapperFor(BaseConnection.class)
                && connection.unwrap(BaseConnection.class).getTransactionState() == TransactionState.FAILED));
    }
}
