package io.reliableamqp.jdbc;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.support.SetupException;
import java.lang.reflect.Method;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Collections;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.dao.DataAccessResourceFailureException;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DataSourceUtils;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;
import org.springframework.jdbc.datasource.TransactionAwareDataSourceProxy;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.ResourceTransactionManager;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/** Internal. The application's primary database: its transactions, which we join, and transactions of our own. */
public final class Database {

    private static final boolean HAS_POSTGRES_DRIVER =
            ClassUtils.isPresent("org.postgresql.Driver", Database.class.getClassLoader());

    final PlatformTransactionManager transactions;
    final Dialect dialect;
    final boolean createsTables;
    final String tablePrefix;

    /** Runs in the application's current transaction. */
    final JdbcTemplate joined;

    private final DataSource source;
    private final Duration idleLimit;
    private final @Nullable Router router;

    /** Where a read-write transaction went at start-up: the router's target, or else the DataSource itself. */
    private final DataSource home;

    private final Set<String> urlsOfHome = ConcurrentHashMap.newKeySet();

    /** Each is checked once, because asking MariaDB's driver for the URL takes longer than a whole commit. */
    private final Set<Connection> connectionsToHome =
            Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

    /** The router's targets that are known to be no tenant's database. */
    private final Set<DataSource> homeAndReplicas = ConcurrentHashMap.newKeySet();

