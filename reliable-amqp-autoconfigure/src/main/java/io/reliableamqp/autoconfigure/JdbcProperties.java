package io.reliableamqp.autoconfigure;

import io.reliableamqp.jdbc.InitializeSchema;
import java.time.Duration;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The {@code reliable-amqp.jdbc.*} settings.
 *
 * @param initializeSchema When to create missing outbox and inbox tables.
 * @param inboxRetention How long the inbox remembers a key. A duplicate that comes later is handled again.
 */
record JdbcProperties(
        @DefaultValue("embedded") InitializeSchema initializeSchema,
        @DefaultValue("7d") Duration inboxRetention) {

    JdbcProperties {
        SettingValidation.require(
                inboxRetention.toSeconds() >= 60,
                "reliable-amqp.jdbc.inbox-retention",
                inboxRetention,
                "Give at least a minute, with its unit, such as 7d.");
    }
}
