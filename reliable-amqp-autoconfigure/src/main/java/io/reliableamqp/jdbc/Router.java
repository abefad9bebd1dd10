package io.reliableamqp.jdbc;

import static java.util.Objects.requireNonNull;

import java.lang.reflect.Method;
import java.sql.SQLException;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.jdbc.datasource.DelegatingDataSource;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.datasource.LazyConnectionDataSourceProxy;
import org.springframework.jdbc.datasource.SimpleDriverDataSource;
import org.springframework.jdbc.datasource.TransactionAwareDataSourceProxy;
import org.springframework.jdbc.datasource.lookup.AbstractRoutingDataSource;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ReflectionUtils;

/** Asks a routing DataSource where it leads, without connecting. */
record Router(AbstractRoutingDataSource source) {

    /** By the start of their class names. Each leads to one database, whichever thread asks. */
    private static final List<String> POOLS_AND_DRIVERS = List.of(
            "com.zaxxer.hikari.",
            "org.apache.tomcat.",
            "org.apache.commons.dbcp2.",
            "com.mchange.",
            "oracle.ucp.",
            "io.agroal.",
            "org.postgresql.",
            "org.mariadb.",
            "com.mysql.",
            "org.h2.",
            "org.springframework.jdbc.datasource.embedded.",
            DriverManagerDataSource.class.getName(),
            SimpleDriverDataSource.class.getName());

    private static final Set<Class<?>> PLAIN_WRAPPERS =
            Set.of(LazyConnectionDataSourceProxy.class, TransactionAwareDataSourceProxy.class);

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

    /** The first class in this DataSource that may choose a database or a schema in a way that we cannot see. */
    static Optional<Class<?>> unknownClassIn(@Nullable DataSource source) {
        if (source != null && AopUtils.isAopProxy(source)) {
            return Optional.of(source.getClass());
        }
        if (source == null
                || POOLS_AND_DRIVERS.stream().anyMatch(source.getClass().getName()::startsWith)) {
            return Optional.empty();
        }
        if (source instanceof AbstractRoutingDataSource routing && new Router(routing).listsAllTargets()) {
            return new Router(routing)
                    .targets().stream()
                            .flatMap(target -> unknownClassIn(target).stream())
                            .findFirst();
        }
        return PLAIN_WRAPPERS.contains(source.getClass())
                ? unknownClassIn(((DelegatingDataSource) source).getTargetDataSource())
                : Optional.of(source.getClass());
    }

    Set<DataSource> targets() {
        Set<DataSource> targets = new HashSet<>(source.getResolvedDataSources().values());
        Optional.ofNullable(source.getResolvedDefaultDataSource()).ifPresent(targets::add);
        return targets;
    }

    /** A router that overrides the look-up may have targets that it does not list, or switch a connection's schema. */
    private boolean listsAllTargets() {
        return Stream.of("determineTargetDataSource", "getConnection")
                .allMatch(name -> method(name).getDeclaringClass() == AbstractRoutingDataSource.class);
    }

    DataSource currentTarget() {
        return (DataSource) requireNonNull(ReflectionUtils.invokeMethod(method("determineTargetDataSource"), source));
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

    private Method method(String name) {
        Method method = requireNonNull(ReflectionUtils.findMethod(source.getClass(), name));
        ReflectionUtils.makeAccessible(method);
        return method;
    }
}