    /** The database ends a transaction of our own that is silent for the idle limit. */
    public Database(
            DataSource source,
            PlatformTransactionManager transactions,
            InitializeSchema initializeSchema,
            String tablePrefix,
            Duration idleLimit) {
        this.source = source instanceof TransactionAwareDataSourceProxy proxy
                ? requireNonNull(proxy.getTargetDataSource())
                : source;
        this.transactions = transactions;
        this.tablePrefix = tablePrefix;
        this.idleLimit = idleLimit;
        this.joined = new JdbcTemplate(this.source);
        this.router = Router.in(this.source).orElse(null);
        this.dialect = requireNonNull(newTransaction().execute(status -> {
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
        this.home =
                router == null ? this.source : requireNonNull(newTransaction().execute(status -> askRouter()));
        this.createsTables = initializeSchema.appliesTo(dialect);
    }

    private DataSource askRouter() {
        DataSource target = requireNonNull(router).currentTarget();
        homeAndReplicas.addAll(router.readOnlyTargets());
        homeAndReplicas.add(target);
        return target;
    }

    /** For asking at start-up how the application's transactions behave. */
    TransactionTemplate newTransaction() {
        TransactionTemplate template = new TransactionTemplate(transactions);
        template.setPropagationBehavior(TransactionDefinition.PROPAGATION_REQUIRES_NEW);
        return template;
    }

    /** Runs the work in a new transaction, wherever the application's own would go on this thread. */
    void inTenantsTransaction(Function<JdbcTemplate, ?> work) {
        TransactionTemplate template = newTransaction();
        // At MySQL's default level, our gap locks would hold up the tenant's inserts.
        template.setIsolationLevel(TransactionDefinition.ISOLATION_READ_COMMITTED);
        template.executeWithoutResult(status -> {
            Object unused = work.apply(joined);
        });
    }

    boolean isManagedBy(@Nullable Object manager) {
        return requireNonNullElse(AopProxyUtils.getSingletonTarget(transactions), transactions)
                .equals(manager);
    }

    /** Whether a failed statement has aborted the application's transaction. PostgreSQL's commit would not say so. */
    boolean hasAborted() {
        return dialect == Dialect.POSTGRESQL && HAS_POSTGRES_DRIVER && PostgresTransaction.hasFailed(joined);
    }

    /** Notes that the application's current transaction is in the database of our own transactions. */
    void rememberUrl() {
        urlsOfHome.add(currentUrl());
    }

    /**
     * Whether the application's current transaction is in the database of our own transactions. The driver knows the
     * URL, so the database is asked only about a new one: a tenant's, a second pool's, or that after a failover.
     */
    boolean isTransactionInOwnDatabase() {
        Connection physical = requireNonNull(joined.execute((Connection connection) ->
                DataSourceUtils.getTargetConnection(connection).unwrap(Connection.class)));
        if (connectionsToHome.contains(physical)) {
            return true;
        }
        if (!hasUrlOfOwnDatabase()) {
            return false;
        }
        connectionsToHome.add(physical);
        return true;
    }

    private boolean hasUrlOfOwnDatabase() {
        if (urlsOfHome.contains(currentUrl())) {
            return true;
        }
        // On a thread that inherits nothing, because this thread's tenant would route the connection too.
        String own = CompletableFuture.supplyAsync(
                        () -> inOwnTransaction(this::identity),
                        task -> new Thread(null, task, "reliable-amqp-database", 0, false).start())
                .join();
        if (!own.equals(identity(joined))) {
            return false;
        }
        rememberUrl();
        return true;
    }

    private String currentUrl() {
        return String.valueOf(joined.execute(
                (Connection connection) -> connection.getMetaData().getURL()));
    }

    private String identity(JdbcTemplate sql) {
        return String.valueOf(sql.queryForObject(dialect.identity(), String.class));
    }

    /** Whether the DataSource may route to a second database that can be written. Each target is asked once. */
    boolean routesToTenants() {
        if (router == null) {
            return false;
        }
        if (Router.in(home).isPresent()) {
            return true;
        }
        for (DataSource target : router.targets()) {
            if (!homeAndReplicas.contains(target) && !isReplica(target)) {
                return true;
            }
            homeAndReplicas.add(target);
        }
        return false;
    }

    /** A class that could choose a tenant whenever a transaction begins, now or later, without our seeing it. */
    Optional<Class<?>> unknownClass() {
        Class<?> manager = transactions.getClass();
        return manager.getName().startsWith("org.springframework.") && !AopUtils.isAopProxy(transactions)
                ? Router.unknownClassIn(source)
                : Optional.of(manager);
    }

    /** Hibernate fixes the tenant when it opens the session, which is when the transaction begins. */
    boolean hasHibernateTenants() {
        Object factory =
                transactions instanceof ResourceTransactionManager manager ? manager.getResourceFactory() : source;
        return !(factory instanceof DataSource)
                && get(factory, "getProperties") instanceof Map<?, ?> all
                && (all.containsKey("hibernate.tenant_identifier_resolver")
                        || all.containsKey("hibernate.multi_tenant_connection_provider"));
    }

    /** The tenant of the current transaction's Hibernate session, if it has one. */
    @Nullable
    Object hibernateTenant() {
        Object holder = transactions instanceof ResourceTransactionManager manager
                        && !(manager.getResourceFactory() instanceof DataSource)
                ? TransactionSynchronizationManager.getResource(manager.getResourceFactory())
                : null;
        Object session = holder == null ? null : get(holder, "getEntityManager");
        return session == null ? null : get(session, "getTenantIdentifier");
    }

    /** By reflection, because JPA is optional. */
    private static @Nullable Object get(Object target, String getter) {
        Method method = ReflectionUtils.findMethod(target.getClass(), getter);
        return method == null ? null : ReflectionUtils.invokeMethod(method, target);
    }

    private boolean isReplica(DataSource target) {
        JdbcTemplate sql = new JdbcTemplate(target);
        return Objects.equals(true, sql.execute(Connection::isReadOnly))
                || Objects.equals(true, sql.queryForObject(dialect.isReadOnly(), Boolean.class))
                || identity(sql).equals(inOwnTransaction(this::identity));
    }

    /** Runs the work on a connection of its own, unseen by the application's transaction manager. */
    <T> T inOwnTransaction(Function<JdbcTemplate, T> work) {
        // The caller's thread may be bound to a tenant or a replica, so the router is not asked while it has our
        // target.
        DataSource target = router != null && router.targets().contains(home) ? home : source;
        try (Connection connection = target.getConnection()) {
            boolean autoCommit = connection.getAutoCommit();
            connection.setAutoCommit(false);
            JdbcTemplate sql = new JdbcTemplate(new SingleConnectionDataSource(connection, true));
            T result;
            try {
                dialect.afterBegin(idleLimit).forEach(sql::execute);
                result = work.apply(sql);
                connection.commit();
            } catch (RuntimeException | Error | SQLException e) {
                try {
                    connection.rollback();
                    restore(connection, sql, autoCommit);
                } catch (SQLException | RuntimeException alsoFailed) {
                    e.addSuppressed(alsoFailed);
                }
                throw e;
            }
            restore(connection, sql, autoCommit);
            return result;
        } catch (SQLException e) {
            throw new DataAccessResourceFailureException(e.getMessage(), e);
        }
    }

    private void restore(Connection connection, JdbcTemplate sql, boolean autoCommit) throws SQLException {
        dialect.afterEnd().forEach(sql::execute);
        connection.setAutoCommit(autoCommit);
    }
}
