package io.reliableamqp.autoconfigure;

import io.reliableamqp.handler.ListenerSettings;
import java.util.List;

/**
 * A listener as its spec, its overrides and the defaults describe it.
 *
 * @param exchange empty if it binds to none
 * @param connectionFactory a bean name, or empty for the primary bean; so is the converter
 */
record ListenerDefinition(
        ListenerSource source,
        ListenerSettings settings,
        String exchange,
        String exchangeType,
        List<String> routingKeys,
        String connectionFactory,
        String converter) {}
