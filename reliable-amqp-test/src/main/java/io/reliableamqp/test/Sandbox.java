package io.reliableamqp.test;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.OutputStream;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/**
 * A temporary folder, with ports and processes, none of which outlives this JVM. A shell reads the ids
 * of the live processes from a pipe and cleans up when the pipe closes, as it does even on kill -9.
 */
final class Sandbox implements AutoCloseable {

    // Job control gives the subshell a process group of its own, which a signal to ours does not reach.
    private static final String JANITOR = """
            set -m
            (
              set +m
              trap '' INT TERM HUP
              while read -r line; do pids=$line; done
              [ -z "$pids" ] || kill -9 $pids
              cd "$1" && eval "$2"
              cd /
              for attempt in {1..50}; do rm -rf "$1" && break; sleep 0.1; done
            ) <&0 &
            trap '' INT TERM HUP
            wait
            """;

    // A program starts only once the janitor knows its id.
    private static final List<String> GATE = List.of("sh", "-c", "read -r go && exec \"$@\"", "sh");

    private final Path folder;
    private final Process janitor;
    private final Map<String, String> environment = new ConcurrentHashMap<>();
    private final List<Process> processes = new ArrayList<>();
    private final List<Port> ports = new ArrayList<>();
    private boolean closed;

    /** The shell command {@code lastStep} runs in the folder just before it is deleted. */
    Sandbox(String name, String lastStep) {
        folder = Support.call(() -> Files.createTempDirectory("reliable-amqp-" + name + "-"));
        janitor = Support.call(new ProcessBuilder("bash", "-c", JANITOR, "janitor", folder.toString(), lastStep)
                .redirectOutput(Redirect.DISCARD)
                .redirectError(Redirect.DISCARD)::start);
        environment.put("HOME", folder.toString());
        environment.put("TMPDIR", folder.toString());
    }

    Path folder() {
        return folder;
    }

    String path(String name) {
        return folder.resolve(name).toString();
    }

    Path write(String name, String content) {
        return Support.call(() -> Files.writeString(folder.resolve(name), content));
    }

    /** Sets a variable for later processes. Of ours they inherit only the PATH. */
    void set(String variable, Object value) {
        environment.put(variable, value.toString());
    }

    synchronized Port port() {
        Port port = Port.reserve();
        ports.add(port);
        return port;
    }

    synchronized Process spawn(List<String> command, Path output) {
        if (closed) {
            throw new IllegalStateException("This server has been closed");
        }
        ProcessBuilder builder = new ProcessBuilder(new ArrayList<>(GATE))
                .directory(folder.toFile())
                .redirectErrorStream(true)
                .redirectOutput(Redirect.appendTo(output.toFile()));
        builder.command().addAll(command);
        builder.environment().keySet().retainAll(List.of("PATH"));
        builder.environment().putAll(environment);
        Process process = Support.call(builder::start);
        processes.add(process);
        tellJanitor();
        // The janitor must forget an id before the system gives it to a stranger.
        var unused = process.onExit().thenRun(this::tellJanitor);
        Support.run(() -> {
            try (OutputStream gate = process.getOutputStream()) {
                gate.write('\n');
            }
        });
        return process;
    }

    /** Runs a program to its end and returns what it printed; throws if it fails. */
    String run(List<String> command) {
        return Support.call(() -> {
            Path output = Files.createTempFile(folder, "command", ".log");
            Process process = spawn(command, output);
            boolean ended = process.waitFor(Support.SERVER_TIMEOUT.toSeconds(), TimeUnit.SECONDS);
            kill(process);
            String printed = read(output);
            Files.delete(output);
            if (!ended || process.exitValue() != 0) {
                String outcome = ended ? " exited with " + process.exitValue() : " did not end";
                throw new IllegalStateException(command.get(0) + outcome + ":\n" + printed);
            }
            return printed;
        });
    }

    static String read(Path file) {
        return Support.call(() -> new String(Files.readAllBytes(file), UTF_8));
    }

    /** kill -9 for a process and its children. */
    static void kill(Process process) {
        if (process.isAlive()) {
            List<ProcessHandle> children = process.descendants().toList();
            process.destroyForcibly();
            children.forEach(ProcessHandle::destroyForcibly);
            process.onExit().join();
            Support.await(() -> children.stream().allMatch(Sandbox::hasEnded), () -> "still running: " + children);
        }
    }

    /** An orphan that nobody has reaped counts as alive, but has no command any more. */
    static boolean hasEnded(ProcessHandle process) {
        return process.info().command().isEmpty();
    }

    private synchronized void tellJanitor() {
        if (closed) {
            return;
        }
        processes.removeIf(process -> !process.isAlive());
        String ids = processes.stream().map(p -> Long.toString(p.pid())).collect(Collectors.joining(" ", "", "\n"));
        Support.run(() -> {
            janitor.getOutputStream().write(ids.getBytes(UTF_8));
            janitor.getOutputStream().flush();
        });
    }

    @Override
    public void close() {
        List<Process> running;
        synchronized (this) {
            running = List.copyOf(processes);
        }
        running.forEach(Sandbox::kill);
        synchronized (this) {
            tellJanitor();
            closed = true;
            ports.forEach(Port::close);
        }
        Support.run(janitor.getOutputStream()::close);
        janitor.onExit().join();
    }
}
