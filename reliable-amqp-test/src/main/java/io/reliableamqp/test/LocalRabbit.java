package io.reliableamqp.test;

import io.reliableamqp.autoconfigure.TestKitAccess;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.context.event.ApplicationReadyEvent;
import org.springframework.boot.context.properties.bind.Bindable;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationListener;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.context.annotation.ImportSelector;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.Environment;
import org.springframework.core.env.MapPropertySource;
import org.springframework.core.type.AnnotationMetadata;
import org.springframework.util.StringUtils;

/**
 * Runs an application on a private RabbitMQ node, whatever its own settings say, and prints the address of its page. The
 * node and its messages go when the JVM ends.
 *
 * <pre>{@code SpringApplication.from(Shop::main).with(LocalRabbit.class).run(args);}</pre>
 *
 * <p>The page may change things and show payloads, so the web server listens on loopback unless the application sets an
 * address. If the run brings a service connection, such as a Testcontainers one, that broker is used instead.
 */
@Configuration(proxyBeanMethods = false)
@Import(LocalRabbit.Settings.class)
public final class LocalRabbit implements ApplicationListener<ApplicationReadyEvent> {

    private static final String ENDPOINT = "reliableamqp";
    private static final String EXPOSED = "management.endpoints.web.exposure.include";

    LocalRabbit() {}

    /** A selector only to be early: the auto-configurations' conditions must see these settings. */
    static final class Settings implements ImportSelector {
        private final ConfigurableEnvironment environment;
        private final ConfigurableListableBeanFactory beans;

        Settings(Environment environment, BeanFactory beans) {
            this.environment = (ConfigurableEnvironment) environment;
            this.beans = (ConfigurableListableBeanFactory) beans;
        }

        @Override
        public String[] selectImports(AnnotationMetadata importing) {
            if (!beans.containsSingleton(TestKitAccess.BEAN_NAME)) {
                // As in a test, other services' queues are absent, and the database's old outbox rows are not ours.
                beans.registerSingleton(
                        TestKitAccess.BEAN_NAME,
                        new TestKitAccess(beans, false, (listener, message) -> {}, (message, outcome) -> {}));
                environment.getPropertySources().addFirst(PrivateBroker.forLocalRun(environment, beans));
            }
            Set<String> exposed = new LinkedHashSet<>(Binder.get(environment)
                    .bind(EXPOSED, Bindable.setOf(String.class))
                    .orElse(Set.of("health")));
            exposed.add(ENDPOINT);
            environment
                    .getPropertySources()
                    .addFirst(new MapPropertySource("reliable-amqp page", Map.of(EXPOSED, String.join(",", exposed))));
            environment.getPropertySources().addLast(new MapPropertySource("reliable-amqp local defaults", defaults()));
            return new String[0];
        }

        private Map<String, Object> defaults() {
            String endpoint = "management.endpoint." + ENDPOINT + ".";
            Map<String, Object> defaults = new HashMap<>();
            defaults.put(endpoint + "access", "unrestricted");
            Stream.of("errors", "headers", "payloads").forEach(part -> defaults.put(endpoint + "show-" + part, true));
            defaults.put("server.address", Support.LOOPBACK);
            // Boot refuses this address unless the actuator has a port of its own.
            int port = environment.getProperty("management.server.port", Integer.class, -1);
            if (port == 0 || (port > 0 && port != environment.getProperty("server.port", Integer.class, 8080))) {
                defaults.put("management.server.address", Support.LOOPBACK);
            }
            return defaults;
        }
    }

    /** Printed, because the application's log level may hide a log line. */
    @Override
    public void onApplicationEvent(ApplicationReadyEvent event) {
        ApplicationContext context = event.getApplicationContext();
        context.getBeanProvider(ConnectionFactory.class)
                .ifUnique(factory ->
                        System.out.println("RabbitMQ is at amqp://" + factory.getHost() + ":" + factory.getPort()));
        System.out.println(describePage(context));
    }

    private static String describePage(ApplicationContext context) {
        Environment settings = context.getEnvironment();
        String port = settings.getProperty("local.management.port");
        if (!settings.containsProperty("local.server.port")) {
            return "There is no page, because this is no web application. Add a web starter with scope test.";
        }
        if (port == null || !context.containsBean("reliableAmqpEndpoint")) {
            return "There is no page, because the actuator is absent, or management.* switches off its port or the"
                    + " endpoint '" + ENDPOINT + "'.";
        }
        boolean ownPort = !port.equals(settings.getProperty("local.server.port"));
        String server = ownPort ? "management.server." : "server.";
        Stream<String> root = ownPort
                ? Stream.of("management.server.base-path")
                : Stream.of("server.servlet.context-path", "spring.mvc.servlet.path", "spring.webflux.base-path");
        Stream<String> endpoint = Stream.of(
                settings.getProperty("management.endpoints.web.base-path", "actuator"),
                settings.getProperty("management.endpoints.web.path-mapping." + ENDPOINT, ENDPOINT),
                "page");
        String path = Stream.concat(root.map(key -> settings.getProperty(key, "")), endpoint)
                .reduce("", (left, right) -> left + "/" + right)
                .replaceAll("/+", "/");
        String host = settings.getProperty(server + "address", Support.LOOPBACK);
        return "The page is at %s://%s:%s%s"
                .formatted(
                        hasTls(settings, server) ? "https" : "http",
                        host.contains(":") ? "[" + host + "]" : host,
                        port,
                        path);
    }

    /** The actuator's own port has the server's TLS unless it has settings of its own. */
    private static boolean hasTls(Environment settings, String server) {
        Boolean enabled = settings.getProperty(server + "ssl.enabled", Boolean.class);
        if (enabled != null) {
            return enabled;
        }
        return Stream.of("bundle", "key-store", "certificate")
                        .anyMatch(key -> StringUtils.hasText(settings.getProperty(server + "ssl." + key)))
                || (!server.equals("server.") && hasTls(settings, "server."));
    }
}
