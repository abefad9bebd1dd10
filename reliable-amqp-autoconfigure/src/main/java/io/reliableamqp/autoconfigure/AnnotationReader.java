package io.reliableamqp.autoconfigure;

import io.reliableamqp.ListenerSpec;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.ReliableAmqpProperties.ListenerOverrides;
import io.reliableamqp.handler.NameResolver;
import io.reliableamqp.support.SetupException;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.convert.DurationStyle;
import org.springframework.util.StringUtils;

/** Reads an annotation into a {@link ListenerSpec} for each queue that it names. */
final class AnnotationReader {

    private final AnnotatedListener found;
    private final ReliableListener annotation;
    private final NameResolver names;
    private final ReliableAmqpProperties properties;

    AnnotationReader(
            AnnotatedListener found, ConfigurableListableBeanFactory beans, ReliableAmqpProperties properties) {
        this.found = found;
        this.annotation = found.annotation();
        this.names = new NameResolver(beans, found.place());
        this.properties = properties;
    }

    List<ListenerDefinition> definitions(Supplier<Object> bean) {
        String id = names.one("id", annotation.id());
        String overridden = id.isEmpty() ? null : properties.overridesOf(id).queue();
        NameResolver.Names queues = overridden != null
                ? new NameResolver.Names(List.of(overridden), false)
                : names.some("queue", annotation.queue());
        ListenerSource source = new ListenerSource(
                found.place(),
                found.beanName(),
                bean,
                found.method(),
                found.method() == null ? ListenerSource.handlersOf(found.type(), names) : List.of(),
                queues.all().stream().distinct().toList(),
                queues.isList() ? id : "");
        return source.queues().stream()
                .map(queue -> {
                    // The inbox's records belong to an id, so it must not depend on the length or the order of the
                    // list.
                    String ofQueue = SpecReader.idOf(queue);
                    String own = id.isEmpty() ? ofQueue : queues.isList() ? id + "-" + ofQueue : id;
                    return new SpecReader(specOf(queue, own, source.listId()), source, properties).definition();
                })
                .toList();
    }

    /** What a setting overrides is not resolved, since its placeholder may be undefined. */
    private ListenerSpec specOf(String queue, String id, String listId) {
        ListenerOverrides own = properties.overridesOf(id, listId);
        List<String> keys = own.routingKeys() != null ? List.of() : names.all("routingKeys", annotation.routingKeys());
        return ListenerSpec.queue(queue)
                .id(id)
                .exchange(name("exchange", annotation.exchange(), own.exchange()))
                .exchangeType(name("exchangeType", annotation.exchangeType(), own.exchangeType()))
                .routingKeys(keys.toArray(String[]::new))
                .concurrency(annotation.concurrency())
                .prefetch(annotation.prefetch())
                .retryDelays(delays(id))
                .maxAttempts(annotation.maxAttempts())
                .noRetryFor(annotation.noRetryFor())
                .pauseOn(annotation.pauseOn())
                .rateLimit(name("rateLimit", annotation.rateLimit(), own.rateLimit()))
                .transactional(annotation.transactional())
                .orderBy(annotation.orderBy())
                .batchSize(annotation.batchSize())
                .idempotent(annotation.idempotent())
                .idempotentBy(annotation.idempotentBy())
                .inboxName(name("inboxName", annotation.inboxName(), own.inboxName()))
                .returnExceptions(annotation.returnExceptions())
                .connectionFactory(name("connectionFactory", annotation.connectionFactory(), own.connectionFactory()))
                .converter(name("converter", annotation.converter(), own.converter()));
    }

    private String name(String attribute, String text, @Nullable String override) {
        return override != null ? "" : names.one(attribute, text);
    }

    private Duration[] delays(String id) {
        String delays = String.join(",", names.all("retryDelays", annotation.retryDelays()));
        try {
            return Arrays.stream(StringUtils.tokenizeToStringArray(delays, ","))
                    .map(DurationStyle::detectAndParse)
                    .toArray(Duration[]::new);
        } catch (IllegalArgumentException e) {
            throw new SetupException(
                    "Impossible value '" + delays + "' for " + SpecReader.where("retry-delays", id, found.place())
                            + ".",
                    "Write each like 500ms, 30s or 5m.");
        }
    }
}
