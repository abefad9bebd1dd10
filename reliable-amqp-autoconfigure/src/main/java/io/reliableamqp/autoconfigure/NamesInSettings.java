package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfigurationPackages;
import org.springframework.core.io.Resource;
import org.springframework.core.io.support.PathMatchingResourcePatternResolver;
import org.springframework.core.type.AnnotatedTypeMetadata;
import org.springframework.core.type.AnnotationMetadata;
import org.springframework.core.type.classreading.SimpleMetadataReaderFactory;

/**
 * Checks the listener ids and template names that the settings mention. Roles and partial test contexts share one file
 * of settings, so a name may belong to a bean that this context lacks. That must start, and a misspelt name must not.
 */
final class NamesInSettings {
    private static final Logger log = LoggerFactory.getLogger(NamesInSettings.class);
    private static final String LISTENERS = "reliable-amqp.listeners";
    private static final String TEMPLATES = "reliable-amqp.publisher.exclude-templates";

    private NamesInSettings() {}

    /** @param listenerIds of the listeners that this context has */
    static void check(
            ReliableAmqpProperties properties, ConfigurableListableBeanFactory beans, List<String> listenerIds) {
        List<String> absent = without(properties.listeners().keySet(), listenerIds);
        if (!absent.isEmpty()) {
            List<String> compiled = compiledListenerIds(beans);
            // An id whose placeholder only another role defines could be any.
            boolean complete = !compiled.isEmpty() && compiled.stream().allMatch(NamesInSettings::isResolved);
            List<String> known = Stream.concat(listenerIds.stream(), compiled.stream())
                    .filter(NamesInSettings::isResolved)
                    .toList();
            // Nor can it be known what a bean that has ReliableListeners will register.
            boolean registers = beans.getDependentBeans(ListenersFromCode.BEAN_NAME).length > 0;
            without(absent, known)
                    .forEach(id ->
                            unknown(LISTENERS, "listener", id, registers ? List.of() : known, complete && !registers));
        }
        List<String> templates = List.of(beans.getBeanNamesForType(RabbitTemplate.class));
        properties.publisher().excludeTemplates().stream()
                .filter(name -> !templates.contains(name))
                .forEach(name -> unknown(TEMPLATES, "RabbitTemplate bean", name, templates, false));
    }

    private static List<String> without(Collection<String> keys, List<String> ids) {
        return keys.stream()
                .filter(key ->
                        ids.stream().noneMatch(id -> Spelling.uniform(key).equals(Spelling.uniform(id))))
                .toList();
    }

    private static boolean isResolved(String id) {
        return !id.contains("${") && !id.contains("#{");
    }

    /** @param complete whether the known names are all that any role of the application has */
    private static void unknown(String key, String kind, String name, List<String> known, boolean complete) {
        if (complete || (!known.isEmpty() && Spelling.resembled(name, known).isPresent())) {
            throw new SetupException(
                    key + " names '" + name + "', and there is no such " + kind + ".",
                    "Did you mean '" + Spelling.nearest(name, known) + "'? If it belongs to another role, set it only"
                            + " under that role's profile.");
        }
        log.warn("{} names '{}', and this application context has no such {}", key, Text.oneLine(name), kind);
    }

    /** The ids in the application's class files, whether or not their classes are beans here. No class is loaded. */
    private static List<String> compiledListenerIds(ConfigurableListableBeanFactory beans) {
        var resources = new PathMatchingResourcePatternResolver(beans.getBeanClassLoader());
        var readers = new SimpleMetadataReaderFactory(resources);
        List<String> ids = new ArrayList<>();
        try {
            for (String root : packageRoots(beans)) {
                for (Resource file : resources.getResources("classpath*:" + root + "/**/*.class")) {
                    AnnotationMetadata type = readers.getMetadataReader(file).getAnnotationMetadata();
                    Stream.concat(Stream.of(type), type.getDeclaredMethods().stream())
                            .forEach(element -> addIds(element, beans, ids));
                }
            }
        } catch (IOException e) {
            log.debug("Could not read the application's classes, so only near misses of a listener id are refused", e);
            return List.of();
        }
        return ids;
    }

    /** The first two names of each package, such as {@code com/acme}, so that the company's own libraries count. */
    private static Set<String> packageRoots(ConfigurableListableBeanFactory beans) {
        List<String> packages = AutoConfigurationPackages.has(beans) ? AutoConfigurationPackages.get(beans) : List.of();
        return packages.stream()
                .filter(name -> !name.isEmpty())
                .map(name -> Arrays.stream(name.split("\\.", -1)).limit(2).collect(Collectors.joining("/")))
                .collect(Collectors.toSet());
    }

    private static void addIds(AnnotatedTypeMetadata element, ConfigurableListableBeanFactory beans, List<String> ids) {
        for (var listener : element.getMergedRepeatableAnnotationAttributes(
                ReliableListener.class, ReliableListener.Repeated.class, true)) {
            String id = listener.getString("id");
            String queue = resolve(listener.getString("queue"), beans);
            ids.add(id.isEmpty() ? queue.replace('.', '-') : resolve(id, beans));
            if (queue.contains("#{")) {
                // It may give a list, whose ids are not known here.
                ids.add(queue);
            }
        }
    }

    private static String resolve(String text, ConfigurableListableBeanFactory beans) {
        try {
            return requireNonNullElse(beans.resolveEmbeddedValue(text), text);
        } catch (IllegalArgumentException undefinedPlaceholder) {
            return text;
        }
    }
}
