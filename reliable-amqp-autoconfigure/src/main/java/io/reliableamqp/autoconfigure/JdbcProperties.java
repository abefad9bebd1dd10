package io.reliableamqp.autoconfigure;

import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The {@code reliable-amqp.jdbc.*} settings.
 *
 * @param initializeSchema When to create missing outbox and inbox tables.
 */
public record JdbcProperties(@DefaultValue("embedded") InitializeSchema initializeSchema) {

    public enum InitializeSchema {
        ALWAYS,
        EMBEDDED,
        NEVER
    }
}
