package io.reliableamqp.autoconfigure;

import io.reliableamqp.jdbc.Database;
import io.reliableamqp.jdbc.JdbcInbox;
import io.reliableamqp.jdbc.JdbcOutbox;
import io.reliableamqp.jdbc.LeftoverRows;
import io.reliableamqp.listen.Inbox;
import io.reliableamqp.support.DaemonThread;
import io.reliableamqp.support.SetupException;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.sql.init.dependency.DependsOnDatabaseInitialization;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Lazy;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/** Wires the outbox and the inbox. Their tables are checked after Flyway, Liquibase and {@code schema.sql} have run. */
@AutoConfiguration(after = ReliableAmqpAutoConfiguration.class)
@Conditional(BooleanSettingCondition.Enabled.class)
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
        return new JdbcOutbox(
                database("reliable-amqp.outbox.enabled is true", properties, beans),
                adapter.held(),
                resources.brokers().named(""),
                properties.publisher().timeout());
    }

    @Bean
    @Lazy
    @DependsOnDatabaseInitialization
    @Nullable
    Inbox reliableAmqpInbox(ReliableAmqpProperties properties, ConfigurableListableBeanFactory beans) {
        return ListenerDefinition.findAll(beans, properties).stream()
                .map(ListenerDefinition::settings)
                .filter(listener -> listener.idempotent())
                .findFirst()
                .map(listener -> new JdbcInbox(
                        database("Listener '" + listener.id() + "' is idempotent", properties, beans),
                        properties.jdbc().inboxRetention()))
                .orElse(null);
    }

    @Bean
    SmartInitializingSingleton reliableAmqpLeftoverRows(ReliableAmqpProperties properties, BeanFactory beans) {
        return () -> {
            if (!properties.outbox().enabled()) {
                // On the side, because an application that never had an outbox must not wait for its database.
                beans.getBeanProvider(DataSource.class)
                        .ifUnique(source -> DaemonThread.run("leftover-rows", () -> LeftoverRows.report(source)));
            }
        };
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
        return new Database(source, transactions, properties.jdbc().initializeSchema());
    }
}
