package io.reliableamqp.test;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.partitioningBy;

import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** The files and variables that keep a node on loopback and away from the system's own RabbitMQ. */
final class NodeSettings {

    private static final String COOKIE = UUID.randomUUID().toString();

    // For every Erlang VM, also those that the node and rabbitmqctl start for a moment.
    private static final String ERLANG_FLAGS = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
            + " +sbwt none +sbwtdcpu none +sbwtdio none +fnu";

    // RabbitMQ 4.3 denies them, but Debian's build does not. Before 3.13 this term is ignored, whereas the same setting
    // in rabbitmq.conf would stop the node.
    private static final String DENY_TRANSIENT_QUEUES =
            "{permit_deprecated_features, #{transient_nonexcl_queues => false}}";

    private NodeSettings() {}

    static void write(Sandbox sandbox, String name, int port, List<String> configLines) {
        Path cookie = sandbox.write(".erlang.cookie", COOKIE);
        Support.run(() -> Files.setPosixFilePermissions(cookie, PosixFilePermissions.fromString("r--------")));
        Map<Boolean, List<String>> lines =
                configLines.stream().flatMap(String::lines).collect(partitioningBy(line -> line.startsWith("{")));
        String config = """
                listeners.tcp.default = %s:%s
                log.console.use_colors = off
                %s
                """.formatted(Support.LOOPBACK, port, String.join("\n", requireNonNull(lines.get(false))));
        List<String> terms = new ArrayList<>(requireNonNull(lines.get(true)));
        if (configLines.stream().noneMatch(line -> line.contains("deprecated_features"))) {
            terms.add(DENY_TRANSIENT_QUEUES);
        }
        String advanced = "[{rabbit, [" + String.join(", ", terms) + "]}].\n";

        sandbox.set("ERL_AFLAGS", ERLANG_FLAGS);
        sandbox.set("ERL_EPMD_PORT", PortMapper.INSTANCE.port());
        sandbox.set("ERL_CRASH_DUMP_SECONDS", 0);
        sandbox.set("RABBITMQ_NODENAME", name);
        sandbox.set("RABBITMQ_DIST_PORT", sandbox.port().number());
        sandbox.set("RABBITMQ_CTL_DIST_PORT_MIN", 0);
        sandbox.set("RABBITMQ_CTL_DIST_PORT_MAX", 0);
        sandbox.set("RABBITMQ_CONFIG_FILE", sandbox.write("rabbitmq.conf", config));
        sandbox.set("RABBITMQ_ENABLED_PLUGINS_FILE", sandbox.write("enabled_plugins", "[].\n"));
        sandbox.set("RABBITMQ_CONFIG_FILES", sandbox.path("conf.d"));
        sandbox.set("RABBITMQ_CONF_ENV_FILE", sandbox.path("rabbitmq-env.conf"));
        sandbox.set("RABBITMQ_ADVANCED_CONFIG_FILE", sandbox.write("advanced.config", advanced));
        sandbox.set("RABBITMQ_MNESIA_BASE", sandbox.path("data"));
        sandbox.set("RABBITMQ_LOG_BASE", sandbox.path("log"));
        sandbox.set("RABBITMQ_LOGS", "-");
        // Bound schedulers would put the first thread of every node on the same core.
        sandbox.set("RABBITMQ_SCHEDULER_BIND_TYPE", "u");
        sandbox.set("RABBITMQ_MAX_NUMBER_OF_PROCESSES", 262_144);
        // The script then becomes the VM instead of its parent, so that signals reach the broker itself.
        sandbox.set("RUNNING_UNDER_SYSTEMD", true);
    }
}
