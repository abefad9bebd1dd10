package io.reliableamqp.autoconfigure;

import io.reliableamqp.jdbc.InitializeSchema;
import java.time.Duration;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The {@code reliable-amqp.jdbc.*} settings.
 *
 * @param initializeSchema When to create missing outbox and inbox tables.
 * @param inboxRetention How long the inbox remembers a key. A duplicate that comes later is handled again.
 * @param tablePrefix What the names of the outbox and inbox tables begin with. It may name a schema.
 * @param singleTenant Whether the application's own DataSource and transaction manager classes never choose a tenant's database or schema.
 * @param tenantFromInterceptor Whether a ListenerInterceptor chooses the tenant's database or schema, so that idempotent listeners may keep their inbox there.
 */
record JdbcProperties(
        @DefaultValue("embedded") InitializeSchema initializeSchema,
        @DefaultValue("7d") Duration inboxRetention,
        @DefaultValue("reliable_") String tablePrefix,
        @DefaultValue("false") boolean singleTenant,
        @DefaultValue("false") boolean tenantFromInterceptor) {

    JdbcProperties {
        SettingValidation.require(
                inboxRetention.toSeconds() >= 60,
                "reliable-amqp.jdbc.inbox-retention",
                inboxRetention,
                "Give at least a minute, with its unit, such as 7d.");
        // It becomes part of SQL statements, and of index names that PostgreSQL cuts at 63 characters.
        SettingValidation.require(
                tablePrefix.matches("([A-Za-z_]\\w{0,62}\\.)?([A-Za-z_]\\w{0,49})?"),
                "reliable-amqp.jdbc.table-prefix",
                tablePrefix,
                "Give up to 50 letters, digits and underscores, after a schema if you like, such as billing.reliable_.");
    }
}
