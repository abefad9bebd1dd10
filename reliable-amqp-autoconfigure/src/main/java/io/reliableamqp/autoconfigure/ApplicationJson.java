package io.reliableamqp.autoconfigure;

import io.reliableamqp.convert.JsonConverter;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.core.env.Environment;

/** Internal. JSON by the application's own mapper, for the library and the test kit. */
public final class ApplicationJson {

    private ApplicationJson() {}

    public static JsonConverter of(ConfigurableListableBeanFactory beans, Environment environment) {
        return new JsonConverter(
                type -> DefaultBeans.unique(beans, type),
                key -> Boolean.FALSE.equals(
                        Binder.get(environment).bind(key, Boolean.class).orElse(true)));
    }
}
