package io.reliableamqp.tests.upgrade;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MINUTES;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.reliableamqp.DeadLetters;
import io.reliableamqp.test.DatabaseServer;
import io.reliableamqp.test.MariaDbServer;
import io.reliableamqp.test.PostgresServer;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.springframework.jdbc.core.JdbcTemplate;

/** What the jar of 0.1.0 left in queues and tables opens whole. Its outbox rows wait 30 s before they are sent. */
@Tag("slow")
@Execution(ExecutionMode.CONCURRENT)
class UpgradeTest {

    @TempDir
    Path folder;

    @Test
    void onH2() throws Exception {
        upgrade("spring.datasource.url=jdbc:h2:file:" + folder.resolve("shop"));
    }

    @Test
    void onPostgreSql() throws Exception {
        try (DatabaseServer database = PostgresServer.start()) {
            upgrade(database.properties());
        }
    }

    @Test
    void onMariaDb() throws Exception {
        try (DatabaseServer database = MariaDbServer.start()) {
            upgrade(database.properties());
        }
    }

    private void upgrade(String... database) throws Exception {
        String queue = Wire.unique("orders");
        List<String> settings = new ArrayList<>(List.of(database));
        settings.addAll(List.of(RabbitNode.shared().properties()));
        settings.addAll(List.of(
                "q=" + queue,
                "spring.main.web-application-type=none",
                "reliable-amqp.outbox.enabled=true",
                "reliable-amqp.publisher.timeout=60s"));
        runOnPreviousRelease(settings);
        try (Wire wire = new Wire(RabbitNode.shared())) {
            assertThat(wire.depth(queue + ".events"))
                    .as("sent before the upgrade")
                    .isZero();
        }

        try (App app = App.on(RabbitNode.shared())
                .with(settings.toArray(String[]::new))
                .with("reliable-amqp.jdbc.initialize-schema=never")
                .start(Shop.class)) {
            Shop shop = app.bean(Shop.class);
            await().atMost(2, MINUTES).untilAsserted(() -> {
                assertThat(shop.events.stream().distinct())
                        .containsExactly("first id-first key", "zweite Größe id-zweite key", "third id-third key");
                // "done" was ahead of "waiting", and the inbox remembers it.
                assertThat(shop.orders).containsExactlyInAnyOrder("waiting", "retried again");
            });
            eventually(() -> assertThat(app.bean(JdbcTemplate.class).queryForList("select id from reliable_outbox"))
                    .isEmpty());

            DeadLetters deadLetters = app.bean(DeadLetters.class);
            assertThat(deadLetters.peek("orders", 10)).singleElement().satisfies(letter -> {
                assertThat(List.of(letter.id(), letter.reason(), letter.exception(), letter.routingKey()))
                        .containsExactly("id-parked", "not-retryable", IllegalArgumentException.class.getName(), queue);
                assertThat(letter.error()).contains("no such item");
                assertThat(letter.attempts()).isOne();
                assertThat(letter.failedAt()).isNotNull();
                assertThat(letter.message().getBody()).asString(UTF_8).isEqualTo("parked");
            });
            assertThat(deadLetters.replay("orders")).isOne();
            eventually(() -> assertThat(shop.orders).containsExactlyInAnyOrder("waiting", "retried again", "parked"));
        }
    }

    private void runOnPreviousRelease(List<String> settings) throws Exception {
        String classPath = String.join(
                File.pathSeparator,
                Files.readString(Path.of("target", "previous", "classpath")),
                locationOf(Shop.class),
                locationOf(org.mariadb.jdbc.Driver.class));
        List<String> command = new ArrayList<>(List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-cp",
                classPath,
                Shop.class.getName()));
        Stream.concat(settings.stream(), Stream.of("failing=true", "reliable-amqp.jdbc.initialize-schema=always"))
                .forEach(setting -> command.add("--" + setting));
        Path output = folder.resolve("output");
        Process process = new ProcessBuilder(command)
                .redirectErrorStream(true)
                .redirectOutput(output.toFile())
                .start();
        try {
            boolean succeeded = process.waitFor(4, MINUTES) && process.exitValue() == 0;
            assertThat(succeeded).withFailMessage(Files.readString(output)).isTrue();
            assertThat(Files.readString(output)).containsPattern("running on .*autoconfigure-0\\.1\\.0\\.jar");
        } finally {
            process.destroyForcibly();
        }
    }

    private static String locationOf(Class<?> type) throws Exception {
        return Path.of(type.getProtectionDomain().getCodeSource().getLocation().toURI())
                .toString();
    }
}
