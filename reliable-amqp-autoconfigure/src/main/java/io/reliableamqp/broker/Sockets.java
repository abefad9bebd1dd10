package io.reliableamqp.broker;

import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.impl.NetworkConnection;
import java.io.IOException;
import java.net.Socket;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import org.jspecify.annotations.Nullable;

/**
 * The sockets of one connection factory. A blocked write has no timeout, and the client's own close waits behind it;
 * closing the socket is the only way out.
 */
public final class Sockets {

    private final Set<Socket> sockets = Collections.newSetFromMap(new WeakHashMap<>());
    private final Set<ConnectionFactory> watched = Collections.newSetFromMap(new WeakHashMap<>());

    /** Notes the sockets that this factory makes from now on. */
    synchronized void watch(ConnectionFactory client) {
        if (watched.add(client)) {
            client.setSocketConfigurator(client.getSocketConfigurator().andThen(this::add));
        }
    }

    private synchronized void add(Socket socket) {
        sockets.add(socket);
    }

    private synchronized List<Socket> all() {
        return List.copyOf(sockets);
    }

    @Nullable
    Socket of(Connection connection) {
        return all().stream()
                .filter(socket -> !socket.isClosed()
                        && connection instanceof NetworkConnection network
                        && socket.getLocalPort() == network.getLocalPort())
                .findFirst()
                .orElse(null);
    }

    public void severAll() {
        all().forEach(Sockets::sever);
    }

    static void sever(Socket socket) {
        try (socket) {
            // With a linger time, closing a TLS socket waits to write its close_notify.
            socket.setSoLinger(true, 0);
        } catch (IOException e) {
            // It was closed already.
        }
    }
}
