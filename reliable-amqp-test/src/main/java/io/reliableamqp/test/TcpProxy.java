package io.reliableamqp.test;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.net.ServerSocket;
import java.net.Socket;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;

/** A loopback proxy that plays a bad network between clients and one server. */
public final class TcpProxy implements AmqpEndpoint, AutoCloseable {

    private final int target;
    private final Port port = Port.reserve();
    private final Network network = new Network();
    private final Set<Link> links = ConcurrentHashMap.newKeySet();
    private final AtomicReference<CompletableFuture<Void>> nextCut = new AtomicReference<>(new CompletableFuture<>());
    private Listener listener;
    private int refusals;
    private boolean closed;

    private record Listener(ServerSocket socket, Thread thread) {
        void close() {
            Support.run(socket::close);
            // The port goes on accepting until the thread has left accept().
            Support.run(thread::join);
        }
    }

    private TcpProxy(int target) {
        this.target = target;
        this.listener = listen();
    }

    /** Opens a proxy to any server on this port of 127.0.0.1. */
    public static TcpProxy to(int port) {
        return new TcpProxy(port);
    }

    @Override
    public int port() {
        return port.number();
    }

    public int openConnections() {
        return links.size();
    }

    /** Closes every current connection. New ones are served. */
    public void cut() {
        CompletableFuture<Void> done = requireNonNull(nextCut.getAndSet(new CompletableFuture<>()));
        links.forEach(Link::close);
        done.complete(null);
    }

    /**
     * Passes this many more bytes, counting both ways and all connections, then {@linkplain #cut() cuts} once. The
     * stage completes at the next cut.
     */
    public CompletionStage<Void> cutAfter(long bytes) {
        if (bytes < 0) {
            throw new IllegalArgumentException("bytes must be 0 or more, not " + bytes);
        }
        CompletionStage<Void> done = requireNonNull(nextCut.get()).minimalCompletionStage();
        network.cutAfter(bytes);
        if (bytes == 0) {
            cut();
        }
        return done;
    }

    /** Refuses new connections. Current ones go on: add {@link #cut()} for an outage. */
    public synchronized Fault refuse() {
        refusals++;
        listener.close();
        return Support.clearedBy(this::admit);
    }

    /** Stops reading both ways, also on new connections, so that writers end up blocked. Loses nothing. */
    public Fault stall() {
        network.addStalls(1);
        return Support.clearedBy(() -> network.addStalls(-1));
    }

    /**
     * Discards what the server sends, while it goes on receiving. Clearing this cuts the connections
     * that lost bytes, as TCP never delivers a stream with a gap.
     */
    public Fault dropReplies() {
        network.addReplyDrops(1);
        return Support.clearedBy(() -> {
            network.addReplyDrops(-1);
            links.stream().filter(Link::lostReplies).forEach(Link::close);
        });
    }

    /** Adds this much to a round trip, half each way, without slowing the flow. Zero ends it. */
    public void delay(Duration roundTrip) {
        if (roundTrip.isNegative()) {
            throw new IllegalArgumentException("roundTrip must be zero or more, not " + roundTrip);
        }
        network.oneWayNanos(roundTrip.toNanos() / 2);
    }

    @Override
    public synchronized void close() {
        closed = true;
        listener.close();
        cut();
        port.close();
    }

    private synchronized void admit() {
        refusals--;
        if (refusals == 0 && !closed) {
            listener = listen();
        }
    }

    private Listener listen() {
        return Support.call(() -> {
            ServerSocket socket = new ServerSocket();
            socket.setReceiveBufferSize(Link.SOCKET_BUFFER);
            socket.bind(port.address(), 512);
            return new Listener(socket, Support.daemon("proxy-" + port(), () -> accept(socket)));
        });
    }

    private void accept(ServerSocket socket) {
        while (!socket.isClosed()) {
            try {
                Socket client = socket.accept();
                Link link = new Link(client, network, links::remove, this::cut);
                links.add(link);
                link.connect(target);
            } catch (IOException closedOrAborted) {
                // The loop's condition tells which.
            }
        }
    }
}
