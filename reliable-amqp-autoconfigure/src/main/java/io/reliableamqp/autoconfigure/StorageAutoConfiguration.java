package io.reliableamqp.autoconfigure;

import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.broker.FactoryAccess;
import io.reliableamqp.jdbc.Database;
import io.reliableamqp.jdbc.JdbcInbox;
import io.reliableamqp.jdbc.JdbcOutbox;
import io.reliableamqp.jdbc.LeftoverRows;
import io.reliableamqp.jdbc.Origin;
import io.reliableamqp.send.FactoryTargets;
import io.reliableamqp.support.SetupException;
import java.util.List;
import java.util.Objects;
import javax.sql.DataSource;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.aot.hint.MemberCategory;
import org.springframework.aot.hint.annotation.RegisterReflection;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.AutoConfigurationPackages;
import org.springframework.boot.sql.init.dependency.DependsOnDatabaseInitialization;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Lazy;
import org.springframework.core.env.Environment;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/** Wires the outbox and the inbox. Their tables are checked after Flyway, Liquibase and {@code schema.sql} have run. */
@AutoConfiguration(after = ReliableAmqpAutoConfiguration.class)
@Conditional(BooleanSettingCondition.Enabled.class)
@RegisterReflection(
        classNames = {
            "org.springframework.jdbc.datasource.lookup.AbstractRoutingDataSource",
            "org.springframework.transaction.support.AbstractPlatformTransactionManager"
        },
        memberCategories = MemberCategory.INVOKE_DECLARED_METHODS)
public final class StorageAutoConfiguration {

    /** A post-processor only to be early: a bean may commit a send while it is being created. */
    @Bean
    @Conditional(BooleanSettingCondition.OutboxEnabled.class)
    static BeanPostProcessor reliableAmqpOutboxHook(RabbitBeanPostProcessor adapter, BeanFactory beans) {
        adapter.held().keepIn(SingletonSupplier.of(() -> beans.getBean(JdbcOutbox.class)));
        return new BeanPostProcessor() {};
    }

    @Bean
    @Conditional(BooleanSettingCondition.OutboxEnabled.class)
    @DependsOnDatabaseInitialization
    JdbcOutbox reliableAmqpOutbox(
            ReliableAmqpProperties properties,
            SharedResources resources,
            RabbitBeanPostProcessor adapter,
            BeanFactory beans) {
        return JdbcOutbox.of(
                database("reliable-amqp.outbox.enabled is true", properties, beans),
                outboxOrigin(beans),
                adapter.held(),
                resources.brokers().named(""),
                properties.publisher().timeout());
    }

    @Bean
    @Lazy
    @DependsOnDatabaseInitialization
    Inboxes reliableAmqpInboxes(ReliableAmqpProperties properties, ConfigurableListableBeanFactory beans) {
        return new Inboxes(
                id -> inbox(id, properties, beans),
                listener -> origin(
                        beans,
                        listener.connectionFactory(),
                        "/" + listener.settings().queues().work()));
    }

    private static JdbcInbox inbox(
            String listenerId, ReliableAmqpProperties properties, ConfigurableListableBeanFactory beans) {
        JdbcInbox.Tenants tenants = tenants(properties.jdbc(), beans);
        if (tenants != JdbcInbox.Tenants.FROM_INTERCEPTOR && hasHibernateTenants(beans)) {
            throw JdbcInbox.tenantsRefused("Hibernate has a tenant identifier resolver");
        }
        return new JdbcInbox(
                database("Listener '" + listenerId + "' is idempotent", properties, beans),
                properties.jdbc().inboxRetention(),
                // A test must not purge records that were in its database before it.
                !isTest(beans),
                tenants);
    }

