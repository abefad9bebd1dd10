package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.ListenerSpec;
import io.reliableamqp.autoconfigure.ReliableAmqpProperties.ListenerDefaults;
import io.reliableamqp.autoconfigure.ReliableAmqpProperties.ListenerOverrides;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.handler.HandlerMethod;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.RateLimit;
import io.reliableamqp.handler.RetryPolicy;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.boot.context.properties.bind.DataObjectPropertyName;

/** Lays a listener's overrides over its spec, fills in the defaults, and refuses what is impossible. */
final class SpecReader {

    private final ListenerSpec spec;
    private final ListenerSource source;
    private final String id;
    private final ListenerOverrides own;
    private final ListenerDefaults defaults;

    SpecReader(ListenerSpec spec, ListenerSource source, ReliableAmqpProperties properties) {
        this.spec = spec;
        this.source = source;
        this.id = value("id", null, idOf(value("queue", null, "")));
        this.own = properties.overridesOf(id, source.listId());
        this.defaults = properties.listener();
    }

    static String idOf(String queue) {
        return queue.replace('.', '-');
    }

    ListenerDefinition definition() {
        ListenerSettings settings = settings();
        String exchange = value("exchange", own.exchange(), "");
        String type = value("exchangeType", own.exchangeType(), "");
        List<String> keys = new ArrayList<>(value("routingKeys", own.routingKeys(), List.of()));
        SettingValidation.require(
                !exchange.isEmpty() || keys.isEmpty(), where("routing-keys"), keys, "Name the exchange to bind to.");
        for (HandlerMethod handler : source.handlers()) {
            handler.types().forEach(name -> SettingValidation.name(where("type"), name));
            keys.addAll(exchange.isEmpty() ? List.of() : handler.routingKeys());
        }
        Stream.concat(Stream.of(exchange), keys.stream())
                .filter(name -> !name.isEmpty())
                .forEach(name -> SettingValidation.name(where("exchange or routing key"), name));
        ListenerDefinition definition = new ListenerDefinition(
                source,
                settings,
                exchange,
                type.isEmpty() ? "topic" : SettingValidation.exchangeType(where("exchange-type"), type),
                keys.stream().distinct().toList(),
                value("connectionFactory", own.connectionFactory(), ""),
                value("converter", own.converter(), ""));
        String instances = definition.instancesQueue();
        if (instances != null) {
            SettingValidation.name("a queue named after the " + where("queue"), instances);
        }
        return definition;
    }

    private ListenerSettings settings() {
        Queues queues = new Queues(value("queue", own.queue(), ""));
        SettingValidation.name(where("queue"), queues.work());
        SettingValidation.name(where("id"), id);
        RetryPolicy retries = retries();
        queues.companions(retries.delays())
                .forEach(queue -> SettingValidation.name("a queue named after the " + where("queue"), queue.getName()));
        Duration ackTimeout = requireNonNullElse(own.ackTimeout(), defaults.ackTimeout());
        SettingValidation.timeout(where("ack-timeout"), ackTimeout);
        String idempotentBy = value("idempotentBy", own.idempotentBy(), "");
        String inboxName = value("inboxName", own.inboxName(), "");
        String inbox = inboxName.isEmpty() ? id : inboxName;
        SettingValidation.name(where("inbox-name"), inbox);
        return new ListenerSettings(
                id,
                queues,
                number("concurrency", own.concurrency(), defaults.concurrency()),
                number("prefetch", own.prefetch(), requireNonNullElse(defaults.prefetch(), 0)),
                retries,
                rateLimit(),
                ackTimeout,
                value("transactional", own.transactional(), false),
                value("orderBy", own.orderBy(), ""),
                number("batchSize", own.batchSize(), 0),
                value("idempotent", own.idempotent(), !idempotentBy.isEmpty() || !inboxName.isEmpty()),
                idempotentBy,
                inbox,
                value("returnExceptions", own.returnExceptions(), false),
                requireNonNullElse(own.autoStartup(), defaults.autoStartup()));
    }

    private RetryPolicy retries() {
        List<Duration> delays = value("retryDelays", own.retryDelays(), defaults.retryDelays());
        delays.forEach(delay -> SettingValidation.delay(where("retry-delays"), delay));
        int attempts =
                number("maxAttempts", own.maxAttempts(), requireNonNullElse(defaults.maxAttempts(), delays.size() + 1));
        SettingValidation.require(
                attempts == 1 || !delays.isEmpty(), where("max-attempts"), attempts, "Give at least one retry delay.");
        List<Class<? extends Throwable>> noRetryFor = exceptions("noRetryFor", own.noRetryFor(), defaults.noRetryFor());
        List<Class<? extends Throwable>> pauseOn = exceptions("pauseOn", own.pauseOn(), defaults.pauseOn());
        pauseOn.forEach(type -> SettingValidation.require(
                !noRetryFor.contains(type),
                where("pause-on"),
                type.getName(),
                "It is in no-retry-for too. Remove it from one of the two."));
        return new RetryPolicy(delays.stream().map(this::capped).toList(), attempts, noRetryFor, pauseOn);
    }

    private Duration capped(Duration delay) {
        Duration longest = defaults.maxRetryDelay();
        return longest != null && longest.compareTo(delay) < 0 ? longest : delay;
    }

    private List<Class<? extends Throwable>> exceptions(
            String attribute,
            @Nullable List<Class<? extends Throwable>> override,
            List<Class<? extends Throwable>> otherwise) {
        List<Class<? extends Throwable>> types = value(attribute, override, otherwise);
        for (Class<?> type : types) {
            SettingValidation.require(
                    Throwable.class.isAssignableFrom(type),
                    where(attribute),
                    type.getName(),
                    "Name an exception class.");
        }
        return types;
    }

    private @Nullable RateLimit rateLimit() {
        String text = value("rateLimit", own.rateLimit(), requireNonNullElse(defaults.rateLimit(), ""));
        RateLimit limit = RateLimit.parse(text);
        SettingValidation.require(
                limit != null || text.isBlank(),
                where("rate-limit"),
                text,
                "Write a whole number of starts for a second, a minute or an hour: 10/s, 600/m or 50/h.");
        return limit;
    }

    private int number(String attribute, @Nullable Integer override, int otherwise) {
        SettingValidation.positive(where(attribute), value(attribute, override, 1));
        return value(attribute, override, otherwise);
    }

    @SuppressWarnings("unchecked") // Each attribute has the type of its setting.
    private <T> T value(String attribute, @Nullable T override, T otherwise) {
        return override != null ? override : (T) spec.attributes().getOrDefault(attribute, otherwise);
    }

    private String where(String attribute) {
        return where(attribute, id, source.place());
    }

    static String where(String attribute, String id, String place) {
        return DataObjectPropertyName.toDashedForm(attribute) + " of listener '" + id + "' (reliable-amqp.listeners."
                + id + ", or " + place + ")";
    }
}
