package io.reliableamqp.autoconfigure;

import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.annotation.Condition;
import org.springframework.context.annotation.ConditionContext;
import org.springframework.core.env.Environment;
import org.springframework.core.type.AnnotatedTypeMetadata;

/** A setting that decides which beans exist. It is read as Boot binds a boolean, so "on" and "yes" count as true. */
abstract class BooleanSettingCondition implements Condition {
    private final String key;
    private final boolean unset;

    private BooleanSettingCondition(String name, boolean unset) {
        this.key = ReliableAmqpProperties.PREFIX + "." + name;
        this.unset = unset;
    }

    @Override
    public boolean matches(ConditionContext context, AnnotatedTypeMetadata metadata) {
        return isOn(context.getEnvironment());
    }

    boolean isOn(Environment environment) {
        return Binder.get(environment).bind(key, Boolean.class).orElseGet(() -> unset);
    }

    static final class Enabled extends BooleanSettingCondition {
        Enabled() {
            super("enabled", true);
        }
    }

    static final class OutboxEnabled extends BooleanSettingCondition {
        OutboxEnabled() {
            super("outbox.enabled", false);
        }
    }
}
