package io.reliableamqp.benchmarks.faults;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.benchmarks.faults.app.Tether;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** An application in a process of its own, which can be started again. All its lives write to one log. */
final class Jvm implements AutoCloseable {

    private final ProcessBuilder builder;
    private final Path log;
    private Process process;

    /** @param settings each as {@code key=value} */
    Jvm(Class<?> main, List<String> settings, Path log) throws IOException {
        List<String> command = new ArrayList<>(List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-Xms128m",
                "-Xmx512m",
                "-cp",
                System.getProperty("java.class.path"),
                Tether.class.getName(),
                main.getName(),
                "--spring.main.banner-mode=off",
                "--spring.main.web-application-type=none"));
        settings.forEach(setting -> command.add("--" + setting));
        this.log = log;
        this.builder =
                new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(Redirect.appendTo(log.toFile()));
        this.process = builder.start();
    }

    void startAgain() throws IOException {
        kill();
        process = builder.start();
    }

    int pid() {
        return (int) process.pid();
    }

    boolean isAlive() {
        return process.isAlive();
    }

    void kill() {
        process.destroyForcibly().onExit().join();
    }

    /** SIGTERM. Returns whether that ended it within Spring's 30 s for a shutdown; otherwise it is killed. */
    boolean stop() throws InterruptedException {
        // Process.destroy() would also close its input, which ends it at once.
        process.toHandle().destroy();
        boolean ended = process.waitFor(30, SECONDS);
        kill();
        return ended;
    }

    String log() throws IOException {
        return Files.readString(log);
    }

    @Override
    public void close() {
        kill();
    }
}
