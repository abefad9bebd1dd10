package io.reliableamqp.test;

import java.util.List;
import java.util.UUID;

/**
 * A private database server on loopback, from the system's packages, that syncs every commit. Its
 * processes and files go when it is closed or when this JVM ends. Bring your own JDBC driver.
 */
public abstract sealed class DatabaseServer implements AutoCloseable permits PostgresServer, MariaDbServer {

    static final boolean ROOT = "root".equals(System.getProperty("user.name"));

    final Sandbox sandbox;
    private final int port;
    private final ServerProcess server;
    private final String stopSignal;
    private final String password = UUID.randomUUID().toString();

    DatabaseServer(String name, String stopSignal, String lastStep) {
        this.sandbox = new Sandbox(name, lastStep);
        this.port = sandbox.port().number();
        this.server = new ServerProcess(name, sandbox);
        this.stopSignal = stopSignal;
    }

    public abstract String jdbcUrl();

    /** A user who may do anything, such as create more databases. */
    public String user() {
        return "test";
    }

    public String password() {
        return password;
    }

    public int port() {
        return port;
    }

    /** The {@code spring.datasource.*} settings that lead here, each as {@code key=value}. */
    public String[] properties() {
        return new String[] {
            "spring.datasource.url=" + jdbcUrl(),
            "spring.datasource.username=" + user(),
            "spring.datasource.password=" + password
        };
    }

    /** Runs SQL in the server's own client and returns the rows, one a line; throws on an error. */
    public String sql(String statements) {
        return sandbox.run(clientCommand(statements)).strip();
    }

    /** kill -9, for all of the server's processes. */
    public void kill() {
        server.kill();
    }

    /** Shuts down cleanly, ending open sessions. */
    public void stop() {
        server.stop(stopSignal);
    }

    /** Stops cleanly if running, starts on the same port and data, and returns once queries are answered. */
    public void restart() {
        stop();
        server.launch(serverCommand());
        server.awaitReady(this::answers);
    }

    @Override
    public void close() {
        sandbox.close();
    }

    abstract List<String> serverCommand();

    abstract List<String> clientCommand(String statements);

    private boolean answers() {
        try {
            sql("select 1");
            return true;
        } catch (IllegalStateException stillStarting) {
            return false;
        }
    }
}
