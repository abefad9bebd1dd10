package io.reliableamqp.jdbc;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.support.SetupException;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.function.Function;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.dao.DataAccessResourceFailureException;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;
import org.springframework.jdbc.datasource.TransactionAwareDataSourceProxy;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.ClassUtils;

/** The application's primary database: its transactions, which we join, and transactions of our own beside them. */
public final class Database {

    private static final boolean HAS_POSTGRES_DRIVER =
            ClassUtils.isPresent("org.postgresql.Driver", Database.class.getClassLoader());

    final PlatformTransactionManager transactions;
    final Dialect dialect;
    final boolean createsTables;

    /** Runs in the application's current transaction. */
    final JdbcTemplate joined;

    private final DataSource source;

    public Database(DataSource source, PlatformTransactionManager transactions, InitializeSchema initializeSchema) {
        this.source = source instanceof TransactionAwareDataSourceProxy proxy
                ? requireNonNull(proxy.getTargetDataSource())
                : source;
        this.transactions = transactions;
        this.joined = new JdbcTemplate(this.source);
        this.dialect = requireNonNull(probe().execute(status -> {
            if (!TransactionSynchronizationManager.hasResource(this.source)) {
                throw new SetupException(
                        "The primary transaction manager, a "
                                + transactions.getClass().getSimpleName()
                                + ", does not manage the primary DataSource, so the outbox and the inbox would not"
                                + " commit with your data.",
                        "Mark a DataSource and its JDBC or JPA transaction manager @Primary.");
            }
            return joined.execute((Connection connection) ->
                    Dialect.of(connection.getMetaData().getDatabaseProductName()));
        }));
        this.createsTables = initializeSchema.appliesTo(dialect);
    }

    /** For asking at start-up how the application's transactions behave. */
    TransactionTemplate probe() {
        TransactionTemplate probe = new TransactionTemplate(transactions);
        probe.setPropagationBehavior(TransactionDefinition.PROPAGATION_REQUIRES_NEW);
        return probe;
    }

    boolean isManagedBy(@Nullable Object manager) {
        return requireNonNullElse(AopProxyUtils.getSingletonTarget(transactions), transactions)
                .equals(manager);
    }

    /** Whether a failed statement has doomed the application's transaction. PostgreSQL's commit would not say so. */
    boolean hasAborted() {
        return dialect == Dialect.POSTGRESQL && HAS_POSTGRES_DRIVER && PostgresTransaction.hasFailed(joined);
    }

    /** Runs the work in a transaction on a connection of its own, unseen by the application's transaction manager. */
    <T> T apart(Function<JdbcTemplate, T> work) {
        try (Connection connection = source.getConnection()) {
            boolean autoCommit = connection.getAutoCommit();
            connection.setAutoCommit(false);
            T result;
            try {
                JdbcTemplate sql = new JdbcTemplate(new SingleConnectionDataSource(connection, true));
                if (!dialect.preamble.isEmpty()) {
                    sql.execute(dialect.preamble);
                }
                result = work.apply(sql);
                connection.commit();
            } catch (RuntimeException | Error e) {
                undo(connection, autoCommit, e);
                throw e;
            }
            connection.setAutoCommit(autoCommit);
            return result;
        } catch (SQLException e) {
            throw new DataAccessResourceFailureException(e.getMessage(), e);
        }
    }

    private static void undo(Connection connection, boolean autoCommit, Throwable cause) {
        try {
            connection.rollback();
            connection.setAutoCommit(autoCommit);
        } catch (SQLException e) {
            cause.addSuppressed(e);
        }
    }
}
