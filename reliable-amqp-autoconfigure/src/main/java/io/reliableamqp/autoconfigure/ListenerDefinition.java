package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.RetryPolicy;
import io.reliableamqp.support.SetupException;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.config.EmbeddedValueResolver;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.util.StringUtils;
import org.springframework.util.StringValueResolver;

/**
 * A listener as its annotation, its overrides and the defaults describe it.
 *
 * @param exchange empty if it binds to none
 * @param connectionFactory a bean name, or empty for the primary bean; so is the converter
 */
record ListenerDefinition(
        AnnotatedListener source,
        ListenerSettings settings,
        String exchange,
        String exchangeType,
        List<String> routingKeys,
        String connectionFactory,
        String converter) {

    static List<ListenerDefinition> findAll(ConfigurableListableBeanFactory beans, ReliableAmqpProperties properties) {
        return AnnotatedListener.findAll(beans).stream()
                .map(source -> new Reader(source, beans, properties).read())
                .toList();
    }

    /** Whether a key under {@code reliable-amqp.listeners} means this id. */
    static boolean names(String key, String id) {
        return Spelling.uniform(key).equals(Spelling.uniform(id));
    }

    private static final class Reader {

        private final AnnotatedListener source;
        private final ReliableListener annotation;
        private final StringValueResolver placeholders;
        private final ReliableAmqpProperties.ListenerDefaults defaults;
        private final ReliableAmqpProperties.ListenerOverrides own;
        private final String id;

        Reader(AnnotatedListener source, ConfigurableListableBeanFactory beans, ReliableAmqpProperties properties) {
            this.source = source;
            this.annotation = source.annotation();
            this.placeholders = new EmbeddedValueResolver(beans);
            this.defaults = properties.listener();
            this.id = annotation.id().isEmpty()
                    ? resolve(annotation.queue()).replace('.', '-')
                    : resolve(annotation.id());
            this.own = properties.listeners().entrySet().stream()
                    .filter(entry -> names(entry.getKey(), id))
                    .map(Map.Entry::getValue)
                    .findFirst()
                    .orElse(ReliableAmqpProperties.ListenerOverrides.NONE);
        }

        ListenerDefinition read() {
            Queues queues = new Queues(text(own.queue(), annotation.queue()));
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
                    ackTimeout,
                    requireNonNullElse(own.transactional(), annotation.transactional()),
                    requireNonNullElse(own.orderBy(), annotation.orderBy()),
                    number("batch-size", own.batchSize(), annotation.batchSize(), 0),
                    requireNonNullElse(own.idempotent(), annotation.idempotent() || !idempotentBy.isEmpty()),
                    idempotentBy,
                    requireNonNullElse(own.autoStartup(), defaults.autoStartup()));
            String exchange = text(own.exchange(), annotation.exchange());
            String type = text(own.exchangeType(), annotation.exchangeType());
            List<String> keys = requireNonNullElse(
                    own.routingKeys(),
                    Arrays.stream(annotation.routingKeys()).map(this::resolve).toList());
            SettingValidation.require(
                    !exchange.isEmpty() || keys.isEmpty(),
                    where("routing-keys"),
                    keys,
                    "Name the exchange to bind to.");
            Stream.concat(Stream.of(exchange), keys.stream())
                    .filter(name -> !name.isEmpty())
                    .forEach(name -> SettingValidation.name(where("exchange or routing key"), name));
            return new ListenerDefinition(
                    source,
                    settings,
                    exchange,
                    type.isEmpty() ? "topic" : SettingValidation.exchangeType(where("exchange-type"), type),
                    keys,
                    text(own.connectionFactory(), annotation.connectionFactory()),
                    text(own.converter(), annotation.converter()));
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
            List<Class<? extends Throwable>> noRetryFor = requireNonNullElse(
                    own.noRetryFor(),
                    annotation.noRetryFor().length == 0 ? defaults.noRetryFor() : List.of(annotation.noRetryFor()));
            for (Class<?> type : noRetryFor) {
                SettingValidation.require(
                        Throwable.class.isAssignableFrom(type),
                        where("no-retry-for"),
                        type.getName(),
                        "Name an exception class.");
            }
            return new RetryPolicy(delays.stream().map(this::capped).toList(), attempts, noRetryFor);
        }

        private Duration capped(Duration delay) {
            Duration longest = defaults.maxRetryDelay();
            return longest != null && longest.compareTo(delay) < 0 ? longest : delay;
        }

        private List<Duration> annotatedDelays() {
            String delays = resolve(String.join(",", annotation.retryDelays()));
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

        private String text(@Nullable String override, String annotated) {
            return override != null ? override : resolve(annotated);
        }

        private String resolve(String text) {
            String resolved = requireNonNullElse(placeholders.resolveStringValue(text), "");
            SettingValidation.require(
                    !resolved.contains("${"), source.place(), text, "Define the property that the placeholder names.");
            return resolved;
        }

        private String where(String attribute) {
            return attribute + " of listener '" + id + "' (reliable-amqp.listeners." + id + ", or " + source.place()
                    + ")";
        }
    }
}