    private static JdbcInbox.Tenants tenants(JdbcProperties settings, ConfigurableListableBeanFactory beans) {
        if (!settings.tenantFromInterceptor()) {
            return settings.singleTenant() ? JdbcInbox.Tenants.NONE : JdbcInbox.Tenants.UNKNOWN;
        }
        if (beans.getBeanNamesForType(ListenerInterceptor.class).length == 0) {
            throw new SetupException(
                    "reliable-amqp.jdbc.tenant-from-interceptor is true, and there is no ListenerInterceptor.",
                    "Declare one that chooses the tenant before it calls proceed().");
        }
        return JdbcInbox.Tenants.FROM_INTERCEPTOR;
    }

    @Bean
    LeftoverRows reliableAmqpLeftoverRows(ReliableAmqpProperties properties, BeanFactory beans) {
        return new LeftoverRows(
                () -> properties.outbox().enabled()
                        ? null
                        : beans.getBeanProvider(DataSource.class).getIfUnique(),
                properties.jdbc().tablePrefix(),
                () -> JdbcOutbox.relayOnly(
                        database("The outbox has rows", properties, beans),
                        outboxOrigin(beans),
                        beans.getBean(SharedResources.class).brokers().named(""),
                        properties.publisher().timeout()));
    }

    /** A test must neither send nor discard rows that were in its database before it. */
    private static Origin outboxOrigin(BeanFactory beans) {
        return isTest(beans) ? Origin.unique() : origin(beans, "", "");
    }

    private static boolean isTest(BeanFactory beans) {
        return beans.getBeanProvider(TestKitAccess.class).getIfAvailable() != null;
    }

    private static Origin origin(BeanFactory beans, String factoryName, String addressSuffix) {
        // If there is no such factory, this throws with the remedy.
        beans.getBean(SharedResources.class).brokers().named(factoryName);
        ConnectionFactory bean = factoryName.isEmpty()
                ? beans.getBean(ConnectionFactory.class)
                : beans.getBean(factoryName, ConnectionFactory.class);
        ConnectionFactory factory = Objects.requireNonNull(new FactoryTargets().byDefault(bean));
        String mainPackage = AutoConfigurationPackages.has(beans)
                ? AutoConfigurationPackages.get(beans).stream().findFirst().orElse("")
                : "";
        String application = beans.getBean(Environment.class).getProperty("spring.application.name", mainPackage);
        // What a resolver gives may change at any time, and is taken to be the same for one application only.
        List<?> addresses = FactoryAccess.addressesOf(factory);
        Object address = addresses.isEmpty() ? "the broker of " + application : addresses.get(0);
        return Origin.of(String.valueOf(factory.getVirtualHost()), application, address + addressSuffix);
    }

    /** Hibernate finds a resolver bean by itself, so its settings need not name one. */
    private static boolean hasHibernateTenants(ConfigurableListableBeanFactory beans) {
        String resolver = "org.hibernate.context.spi.CurrentTenantIdentifierResolver";
        ClassLoader loader = beans.getBeanClassLoader();
        return ClassUtils.isPresent(resolver, loader)
                && beans.getBeanNamesForType(ClassUtils.resolveClassName(resolver, loader), true, false).length > 0;
    }

    private static Database database(String need, ReliableAmqpProperties properties, BeanFactory beans) {
        DataSource source = beans.getBeanProvider(DataSource.class).getIfUnique();
        PlatformTransactionManager transactions =
                beans.getBeanProvider(PlatformTransactionManager.class).getIfUnique();
        if (source == null
                || transactions == null
                || !ClassUtils.isPresent(
                        "org.springframework.jdbc.core.JdbcTemplate",
                        StorageAutoConfiguration.class.getClassLoader())) {
            throw new SetupException(
                    need + ", and the application has no primary database.",
                    "Add spring-boot-starter-jdbc or -data-jpa, with one primary DataSource and transaction manager.");
        }
        return new Database(
                source,
                transactions,
                properties.jdbc().initializeSchema(),
                properties.jdbc().tablePrefix(),
                // Longer than a relay can wait for the publisher while it holds row locks.
                properties.publisher().timeout().plusSeconds(10));
    }
}
