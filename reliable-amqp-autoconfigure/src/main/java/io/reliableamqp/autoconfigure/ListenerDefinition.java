package io.reliableamqp.autoconfigure;

import io.reliableamqp.broker.Queues;
import io.reliableamqp.handler.ListenerSettings;
import java.util.Collections;
import java.util.List;
import org.jspecify.annotations.Nullable;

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
        String converter) {

    /** Null unless instances share out its queue and others. The name does not depend on the order of the list. */
    @Nullable
    String instancesQueue() {
        return settings.ordered() && source.queues().size() > 1
                ? new Queues(Collections.min(source.queues())).instances()
                : null;
    }
}
