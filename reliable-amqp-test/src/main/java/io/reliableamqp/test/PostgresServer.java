package io.reliableamqp.test;

import java.io.File;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Objects;

/** A private PostgreSQL server. */
public final class PostgresServer extends DatabaseServer {

    // A killed server leaves a System V memory segment, whose id ends the seventh line of this file.
    private static final String FREE_MEMORY = "ipcrm -m $(awk 'NR == 7 { print $2 }' data/postmaster.pid)";

    private final Path programs;
    private final List<String> settings;

    private PostgresServer(Path programs, List<String> settings) {
        super("PostgreSQL", "INT", FREE_MEMORY);
        this.programs = programs;
        this.settings = settings;
    }

    /** Starts an empty server with these extra settings, such as {@code max_connections=200}. */
    public static PostgresServer start(String... settings) {
        Path programs = Programs.find("initdb", "Install the PostgreSQL server.", debianFolders());
        PostgresServer server = new PostgresServer(programs.resolveSibling(""), List.of(settings));
        return Support.orClose(server, () -> {
            server.initialize();
            server.restart();
        });
    }

    @Override
    public String jdbcUrl() {
        return "jdbc:postgresql://" + Support.LOOPBACK + ":" + port() + "/postgres";
    }

    private void initialize() {
        sandbox.set("LC_ALL", "C");
        sandbox.set("PGHOST", Support.LOOPBACK);
        sandbox.set("PGPORT", port());
        sandbox.set("PGUSER", user());
        sandbox.set("PGPASSWORD", password());
        sandbox.set("PGDATA", sandbox.path("data"));
        Path passwordFile = sandbox.write("password", password());
        if (ROOT) {
            sandbox.run(List.of("chown", "postgres", sandbox.folder().toString(), passwordFile.toString()));
        }
        sandbox.run(command(
                "initdb", "-U", user(), "--pwfile=" + passwordFile, "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"));
    }

    @Override
    List<String> serverCommand() {
        // With mmap, shared memory lies in the data folder and goes with it.
        List<String> command = command(
                "postgres", "-h", Support.LOOPBACK, "--unix_socket_directories=", "--dynamic_shared_memory_type=mmap");
        settings.forEach(setting -> command.add("--" + setting));
        return command;
    }

    @Override
    List<String> clientCommand(String statements) {
        return command("psql", "-XqAt", "-d", "postgres", "-c", statements);
    }

    private List<String> command(String program, String... arguments) {
        List<String> command = new ArrayList<>();
        if (ROOT) {
            // PostgreSQL refuses to run as root.
            command.addAll(List.of("setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"));
        }
        command.add(programs.resolve(program).toString());
        command.addAll(List.of(arguments));
        return command;
    }

    /** Debian keeps the server's programs off the PATH, in a folder per version. Newest first. */
    private static String[] debianFolders() {
        File[] versions = Objects.requireNonNullElse(new File("/usr/lib/postgresql").listFiles(), new File[0]);
        return Arrays.stream(versions)
                .map(version -> version + "/bin")
                .sorted(Comparator.reverseOrder())
                .toArray(String[]::new);
    }
}
