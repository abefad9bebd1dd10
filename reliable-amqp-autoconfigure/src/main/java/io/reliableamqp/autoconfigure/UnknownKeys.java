package io.reliableamqp.autoconfigure;

import io.reliableamqp.support.SetupException;
import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.stream.IntStream;
import org.springframework.boot.context.properties.source.ConfigurationProperty;
import org.springframework.boot.context.properties.source.ConfigurationPropertyName;
import org.springframework.boot.context.properties.source.ConfigurationPropertySource;
import org.springframework.boot.context.properties.source.ConfigurationPropertySources;
import org.springframework.boot.context.properties.source.IterableConfigurationPropertySource;
import org.springframework.core.ResolvableType;
import org.springframework.core.env.Environment;
import org.springframework.core.env.SystemEnvironmentPropertySource;
import org.springframework.util.ObjectUtils;

/** Stops start-up at a {@code reliable-amqp.*} key that would be ignored, and names the nearest right one. */
final class UnknownKeys {

    private static final ConfigurationPropertyName PREFIX = ConfigurationPropertyName.of(ReliableAmqpProperties.PREFIX);
    private static final ConfigurationPropertyName DOTTED_PREFIX = ConfigurationPropertyName.of("reliable.amqp");

    private UnknownKeys() {}

    static void refuse(Environment environment) {
        for (ConfigurationPropertySource source : ConfigurationPropertySources.get(environment)) {
            // Environment variables are checked as they are respelled.
            if (source instanceof IterableConfigurationPropertySource keys
                    && !(source.getUnderlyingSource() instanceof SystemEnvironmentPropertySource)) {
                for (ConfigurationPropertyName key : keys) {
                    boolean ours = PREFIX.isAncestorOf(key);
                    if (ours ? !isKnown(keys, key, 1, SettingNames.ROOT) : DOTTED_PREFIX.isAncestorOf(key)) {
                        throw unknown(
                                key,
                                SettingNames.nearest(key.subName(ours ? 1 : 2).toString()));
                    }
                }
            }
        }
    }

    static SetupException unknown(Object key, String nearest) {
        return new SetupException("Unknown setting '" + key + "'.", "Did you mean '" + nearest + "'?");
    }

    private static boolean isKnown(
            ConfigurationPropertySource source, ConfigurationPropertyName key, int index, ResolvableType type) {
        Class<?> raw = type.toClass();
        if (index == key.getNumberOfElements()) {
            // Boot would ignore a value given to a whole group, as in "outbox: true".
            ConfigurationProperty property = source.getConfigurationProperty(key);
            return !raw.isRecord() || property == null || ObjectUtils.isEmpty(property.getValue());
        }
        if (raw == Map.class || (raw == List.class && key.isNumericIndex(index))) {
            return isKnown(source, key, index + 1, raw == Map.class ? type.getGeneric(1) : type.getGeneric());
        }
        String element = uniform(key.getElement(index, ConfigurationPropertyName.Form.DASHED));
        return raw == Object.class
                || SettingNames.inside(type).entrySet().stream()
                        .anyMatch(each -> uniform(each.getKey()).equals(element)
                                && isKnown(source, key, index + 1, each.getValue()));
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

    /** The known name that this is, give or take a slip of the keys. */
    static Optional<String> resembled(String given, Collection<String> known) {
        return Optional.of(nearest(given, known)).filter(name -> distance(uniform(given), uniform(name)) <= 2);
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
