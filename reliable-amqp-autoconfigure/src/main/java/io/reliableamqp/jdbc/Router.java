package io.reliableamqp.jdbc;

import static java.util.Objects.requireNonNull;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.sql.SQLException;
import java.util.Collections;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.AopProxyUtils;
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

    /**
     * What a DataSource that does not admit to routing may choose from for writing: the maps of DataSources in its fields,
     * and in those of the DataSources that it refers to.
     */
    static Set<DataSource> targetsHiddenIn(DataSource source) {
        Set<DataSource> targets = new HashSet<>();
        search(source, targets, Collections.newSetFromMap(new IdentityHashMap<>()));
        return targets;
    }

    private static void search(@Nullable Object value, Set<DataSource> targets, Set<Object> seen) {
        if (value instanceof AbstractRoutingDataSource source) {
            Router router = new Router(source);
            Set<DataSource> candidates = router.targets();
            try {
                candidates.removeAll(router.readOnlyTargets());
            } catch (IllegalStateException noKey) {
                // Its wrapper sets the key, so each target has to be asked.
            }
            targets.addAll(candidates);
        } else if (value instanceof Map<?, ?> map) {
            Stream.of(map.values().toArray())
                    .filter(DataSource.class::isInstance)
                    .forEach(each -> targets.add((DataSource) each));
        } else if (value instanceof DataSource && seen.add(value)) {
            search(AopProxyUtils.getSingletonTarget(value), targets, seen);
            ReflectionUtils.doWithFields(
                    value.getClass(), field -> search(field.get(value), targets, seen), Field::trySetAccessible);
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
