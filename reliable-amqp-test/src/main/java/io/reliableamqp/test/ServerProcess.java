package io.reliableamqp.test;

import java.nio.file.Path;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/** A server that can be started, stopped, killed and frozen, any number of times. */
final class ServerProcess {

    private static final int LOG_LINES = 60;

    private final String name;
    private final Sandbox sandbox;
    private final Path log;
    private volatile @Nullable Process process;

    ServerProcess(String name, Sandbox sandbox) {
        this.name = name;
        this.sandbox = sandbox;
        this.log = sandbox.write("server.log", "");
    }

    void launch(List<String> command) {
        process = sandbox.spawn(command, log);
    }

    void awaitReady(BooleanSupplier ready) {
        Support.await(() -> !isRunning() || ready.getAsBoolean(), () -> failure("is not ready"));
        if (!isRunning()) {
            throw new IllegalStateException(failure("did not start"));
        }
    }

    private Process current() {
        Process current = process;
        if (current == null || !current.isAlive()) {
            throw new IllegalStateException(failure("is not running"));
        }
        return current;
    }

    boolean isRunning() {
        Process current = process;
        return current != null && current.isAlive();
    }

    void kill() {
        if (isRunning()) {
            Sandbox.kill(current());
        }
    }

    /** Sends the signal that this server takes for a clean shutdown, and waits for its end. */
    void stop(String signal) {
        if (isRunning()) {
            Process stopping = current();
            signal("CONT");
            signal(signal);
            Support.await(() -> !stopping.isAlive(), () -> failure("has not stopped"));
        }
    }

    Fault freeze() {
        signal("STOP");
        return untilExit(() -> signal("CONT"));
    }

    /** A fault that also ends with the process that is running now. */
    Fault untilExit(Runnable clear) {
        Process harmed = current();
        return Support.clearedBy(() -> {
            if (harmed.isAlive()) {
                clear.run();
            }
        });
    }

    private void signal(String signal) {
        sandbox.run(List.of("sh", "-c", "kill -" + signal + " " + current().pid()));
    }

    String log() {
        return Sandbox.read(log);
    }

    private String failure(String what) {
        List<String> lines = log().lines().toList();
        List<String> tail = lines.subList(Math.max(0, lines.size() - LOG_LINES), lines.size());
        return name + " " + what + ". Its log ends:\n" + String.join("\n", tail);
    }
}
