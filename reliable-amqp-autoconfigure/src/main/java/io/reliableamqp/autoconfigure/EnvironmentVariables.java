package io.reliableamqp.autoconfigure;

import static io.reliableamqp.autoconfigure.Spelling.uniform;

import java.util.HashMap;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.MapPropertySource;
import org.springframework.core.env.SystemEnvironmentPropertySource;

/**
 * Lets an underscore stand for a dash anywhere in our variables. Boot allows that for plain settings, but would silently
 * drop {@code RELIABLE_AMQP_LISTENERS_ORDERS_PREFETCH} and misread {@code ..._ARGUMENTS_X_MAX_LENGTH}.
 */
final class EnvironmentVariables {

    private static final Pattern OURS = Pattern.compile("(?i)RELIABLE[_-]?AMQP[_.](([^_.]+).*)");

    private EnvironmentVariables() {}

    /** Adds each variable's proper key, with the variables' own precedence. */
    static void respell(ConfigurableEnvironment environment) {
        for (var source : environment.getPropertySources().stream().toList()) {
            if (source instanceof SystemEnvironmentPropertySource variables) {
                Map<String, Object> respelled = respelled(variables.getSource());
                if (!respelled.isEmpty()) {
                    environment
                            .getPropertySources()
                            .addBefore(
                                    source.getName(),
                                    new MapPropertySource("reliable-amqp in " + source.getName(), respelled));
                }
            }
        }
    }

    private static Map<String, Object> respelled(Map<String, Object> variables) {
        Map<String, Object> respelled = new HashMap<>();
        variables.forEach((name, value) -> {
            Matcher ours = OURS.matcher(name);
            if (!ours.matches()) {
                return;
            }
            String key = SettingNames.nearest(ours.group(1));
            if (uniform(key).equals(uniform(name))) {
                respelled.put(key, value);
            } else if (Spelling.resembled(
                            ours.group(2),
                            SettingNames.inside(SettingNames.ROOT).keySet())
                    .isPresent()) {
                // Others are not ours: Kubernetes sets such as RELIABLE_AMQP_DEMO_PORT for a service of that name.
                throw UnknownKeys.unknown(name, key);
            }
        });
        return respelled;
    }
}
