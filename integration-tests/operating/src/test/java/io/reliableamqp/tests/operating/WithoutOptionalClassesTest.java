package io.reliableamqp.tests.operating;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.DeadLetters;
import io.reliableamqp.ReliableListener;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;

/** In a JVM of its own, since a filtering class loader would not hide a class from the library's code. */
@Tag("slow")
class WithoutOptionalClassesTest extends Scenario {

    private static final String ALWAYS_LEFT_OUT =
            ".*(-web|reactor|tomcat|servlet|security|jdbc|-sql|Hikari|tracing|brave|prometheus).*|h2-.*";

    @EnableAutoConfiguration
    static class Replaying {
        private static final CountDownLatch handled = new CountDownLatch(1);

        @ReliableListener(id = "work", queue = "${q}")
        void on(String body) {
            handled.countDown();
        }

        public static void main(String[] arguments) throws Exception {
            try (var context = SpringApplication.run(Replaying.class, arguments)) {
                System.out.println(
                        "replayed " + context.getBean(DeadLetters.class).replay("work"));
                handled.await();
            }
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "|.*(actuator|health|boot-micrometer|micrometer-core|micrometer-jakarta).*"})
    void deadLettersWorkWithoutWebJdbcTracingOrActuator(String alsoLeftOut, @TempDir Path folder) throws Exception {
        wire.sendAll(wire.queue(dlq), List.of("m"));
        String classPath = Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
                .filter(entry -> !entry.contains("order-service"))
                .filter(entry -> !Path.of(entry).getFileName().toString().matches(ALWAYS_LEFT_OUT + alsoLeftOut))
                .collect(Collectors.joining(File.pathSeparator));
        List<String> command = new ArrayList<>(List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-cp",
                classPath,
                Replaying.class.getName(),
                "--q=" + queue));
        Stream.of(node().properties()).forEach(setting -> command.add("--" + setting));
        Path output = folder.resolve("output");

        Process process = new ProcessBuilder(command)
                .redirectErrorStream(true)
                .redirectOutput(output.toFile())
                .start();
        closing(process::destroyForcibly);

        int status = process.waitFor();
        assertThat(Files.readString(output)).contains("replayed 1");
        assertThat(status).isZero();
    }
}
