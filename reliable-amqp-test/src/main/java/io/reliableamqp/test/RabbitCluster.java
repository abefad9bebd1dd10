package io.reliableamqp.test;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.ConnectionFactory;
import java.util.Base64;
import java.util.List;
import java.util.stream.Collectors;

/** Three {@link RabbitNode}s on loopback that form one cluster. Faults are those of its nodes. */
public final class RabbitCluster implements AutoCloseable {

    private static final String FIND_LEADER = """
            {ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, base64:decode("%s"))),
            case amqqueue:get_pid(Queue) of
              Classic when is_pid(Classic) -> node(Classic);
              {Name, _} ->
                case ra:members({Name, node()}, 2000) of {ok, _, {_, Leader}} -> Leader; _ -> none end
            end.""";

    private final List<RabbitNode> nodes = List.of(new RabbitNode(), new RabbitNode(), new RabbitNode());

    private RabbitCluster() {}

    /** Starts the nodes, each with these extra lines of rabbitmq.conf, and returns once all have joined. */
    public static RabbitCluster start(String... configLines) {
        RabbitCluster cluster = new RabbitCluster();
        return Support.orClose(cluster, () -> cluster.form(String.join("\n", configLines)));
    }

    public List<RabbitNode> nodes() {
        return nodes;
    }

    /** The {@code spring.rabbitmq.*} settings that name all three nodes, each as {@code key=value}. */
    public String[] properties() {
        String addresses =
                nodes.stream().map(node -> Support.LOOPBACK + ":" + node.port()).collect(Collectors.joining(","));
        return new String[] {
            "spring.rabbitmq.addresses=" + addresses,
            "spring.rabbitmq.username=" + ConnectionFactory.DEFAULT_USER,
            "spring.rabbitmq.password=" + ConnectionFactory.DEFAULT_PASS
        };
    }

    /** The node that leads this queue of the default virtual host. Waits out an election; no node may be frozen. */
    public RabbitNode leaderOf(String queue) {
        String question = FIND_LEADER.formatted(Base64.getEncoder().encodeToString(queue.getBytes(UTF_8)));
        return Support.awaitValue(
                () -> {
                    List<RabbitNode> running =
                            nodes.stream().filter(RabbitNode::isRunning).toList();
                    if (running.isEmpty()) {
                        throw new IllegalStateException("No node of the cluster is running");
                    }
                    String answer = running.get(0).ctl("eval", question);
                    return running.stream()
                            .filter(node -> answer.contains(node.name()))
                            .findFirst();
                },
                () -> "queue " + queue + " has no leader");
    }

    /** Starts all stopped or killed nodes together, as a node on its own may wait for the others. */
    public void restartStopped() {
        List<RabbitNode> stopped =
                nodes.stream().filter(node -> !node.isRunning()).toList();
        stopped.forEach(RabbitNode::launch);
        stopped.forEach(RabbitNode::awaitLogin);
    }

    @Override
    public void close() {
        nodes.forEach(RabbitNode::close);
    }

    /** The first node starts alone: blank nodes that start together may each found a cluster. */
    private void form(String config) {
        RabbitNode first = nodes.get(0);
        first.configure(List.of(config));
        first.restart();
        for (RabbitNode joiner : nodes.subList(1, nodes.size())) {
            joiner.configure(List.of(
                    "cluster_formation.peer_discovery_backend = classic_config",
                    "cluster_formation.classic_config.nodes.1 = " + first.name(),
                    "cluster_formation.classic_config.nodes.2 = " + joiner.name(),
                    config));
            joiner.restart();
        }
        first.ctl("await_online_nodes", Integer.toString(nodes.size()), "--timeout", "60");
    }
}
