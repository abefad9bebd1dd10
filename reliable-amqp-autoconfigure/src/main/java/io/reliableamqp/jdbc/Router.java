package io.reliableamqp.jdbc;

import static java.util.Objects.requireNonNull;

import java.lang.reflect.Method;
import java.sql.SQLException;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;
import javax.sql.DataSource;
import org.springframework.jdbc.datasource.lookup.AbstractRoutingDataSource;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ReflectionUtils;

/** Asks a routing DataSource where it leads, without connecting. */
record Router(AbstractRoutingDataSource source) {

    /** The router that this DataSource is or wraps. */
    static Optional<Router> in(DataSource source) {
        try {
            return source.isWrapperFor(AbstractRoutingDataSource.class)
                    ? Optional.of(new Router(source.unwrap(AbstractRoutingDataSource.class)))
                    : Optional.empty();
        } catch (SQLException | UnsupportedOperationException cannotUnwrap) {
            return Optional.empty();
        }
    }

    Set<DataSource> targets() {
        Set<DataSource> targets = new HashSet<>(source.getResolvedDataSources().values());
        Optional.ofNullable(source.getResolvedDefaultDataSource()).ifPresent(targets::add);
        return targets;
    }

    /** A router that overrides the look-up may have targets that it does not list. */
    boolean listsAllTargets() {
        return lookUp().getDeclaringClass() == AbstractRoutingDataSource.class;
    }

    DataSource currentTarget() {
        return (DataSource) requireNonNull(ReflectionUtils.invokeMethod(lookUp(), source));
    }

    /** Asks many times, because a router may take its replicas in turn or at random. */
    Set<DataSource> readOnlyTargets() {
        boolean before = TransactionSynchronizationManager.isCurrentTransactionReadOnly();
        TransactionSynchronizationManager.setCurrentTransactionReadOnly(true);
        try {
            Set<DataSource> chosen = new HashSet<>();
            for (int i = 30 * targets().size(); i >= 0; i--) {
                chosen.add(currentTarget());
            }
            return chosen;
        } finally {
            TransactionSynchronizationManager.setCurrentTransactionReadOnly(before);
        }
    }

    private Method lookUp() {
        Method method = requireNonNull(ReflectionUtils.findMethod(source.getClass(), "determineTargetDataSource"));
        ReflectionUtils.makeAccessible(method);
        return method;
    }
}
