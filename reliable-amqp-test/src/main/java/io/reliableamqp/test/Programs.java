package io.reliableamqp.test;

import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Stream;

/** Finds installed programs. */
final class Programs {

    private Programs() {}

    /** Looks in the given folders, then on the PATH. */
    static Path find(String program, String remedy, String... folders) {
        String[] path = System.getenv().getOrDefault("PATH", "").split(File.pathSeparator, -1);
        return Stream.concat(Arrays.stream(folders), Arrays.stream(path))
                .map(folder -> Path.of(folder, program).toAbsolutePath())
                .filter(Files::isExecutable)
                .findFirst()
                .orElseThrow(() -> new IllegalStateException("Cannot find " + program + ". " + remedy));
    }

    /** The folder that holds rabbitmq-server and rabbitmqctl. */
    static Path rabbitScripts() {
        String chosen = System.getenv("RABBITMQ_SBIN");
        if (chosen == null || chosen.isBlank()) {
            // Debian's and Fedora's scripts on the PATH are wrappers that switch to the service's user.
            String remedy =
                    "Install RabbitMQ, or set RABBITMQ_SBIN to the folder of its scripts. With Docker, give @ReliableAmqpTest"
                            + " or LocalRabbit a RabbitMQContainer bean with @ServiceConnection instead.";
            return find("rabbitmq-server", remedy, "/usr/lib/rabbitmq/bin").resolveSibling("");
        }
        if (!Files.isExecutable(Path.of(chosen, "rabbitmq-server"))) {
            throw new IllegalStateException(
                    "RABBITMQ_SBIN is " + chosen + ", which has no rabbitmq-server. Correct it or unset it.");
        }
        return Path.of(chosen).toAbsolutePath();
    }
}
