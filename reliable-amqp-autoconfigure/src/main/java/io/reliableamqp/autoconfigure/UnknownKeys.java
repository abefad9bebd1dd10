package io.reliableamqp.autoconfigure;

import io.reliableamqp.support.SetupException;
import java.util.List;
import java.util.Map;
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
        String element = Spelling.uniform(key.getElement(index, ConfigurationPropertyName.Form.DASHED));
        return raw == Object.class
                || SettingNames.inside(type).entrySet().stream()
                        .anyMatch(each -> Spelling.uniform(each.getKey()).equals(element)
                                && isKnown(source, key, index + 1, each.getValue()));
    }
}
