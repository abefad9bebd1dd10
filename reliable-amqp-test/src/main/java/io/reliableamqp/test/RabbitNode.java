package io.reliableamqp.test;

import com.rabbitmq.client.AuthenticationFailureException;
import com.rabbitmq.client.Connection;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/**
 * A private RabbitMQ node on loopback, with the user {@code guest}. It runs from the folder in
 * {@code RABBITMQ_SBIN}, or else from the local installation. Its processes and files go when it is
 * closed or when this JVM ends, however that happens.
 */
public final class RabbitNode implements AmqpEndpoint, AutoCloseable {

    private static @Nullable RabbitNode sharedNode;

    private final Path scripts = Programs.rabbitScripts();
    private final Sandbox sandbox = new Sandbox("rabbit", "");
    private final int port = sandbox.port().number();
    private final String name = "rabbit" + port + "@localhost";
    private final ServerProcess server = new ServerProcess("RabbitMQ node " + name, sandbox);
    private final List<TcpProxy> proxies = new CopyOnWriteArrayList<>();
    private volatile String version = "";
    private volatile boolean shared;

    RabbitNode() {}

    /**
     * Starts a node with these extra lines of rabbitmq.conf, and returns once it accepts logins. A line such as
     * {@code {channel_tick_interval, 500}} goes to the {@code rabbit} section of advanced.config instead.
     * From RabbitMQ 3.13, a node denies queues that are neither durable nor exclusive, as 4.3 does by default, unless a
     * line sets {@code deprecated_features}.
     */
    public static RabbitNode start(String... configLines) {
        RabbitNode node = new RabbitNode();
        return Support.orClose(node, () -> {
            node.configure(List.of(configLines));
            node.restart();
        });
    }

    /**
     * The one node of this JVM for tests that do it no harm. It refuses faults other than those of a
     * {@link #proxy()}, and closing it does nothing.
     */
    public static synchronized RabbitNode shared() {
        if (sharedNode == null) {
            sharedNode = start();
            sharedNode.shared = true;
        }
        return sharedNode;
    }

    @Override
    public int port() {
        return port;
    }

    /** The Erlang node name. */
    public String name() {
        return name;
    }

    /** The broker's version, such as {@code 4.3.6}. */
    public String version() {
        return version;
    }

    public boolean isRunning() {
        return server.isRunning();
    }

    /** All that the node has logged, over all its restarts. */
    public String log() {
        return server.log();
    }

    /** Runs {@code rabbitmqctl -q} on this node and returns its output; throws with it on failure. */
    public String ctl(String... arguments) {
        return run("rabbitmqctl", arguments);
    }

    /** Enables a plugin that comes with RabbitMQ, such as {@code rabbitmq_consistent_hash_exchange}. */
    public void enablePlugin(String plugin) {
        run("rabbitmq-plugins", "enable", plugin);
    }

    private String run(String script, String... arguments) {
        List<String> command = new ArrayList<>(List.of(scripts.resolve(script).toString(), "-q"));
        command.addAll(List.of(arguments));
        return sandbox.run(command);
    }

    /** Opens a <em>new</em> proxy to this node. It closes with the node at the latest. */
    public TcpProxy proxy() {
        TcpProxy proxy = TcpProxy.to(port);
        proxies.add(proxy);
        return proxy;
    }

    /**
     * Returns once the quorum queues declared so far would survive {@link #kill()}. RabbitMQ writes its
     * register of them to disk late: killed just after a declaration, it loses that queue's confirmed
     * messages (4.3 starts the queue empty, 3.10 leaves it unusable).
     */
    public void syncQueues() {
        ctl("eval", "[ok = dets:sync(Table) || Table <- dets:all()].");
    }

    /** kill -9. Returns once the process is gone. For a queue just declared, see {@link #syncQueues()}. */
    public void kill() {
        requirePrivate();
        server.kill();
    }

    /** Shuts down cleanly. Returns once the process is gone. */
    public void stop() {
        requirePrivate();
        server.stop("TERM");
    }

    /** Stops cleanly if running, starts on the same port and data, and returns once logins are accepted. */
    public void restart() {
        stop();
        launch();
        awaitLogin();
    }

    /** SIGSTOP: connections stay open and nothing answers. */
    public Fault freeze() {
        requirePrivate();
        return server.freeze();
    }

    /** Returns once the alarm is on: the node stops reading from connections that publish. */
    public Fault memoryAlarm() {
        return raise(Alarm.MEMORY);
    }

    /** As {@link #memoryAlarm()}, for free disk space. */
    public Fault diskAlarm() {
        return raise(Alarm.DISK);
    }

    @Override
    public void close() {
        if (!shared) {
            proxies.forEach(TcpProxy::close);
            sandbox.close();
        }
    }

    void configure(List<String> configLines) {
        NodeSettings.write(sandbox, name, port, configLines);
    }

    void launch() {
        server.launch(List.of(scripts.resolve("rabbitmq-server").toString()));
    }

    void awaitLogin() {
        server.awaitReady(this::answersLogin);
    }

    private boolean answersLogin() {
        try (Connection connection = connectionFactory().newConnection()) {
            version = String.valueOf(connection.getServerProperties().get("version"));
            return true;
        } catch (AuthenticationFailureException passwordChangedByTheTest) {
            return true;
        } catch (IOException | TimeoutException notYet) {
            return false;
        }
    }

    private Fault raise(Alarm alarm) {
        requirePrivate();
        ctl("eval", alarm.raise());
        return server.untilExit(() -> ctl("eval", alarm.clear()));
    }

    private void requirePrivate() {
        if (shared) {
            throw new IllegalStateException(
                    "Other tests use the shared node. Harm one from RabbitNode.start(), or use proxy().");
        }
    }
}
