package io.reliableamqp.autoconfigure;

import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.util.StringUtils;

/**
 * The {@code reliable-amqp.topology.*} settings.
 *
 * @param mode Whether to declare what is missing, or only to log it.
 * @param queueType The type of the work queues that are declared.
 * @param companionQueueType The type of the retry, suspect and dead-letter queues that are declared. Choose classic only for a broker without quorum queues: a classic retry queue can lose a message on its way back.
 * @param allowNonDurable Names of the application's queues and exchanges that may be non-durable. An asterisk matches any text.
 * @param exchanges Durable exchanges to declare, each with a name, a type and arguments.
 * @param queues Durable queues to declare, each with a name, arguments and bindings.
 */
record TopologyProperties(
        @DefaultValue("declare") Mode mode,
        @DefaultValue("quorum") QueueType queueType,
        @DefaultValue("quorum") QueueType companionQueueType,
        @DefaultValue List<String> allowNonDurable,
        @DefaultValue List<Exchange> exchanges,
        @DefaultValue List<Queue> queues) {

    /** The values of these arguments stay text, even if they look like a number. */
    private static final Set<String> NAMES =
            Set.of("x-dead-letter-exchange", "x-dead-letter-routing-key", "alternate-exchange");

    private static final Set<String> QUEUE_ARGUMENTS = Set.of(
            "x-consumer-timeout",
            "x-dead-letter-exchange",
            "x-dead-letter-routing-key",
            "x-dead-letter-strategy",
            "x-delivery-limit",
            "x-expires",
            "x-max-age",
            "x-max-length",
            "x-max-length-bytes",
            "x-max-priority",
            "x-message-ttl",
            "x-overflow",
            "x-queue-leader-locator",
            "x-queue-master-locator",
            "x-queue-mode",
            "x-queue-type",
            "x-queue-version",
            "x-quorum-initial-group-size",
            "x-single-active-consumer");
    private static final Set<String> EXCHANGE_ARGUMENTS = Set.of("alternate-exchange", "x-delayed-type");

    enum Mode {
        DECLARE,
        VERIFY
    }

    enum QueueType {
        QUORUM,
        CLASSIC;

        /** As the broker names it in x-queue-type. */
        String argument() {
            return name().toLowerCase(Locale.ROOT);
        }
    }

    record Exchange(
            String name,
            @DefaultValue("topic") String type,
            @DefaultValue Map<String, Object> arguments) {

        Exchange {
            SettingValidation.name("reliable-amqp.topology.exchanges[].name", name);
            type = SettingValidation.exchangeType(
                    "the type of exchange '" + name + "' in reliable-amqp.topology", type);
            arguments = typed(arguments, EXCHANGE_ARGUMENTS);
        }
    }

    record Queue(
            String name,
            @DefaultValue Map<String, Object> arguments,
            @DefaultValue List<Binding> bindings) {

        Queue {
            SettingValidation.name("reliable-amqp.topology.queues[].name", name);
            arguments = typed(arguments, QUEUE_ARGUMENTS);
        }
    }

    record Binding(
            String exchange,
            @Nullable String routingKey,
            @DefaultValue Map<String, Object> arguments) {

        Binding {
            SettingValidation.name("reliable-amqp.topology.queues[].bindings[].exchange", exchange);
            if (StringUtils.hasLength(routingKey)) {
                SettingValidation.name("reliable-amqp.topology.queues[].bindings[].routing-key", routingKey);
            }
        }
    }

    /** A properties file or an environment variable gives only text, and the broker refuses a limit that is text. */
    private static Map<String, Object> typed(Map<String, Object> arguments, Set<String> known) {
        Map<String, Object> typed = new TreeMap<>();
        arguments.forEach((given, value) -> {
            // The broker ignores an argument that it does not know.
            String name = Spelling.resembled(given, known).orElse(given);
            SettingValidation.require(
                    Spelling.uniform(name).equals(Spelling.uniform(given)),
                    "an argument's name in reliable-amqp.topology",
                    given,
                    "Did you mean '" + name + "'?");
            String text = value.toString().strip();
            if (NAMES.contains(name)) {
                typed.put(name, value.toString());
            } else if (text.matches("-?\\d{1,18}")) {
                typed.put(name, Long.valueOf(text));
            } else {
                typed.put(name, text.matches("(?i)true|false") ? Boolean.valueOf(text) : value);
            }
        });
        return typed;
    }
}
