package io.reliableamqp.test;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.EnumerablePropertySource;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/** Settings that lead to the shared node. They are worked out when read, once the test's own connection is known. */
final class PrivateBroker extends EnumerablePropertySource<ConfigurableApplicationContext> {

    private static final String PREFIX = "spring.rabbitmq.";
    private static final List<String> KEYS =
            List.of("addresses", "username", "password", "virtual-host", "ssl.enabled", "ssl.bundle");
    private static final AtomicInteger contexts = new AtomicInteger();

    /** One for each context, because a cached context of another test would take this one's messages. */
    private final String host = "test" + contexts.incrementAndGet();

    private final Supplier<String> virtualHost = SingletonSupplier.of(() -> {
        RabbitNode.shared().ctl("add_vhost", host);
        RabbitNode.shared().ctl("set_permissions", "-p", host, "guest", ".*", ".*", ".*");
        return host;
    });

    PrivateBroker(ConfigurableApplicationContext context) {
        super("reliable-amqp private broker", context);
    }

    @Override
    public String[] getPropertyNames() {
        return KEYS.stream().map(key -> PREFIX + key).toArray(String[]::new);
    }

    @Override
    public @Nullable Object getProperty(String name) {
        if (!containsProperty(name) || hasTestProperties() || hasConnectionDetails()) {
            return null;
        }
        return switch (name.substring(PREFIX.length())) {
            case "addresses" -> Support.LOOPBACK + ":" + RabbitNode.shared().port();
            case "virtual-host" -> virtualHost.get();
            case "ssl.enabled" -> "false";
            case "ssl.bundle" -> "";
            default -> "guest";
        };
    }

    /** False if the test brings a connection, or a factory ignores Boot's settings. */
    boolean servesEveryConnectionFactory() {
        return !hasTestProperties()
                && !hasConnectionDetails()
                && source.getBeansOfType(ConnectionFactory.class).values().stream()
                        .allMatch(factory -> factory instanceof AbstractConnectionFactory
                                && host.equals(factory.getVirtualHost())
                                && factory.getPort() == RabbitNode.shared().port());
    }

    /** The application's own files and the environment do not count: they may name a broker that matters. */
    private boolean hasTestProperties() {
        return source.getEnvironment().getPropertySources().stream()
                .filter(each -> each.getName().matches("(Inlined|Dynamic) Test Properties|class path resource .*"))
                .anyMatch(each ->
                        Stream.of("addresses", "host", "port").anyMatch(key -> each.containsProperty(PREFIX + key)));
    }

    /** By name, since Boot moved the type in 4.0 and 4.2. Boot's own details only repeat the properties. */
    private boolean hasConnectionDetails() {
        ConfigurableListableBeanFactory beans = source.getBeanFactory();
        return Stream.of("autoconfigure.amqp", "amqp.autoconfigure", "rabbitmq.autoconfigure")
                .map(module -> "org.springframework.boot." + module + ".RabbitConnectionDetails")
                .filter(type -> ClassUtils.isPresent(type, source.getClassLoader()))
                .flatMap(type -> Stream.of(beans.getBeanNamesForType(
                        ClassUtils.resolveClassName(type, source.getClassLoader()), false, false)))
                .anyMatch(bean -> !beans.containsBeanDefinition(bean)
                        || !String.valueOf(beans.getBeanDefinition(bean).getFactoryBeanName())
                                .contains(".RabbitAutoConfiguration"));
    }
}
