package io.reliableamqp.broker;

import com.rabbitmq.client.Connection;
import com.rabbitmq.client.impl.NetworkConnection;
import io.reliableamqp.support.Mocks;
import java.io.IOException;
import java.net.Socket;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.WeakHashMap;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;

/**
 * The sockets of one connection factory. A blocked write has no timeout, and the client's own close waits behind it;
 * closing the socket is the only way out.
 */
public final class Sockets {

    private final Set<Socket> sockets = Collections.newSetFromMap(new WeakHashMap<>());

    public Sockets(ConnectionFactory... factories) {
        for (ConnectionFactory factory : factories) {
            if (factory instanceof AbstractConnectionFactory spring && !Mocks.isMock(factory)) {
                var client = spring.getRabbitConnectionFactory();
                client.setSocketConfigurator(client.getSocketConfigurator().andThen(this::add));
            }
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
            // Without this, a TLS socket waits to say goodbye.
            socket.setSoLinger(true, 0);
        } catch (IOException e) {
            // It was closed already.
        }
    }
}
