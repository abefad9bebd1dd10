package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.support.SetupException;
import java.lang.reflect.RecordComponent;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.IntStream;
import org.springframework.boot.context.properties.bind.DataObjectPropertyName;
import org.springframework.boot.context.properties.source.ConfigurationPropertyName;
import org.springframework.boot.context.properties.source.ConfigurationPropertySource;
import org.springframework.boot.context.properties.source.ConfigurationPropertySources;
import org.springframework.boot.context.properties.source.IterableConfigurationPropertySource;
import org.springframework.core.ResolvableType;
import org.springframework.core.env.Environment;

/** Stops start-up at a {@code reliable-amqp.*} key that would be ignored, and names the nearest right one. */
final class UnknownKeys {

    private static final ConfigurationPropertyName PREFIX = ConfigurationPropertyName.of(ReliableAmqpProperties.PREFIX);

    private UnknownKeys() {}

    static void refuse(Environment environment) {
        for (ConfigurationPropertySource source : ConfigurationPropertySources.get(environment)) {
            if (source instanceof IterableConfigurationPropertySource keys) {
                keys.stream()
                        .filter(PREFIX::isAncestorOf)
                        .forEach(key -> check(key, 1, ResolvableType.forClass(ReliableAmqpProperties.class)));
            }
        }
    }

    private static void check(ConfigurationPropertyName key, int index, ResolvableType type) {
        Class<?> raw = type.toClass();
        if (index == key.getNumberOfElements() || raw == Object.class) {
            return;
        }
        if (raw == Map.class || (raw == List.class && key.isNumericIndex(index))) {
            check(key, index + 1, raw == Map.class ? type.getGeneric(1) : type.getGeneric());
            return;
        }
        Map<String, ResolvableType> known = new HashMap<>();
        for (RecordComponent component : raw.isRecord() ? raw.getRecordComponents() : new RecordComponent[0]) {
            known.put(
                    DataObjectPropertyName.toDashedForm(component.getName()),
                    ResolvableType.forType(component.getGenericType()));
        }
        String element = key.getElement(index, ConfigurationPropertyName.Form.DASHED);
        String match = known.keySet().stream()
                .filter(name -> uniform(name).equals(uniform(element)))
                .findFirst()
                .orElse(null);
        if (match == null) {
            String nearest = key.chop(index) + (known.isEmpty() ? "" : "." + nearest(element, known.keySet()));
            throw new SetupException("Unknown setting '" + key + "'.", "Did you mean '" + nearest + "'?");
        }
        check(key, index + 1, requireNonNull(known.get(match)));
    }

    /** The form in which Boot's relaxed spellings of one name are equal. */
    static String uniform(String name) {
        return name.toLowerCase(Locale.ROOT).replaceAll("[^\\p{L}\\p{N}]", "");
    }

    static String nearest(String given, Collection<String> known) {
        return known.stream()
                .sorted()
                .min(Comparator.comparingInt(name -> distance(uniform(given), uniform(name))))
                .orElseThrow();
    }

    /** Levenshtein's. */
    private static int distance(String from, String to) {
        int[] row = IntStream.rangeClosed(0, to.length()).toArray();
        for (int i = 0; i < from.length(); i++) {
            int diagonal = row[0]++;
            for (int j = 0; j < to.length(); j++) {
                int replaced = diagonal + (from.charAt(i) == to.charAt(j) ? 0 : 1);
                diagonal = row[j + 1];
                row[j + 1] = Math.min(replaced, Math.min(row[j], diagonal) + 1);
            }
        }
        return row[to.length()];
    }
}
