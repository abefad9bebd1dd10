package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.handler.HandlerMethod;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.NameResolver;
import io.reliableamqp.handler.RateLimit;
import io.reliableamqp.handler.RetryPolicy;
import io.reliableamqp.support.SetupException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.util.StringUtils;

/**
 * A listener as its annotation, its overrides and the defaults describe it.
 *
 * @param handlers those of a class-level listener
 * @param exchange empty if it binds to none
 * @param connectionFactory a bean name, or empty for the primary bean; so is the converter
 */
record ListenerDefinition(
        AnnotatedListener source,
        List<HandlerMethod> handlers,
        ListenerSettings settings,
        String exchange,
        String exchangeType,
        List<String> routingKeys,
        String connectionFactory,
        String converter) {

    static List<ListenerDefinition> findAll(ConfigurableListableBeanFactory beans, ReliableAmqpProperties properties) {
        return AnnotatedListener.findAll(beans).stream()
                .flatMap(source -> of(source, new NameResolver(beans, source.place()), properties))
                .toList();
    }

    /** One for each queue that the annotation names. */
    private static Stream<ListenerDefinition> of(
            AnnotatedListener source, NameResolver names, ReliableAmqpProperties properties) {
        ReliableListener annotation = source.annotation();
        String id = names.one("id", annotation.id());
        String overridden = id.isEmpty() ? null : overridesOf(id, properties).queue();
        NameResolver.Names queues = overridden != null
                ? new NameResolver.Names(List.of(overridden), false)
                : names.some("queue", annotation.queue());
        return queues.all().stream().distinct().map(queue -> {
            // The inbox's records belong to an id, so it must not depend on the length or the order of the list.
            String ofQueue = queue.replace('.', '-');
            String own = id.isEmpty() ? ofQueue : queues.isList() ? id + "-" + ofQueue : id;
            return new Reader(source, own, names, properties).read(queue);
        });
    }

    private static ReliableAmqpProperties.ListenerOverrides overridesOf(String id, ReliableAmqpProperties properties) {
        return properties.listeners().entrySet().stream()
                .filter(entry -> names(entry.getKey(), id))
                .map(Map.Entry::getValue)
                .findFirst()
                .orElse(ReliableAmqpProperties.ListenerOverrides.NONE);
    }

    /** Whether a key under {@code reliable-amqp.listeners} means this id. */
    static boolean names(String key, String id) {
        return Spelling.uniform(key).equals(Spelling.uniform(id));
    }

    private static final class Reader {

        private final AnnotatedListener source;
        private final ReliableListener annotation;
        private final NameResolver names;
        private final ReliableAmqpProperties.ListenerDefaults defaults;
        private final ReliableAmqpProperties.ListenerOverrides own;
        private final String id;

        Reader(AnnotatedListener source, String id, NameResolver names, ReliableAmqpProperties properties) {
            this.source = source;
            this.annotation = source.annotation();
            this.names = names;
            this.defaults = properties.listener();
            this.id = id;
            this.own = overridesOf(id, properties);
        }

        ListenerDefinition read(String annotatedQueue) {
            Queues queues = new Queues(requireNonNullElse(own.queue(), annotatedQueue));
            SettingValidation.name(where("queue"), queues.work());
            SettingValidation.name(where("id"), id);
            RetryPolicy retries = retries();
            queues.companions(retries.delays())
                    .forEach(queue ->
                            SettingValidation.name("a queue named after the " + where("queue"), queue.getName()));
            Duration ackTimeout = requireNonNullElse(own.ackTimeout(), defaults.ackTimeout());
            SettingValidation.timeout(where("ack-timeout"), ackTimeout);
            String idempotentBy = requireNonNullElse(own.idempotentBy(), annotation.idempotentBy());
            ListenerSettings settings = new ListenerSettings(
                    id,
                    queues,
                    number("concurrency", own.concurrency(), annotation.concurrency(), defaults.concurrency()),
                    number(
                            "prefetch",
                            own.prefetch(),
                            annotation.prefetch(),
                            requireNonNullElse(defaults.prefetch(), 0)),
                    retries,
                    rateLimit(),
                    ackTimeout,
                    requireNonNullElse(own.transactional(), annotation.transactional()),
                    requireNonNullElse(own.orderBy(), annotation.orderBy()),
                    number("batch-size", own.batchSize(), annotation.batchSize(), 0),
                    requireNonNullElse(own.idempotent(), annotation.idempotent() || !idempotentBy.isEmpty()),
                    idempotentBy,
                    requireNonNullElse(own.autoStartup(), defaults.autoStartup()));
            String exchange = text("exchange", own.exchange(), annotation.exchange());
            String type = text("exchangeType", own.exchangeType(), annotation.exchangeType());
            List<String> keys = new ArrayList<>(
                    own.routingKeys() != null ? own.routingKeys() : names.all("routingKeys", annotation.routingKeys()));
            SettingValidation.require(
                    !exchange.isEmpty() || keys.isEmpty(),
                    where("routing-keys"),
                    keys,
                    "Name the exchange to bind to.");
            List<HandlerMethod> handlers = source.handlers(names);
            handlers.forEach(handler -> handler.types().forEach(name -> SettingValidation.name(where("type"), name)));
            if (!exchange.isEmpty()) {
                handlers.forEach(handler -> keys.addAll(handler.routingKeys()));
            }
            Stream.concat(Stream.of(exchange), keys.stream())
                    .filter(name -> !name.isEmpty())
                    .forEach(name -> SettingValidation.name(where("exchange or routing key"), name));
            return new ListenerDefinition(
                    source,
                    handlers,
                    settings,
                    exchange,
                    type.isEmpty() ? "topic" : SettingValidation.exchangeType(where("exchange-type"), type),
                    keys.stream().distinct().toList(),
                    text("connectionFactory", own.connectionFactory(), annotation.connectionFactory()),
                    text("converter", own.converter(), annotation.converter()));
        }

        private RetryPolicy retries() {
            List<Duration> delays = requireNonNullElse(
                    own.retryDelays(),
                    annotation.retryDelays().length == 0 ? defaults.retryDelays() : annotatedDelays());
            delays.forEach(delay -> SettingValidation.delay(where("retry-delays"), delay));
            int attempts = number(
                    "max-attempts",
                    own.maxAttempts(),
                    annotation.maxAttempts(),
                    requireNonNullElse(defaults.maxAttempts(), delays.size() + 1));
            SettingValidation.require(
                    attempts == 1 || !delays.isEmpty(),
                    where("max-attempts"),
                    attempts,
                    "Give at least one retry delay.");
            List<Class<? extends Throwable>> noRetryFor =
                    exceptions("no-retry-for", own.noRetryFor(), annotation.noRetryFor(), defaults.noRetryFor());
            List<Class<? extends Throwable>> pauseOn =
                    exceptions("pause-on", own.pauseOn(), annotation.pauseOn(), defaults.pauseOn());
            pauseOn.forEach(type -> SettingValidation.require(
                    !noRetryFor.contains(type),
                    where("pause-on"),
                    type.getName(),
                    "It is in no-retry-for too. Remove it from one of the two."));
            return new RetryPolicy(delays.stream().map(this::capped).toList(), attempts, noRetryFor, pauseOn);
        }

        private List<Class<? extends Throwable>> exceptions(
                String attribute,
                @Nullable List<Class<? extends Throwable>> override,
                Class<? extends Throwable>[] annotated,
                List<Class<? extends Throwable>> otherwise) {
            List<Class<? extends Throwable>> types =
                    requireNonNullElse(override, annotated.length == 0 ? otherwise : List.of(annotated));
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
            String text = own.rateLimit() == null && annotation.rateLimit().isEmpty()
                    ? requireNonNullElse(defaults.rateLimit(), "")
                    : text("rateLimit", own.rateLimit(), annotation.rateLimit());
            RateLimit limit = RateLimit.parse(text);
            SettingValidation.require(
                    limit != null || text.isBlank(),
                    where("rate-limit"),
                    text,
                    "Write a whole number of starts for a second, a minute or an hour: 10/s, 600/m or 50/h.");
            return limit;
        }

        private Duration capped(Duration delay) {
            Duration longest = defaults.maxRetryDelay();
            return longest != null && longest.compareTo(delay) < 0 ? longest : delay;
        }

        private List<Duration> annotatedDelays() {
            String delays = String.join(",", names.all("retryDelays", annotation.retryDelays()));
            try {
                return Arrays.stream(StringUtils.tokenizeToStringArray(delays, ","))
                        .map(DurationStyle::detectAndParse)
                        .toList();
            } catch (IllegalArgumentException e) {
                throw new SetupException(
                        "Impossible value '" + delays + "' for " + where("retry-delays") + ".",
                        "Write each like 500ms, 30s or 5m.");
            }
        }

        /** Zero in the annotation means that it was left out. */
        private int number(String attribute, @Nullable Integer override, int annotated, int otherwise) {
            Integer given = override != null ? override : annotated != 0 ? Integer.valueOf(annotated) : null;
            SettingValidation.positive(where(attribute), given);
            return requireNonNullElse(given, otherwise);
        }

        private String text(String attribute, @Nullable String override, String annotated) {
            return override != null ? override : names.one(attribute, annotated);
        }

        private String where(String attribute) {
            return attribute + " of listener '" + id + "' (reliable-amqp.listeners." + id + ", or " + source.place()
                    + ")";
        }
    }
}
