package io.reliableamqp.benchmarks.faults;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.test.RabbitCluster;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The broker of a run, and the applications' way to it. */
final class Site implements AutoCloseable {

    private final List<RabbitNode> nodes;
    private final @Nullable RabbitCluster cluster;
    private final @Nullable TcpProxy proxy;
    private final List<String> moreSettings = new ArrayList<>();

    private Site(List<RabbitNode> nodes, @Nullable RabbitCluster cluster, @Nullable TcpProxy proxy) {
        this.nodes = nodes;
        this.cluster = cluster;
        this.proxy = proxy;
    }

    static Site on(RabbitNode node) {
        return new Site(List.of(node), null, null);
    }

    static Site behindProxyOf(RabbitNode node) {
        return new Site(List.of(node), null, node.proxy());
    }

    static Site oneNode() {
        return on(RabbitNode.start());
    }

    static Site behindProxy() {
        return behindProxyOf(RabbitNode.start());
    }

    static Site withLowConsumerTimeout() {
        return on(RabbitNode.start("consumer_timeout = 4000", "{channel_tick_interval, 500}"));
    }

    static Site threeNodes() {
        RabbitCluster cluster = RabbitCluster.start();
        return new Site(cluster.nodes(), cluster, null);
    }

    /** The applications connect to the first node that is up, which also leads the queues that they declare. */
    static Site threeNodesInOrder() {
        Site site = threeNodes();
        site.moreSettings.add("spring.rabbitmq.address-shuffle-mode=none");
        return site;
    }

    List<RabbitNode> nodes() {
        return nodes;
    }

    RabbitNode node() {
        return nodes.get(0);
    }

    RabbitCluster cluster() {
        return requireNonNull(cluster);
    }

    TcpProxy proxy() {
        return requireNonNull(proxy);
    }

    List<String> settings() {
        String[] way = cluster != null ? cluster.properties() : (proxy != null ? proxy : node()).properties();
        return Stream.concat(Stream.of(way), moreSettings.stream()).toList();
    }

    @Override
    public void close() {
        nodes.forEach(RabbitNode::close);
    }
}
