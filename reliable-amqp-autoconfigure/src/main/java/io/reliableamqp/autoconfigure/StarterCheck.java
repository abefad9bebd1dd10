package io.reliableamqp.autoconfigure;

import io.reliableamqp.support.SetupException;
import org.springframework.boot.SpringBootVersion;
import org.springframework.context.ApplicationContextInitializer;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.util.ClassUtils;

/**
 * Refuses a Boot that is not supported. Boot 4.2 gave the name spring-boot-starter-amqp to AMQP 1.0, so each of our starters fits only some versions. This
 * runs before auto-configuration, which would fail with a missing bean or class and no hint of why.
 */
final class StarterCheck implements ApplicationContextInitializer<ConfigurableApplicationContext> {

    @Override
    public void initialize(ConfigurableApplicationContext context) {
        String boot = SpringBootVersion.getVersion();
        if (!boot.matches("(3\\.5|4)\\..*")) {
            throw new SetupException(
                    "reliable-amqp supports Spring Boot 3.5 and 4, and this is " + boot + ".",
                    "Change the version of Spring Boot, or remove the starter.");
        }
        boolean renamed = !boot.matches("(3\\.5|4\\.[01])\\..*");
        boolean hasNewStarter = has("rabbitmq.autoconfigure.RabbitAutoConfiguration", context);
        if (renamed && !hasNewStarter && has("amqp.autoconfigure.AmqpAutoConfiguration", context)) {
            throw wrong("reliable-amqp-starter", boot, "reliable-rabbitmq-starter");
        }
        if (!renamed && hasNewStarter) {
            throw wrong("reliable-rabbitmq-starter", boot, "reliable-amqp-starter");
        }
    }

    private static boolean has(String bootClass, ConfigurableApplicationContext context) {
        return ClassUtils.isPresent("org.springframework.boot." + bootClass, context.getClassLoader());
    }

    private static SetupException wrong(String starter, String boot, String right) {
        return new SetupException(
                starter + " does not fit Spring Boot " + boot + ".",
                "Depend on io.reliableamqp:" + right + " instead.");
    }
}
