package io.reliableamqp.autoconfigure;

import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The {@code reliable-amqp.outbox.*} settings.
 *
 * @param enabled Whether a send in a database transaction becomes a row of that transaction.
 */
record OutboxProperties(@DefaultValue("false") boolean enabled) {}
