package io.reliableamqp.test;

import java.util.ArrayList;
import java.util.List;

/** A private MariaDB server. */
public final class MariaDbServer extends DatabaseServer {

    private final List<String> settings;

    private MariaDbServer(List<String> settings) {
        super("MariaDB", "TERM", "");
        this.settings = settings;
    }

    /** Starts an empty server with these extra settings, such as {@code max_connections=200}. */
    public static MariaDbServer start(String... settings) {
        MariaDbServer server = new MariaDbServer(List.of(settings));
        return Support.orClose(server, () -> {
            server.initialize();
            server.restart();
        });
    }

    @Override
    public String jdbcUrl() {
        return "jdbc:mariadb://" + Support.LOOPBACK + ":" + port() + "/test";
    }

    private void initialize() {
        sandbox.set("MYSQL_PWD", password());
        sandbox.write("init.sql", """
                create database if not exists test;
                create user if not exists '%1$s'@'%2$s' identified by '%3$s';
                grant all on *.* to '%1$s'@'%2$s' with grant option;
                """.formatted(user(), Support.LOOPBACK, password()));
        sandbox.run(command(
                "mariadb-install-db", "--datadir=" + sandbox.path("data"), "--skip-test-db", "--skip-name-resolve"));
    }

    @Override
    List<String> serverCommand() {
        List<String> command = command(
                "mariadbd",
                "--datadir=" + sandbox.path("data"),
                "--init-file=" + sandbox.path("init.sql"),
                "--socket=socket",
                "--bind-address=" + Support.LOOPBACK,
                "--port=" + port(),
                "--skip-name-resolve",
                "--character-set-server=utf8mb4");
        if (ROOT) {
            command.add("--user=root");
        }
        settings.forEach(setting -> command.add("--" + setting));
        return command;
    }

    @Override
    List<String> clientCommand(String statements) {
        return command(
                "mariadb",
                "-h" + Support.LOOPBACK,
                "-P" + port(),
                "-u" + user(),
                "--skip-ssl",
                "-NB",
                "-e",
                statements,
                "test");
    }

    private static List<String> command(String program, String... arguments) {
        String path = Programs.find(program, "Install the MariaDB server.", "/usr/sbin")
                .toString();
        List<String> command = new ArrayList<>(List.of(path, "--no-defaults"));
        command.addAll(List.of(arguments));
        return command;
    }
}
