package io.reliableamqp.benchmarks.speed;

import static java.util.stream.Collectors.joining;

import com.zaxxer.hikari.HikariDataSource;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.boot.Banner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.SpringBootVersion;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.context.annotation.ImportCandidates;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.support.GenericApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;

/** A Spring Boot application. All contenders share one class path, so each switches on only what it would depend on. */
final class Application {

    static final String BOOT = SpringBootVersion.getVersion();
    static final boolean BOOT_3 = BOOT.startsWith("3.");

    static final String STARTER = "io.reliableamqp.";
    static final List<String> JDBC = List.of("org.springframework.boot.jdbc.", "org.springframework.boot.transaction.");
    static final List<String> CLOUD_STREAM =
            List.of("org.springframework.cloud.", "org.springframework.boot.integration.");
    static final String MODULITH = "org.springframework.modulith.";

    /** Boot's core and RabbitMQ support. */
    private static final List<String> CORE =
            List.of("org.springframework.boot.autoconfigure.", "org.springframework.boot.amqp.");

    /** What the starter brings with it. Rivals have it too, unless it is taken away. */
    static final List<String> ACTUATOR_AND_JACKSON = List.of(
            "org.springframework.boot.actuate.",
            "org.springframework.boot.health.",
            "org.springframework.boot.micrometer.",
            "org.springframework.boot.jackson.");

    private final List<String> packages = new ArrayList<>(CORE);
    private final Map<String, String> settings = new LinkedHashMap<>();
    private final List<Class<?>> sources = new ArrayList<>(List.of(AutoConfigured.class));

    Application(Path folder, String... connection) {
        packages.addAll(ACTUATOR_AND_JACKSON);
        set(connection);
        set("logging.level.root=warn", "logging.threshold.console=off", "logging.file.name=" + folder.resolve("log"));
    }

    static Application plain(Round round) {
        Application application = new Application(
                        round.lab.options.out(), round.endpoint().properties())
                .set("spring.threads.virtual.enabled=" + round.lab.options.virtualThreads());
        return round.load.perTransaction > 0 ? application.withDatabase(round) : application;
    }

    static Application withStarter(Round round) {
        return plain(round).using(List.of(STARTER));
    }

    Application withDatabase(Round round) {
        return using(JDBC)
                .set(round.lab.database().properties())
                .set("spring.datasource.hikari.maximum-pool-size=24")
                .beans(FullPool.class);
    }

    /** Switches on the auto-configurations in these packages. */
    Application using(List<String> more) {
        packages.addAll(more);
        return this;
    }

    Application without(List<String> fewer) {
        packages.removeAll(fewer);
        return this;
    }

    /** Settings as {@code key=value}. A later one replaces an earlier one. */
    Application set(String... more) {
        for (String setting : more) {
            settings.put(setting.substring(0, setting.indexOf('=')), setting);
        }
        return this;
    }

    Application beans(Class<?>... more) {
        sources.addAll(List.of(more));
        return this;
    }

    ApplicationContext start(Round round) {
        return round.using(start(round.work));
    }

    ConfigurableApplicationContext start(Work work) {
        set("spring.autoconfigure.exclude="
                + ImportCandidates.load(AutoConfiguration.class, null).getCandidates().stream()
                        .filter(name -> packages.stream().noneMatch(inItsModule(name)::startsWith))
                        .collect(joining(",")));
        SpringApplication application = new SpringApplication(sources.toArray(Class<?>[]::new));
        application.setWebApplicationType(WebApplicationType.NONE);
        application.setBannerMode(Banner.Mode.OFF);
        application.setRegisterShutdownHook(false);
        application.addInitializers(
                (GenericApplicationContext context) -> context.registerBean(Work.class, () -> work));
        return application.run(
                settings.values().stream().map(setting -> "--" + setting).toArray(String[]::new));
    }

    /** Boot 3 keeps in its core and its actuator what Boot 4 has in modules. */
    private static String inItsModule(String autoConfiguration) {
        return autoConfiguration.replaceFirst(
                "boot\\.(actuate\\.)?autoconfigure\\.(?=(jdbc|sql|transaction|jackson|gson|tracing)\\.)", "boot.");
    }

    /** The pool takes a second to open its connections, which would hinder most whoever needs most of them. */
    record FullPool(HikariDataSource pool) implements SmartInitializingSingleton {
        @Override
        public void afterSingletonsInstantiated() {
            new JdbcTemplate(pool).execute("select 1");
            Lab.awaitAtLeast("Connections", pool.getHikariPoolMXBean()::getTotalConnections, pool.getMaximumPoolSize());
        }
    }

    @EnableAutoConfiguration
    static class AutoConfigured {}
}
