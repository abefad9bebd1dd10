package io.reliableamqp.test;

import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.EnumerablePropertySource;
import org.springframework.core.env.PropertySource;
import org.springframework.util.ClassUtils;
import org.springframework.util.function.SingletonSupplier;

/** Settings that lead to the shared node. They are worked out when read, once the test's own connection is known. */
final class PrivateBroker extends EnumerablePropertySource<ConfigurableListableBeanFactory> {

    private static final String PREFIX = "spring.rabbitmq.";
    private static final List<String> KEYS =
            List.of("addresses", "username", "password", "virtual-host", "ssl.enabled", "ssl.bundle");
    private static final AtomicInteger contexts = new AtomicInteger();

    private final ConfigurableEnvironment environment;
    private final String host;
    private final Supplier<String> virtualHost = SingletonSupplier.of(this::createVirtualHost);

    /** The names of the test's own property files. */
    private final List<String> testFiles;

    private PrivateBroker(
            ConfigurableEnvironment environment,
            ConfigurableListableBeanFactory beans,
            String host,
            List<String> testFiles) {
        super("reliable-amqp private broker", beans);
        this.environment = environment;
        this.host = host;
        this.testFiles = testFiles;
    }

    /**
     * Each context has a virtual host, because a cached context of another test would take this one's messages. Call it
     * before the refresh, which adds the application's {@code @PropertySource} files under names like those of the test's.
     */
    static PrivateBroker forTest(ConfigurableEnvironment environment, ConfigurableListableBeanFactory beans) {
        List<String> testFiles = environment.getPropertySources().stream()
                .map(PropertySource::getName)
                .filter(name -> name.startsWith("class path resource "))
                .toList();
        return new PrivateBroker(environment, beans, "test" + contexts.incrementAndGet(), testFiles);
    }

    static PrivateBroker forLocalRun(ConfigurableEnvironment environment, ConfigurableListableBeanFactory beans) {
        return new PrivateBroker(environment, beans, "/", List.of());
    }

    private String createVirtualHost() {
        if (!host.equals("/")) {
            RabbitNode.shared().ctl("add_vhost", host);
            RabbitNode.shared().ctl("set_permissions", "-p", host, "guest", ".*", ".*", ".*");
        }
        return host;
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
            // Without the scheme, Boot 3.5.0 takes the empty bundle for a reason to use TLS.
            case "addresses" ->
                "amqp://" + Support.LOOPBACK + ":" + RabbitNode.shared().port();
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
        return environment.getPropertySources().stream()
                .filter(each -> each.getName().matches("(Inlined|Dynamic) Test Properties")
                        || testFiles.contains(each.getName()))
                .anyMatch(each ->
                        Stream.of("addresses", "host", "port").anyMatch(key -> each.containsProperty(PREFIX + key)));
    }

    /** By name, since Boot moved the type in 4.0 and 4.2. Boot's own details only repeat the properties. */
    private boolean hasConnectionDetails() {

        return Stream.of("autoconfigure.amqp", "amqp.autoconfigure", "rabbitmq.autoconfigure")
                .map(module -> "org.springframework.boot." + module + ".RabbitConnectionDetails")
                .filter(type -> ClassUtils.isPresent(type, source.getBeanClassLoader()))
                .flatMap(type -> Stream.of(source.getBeanNamesForType(
                        ClassUtils.resolveClassName(type, source.getBeanClassLoader()), false, false)))
                .anyMatch(bean -> !source.containsBeanDefinition(bean)
                        || !String.valueOf(source.getBeanDefinition(bean).getFactoryBeanName())
                                .contains(".RabbitAutoConfiguration"));
    }
}
