package io.reliableamqp.broker;

import com.rabbitmq.client.BlockedCallback;
import com.rabbitmq.client.BlockedListener;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ExceptionHandler;
import com.rabbitmq.client.UnblockedCallback;
import com.rabbitmq.client.impl.AMQConnection;
import com.rabbitmq.client.impl.NetworkConnection;
import io.reliableamqp.PublishException;
import io.reliableamqp.support.Causes;
import io.reliableamqp.support.Recovery;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.net.Socket;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.util.ReflectionUtils;

/**
 * The sockets and connections of one connection factory, Spring's included, and the way to end them without the broker.
 * A blocked write has no timeout, and the client's own close waits behind it.
 */
public final class ClientConnections {

    private static final Logger log = LoggerFactory.getLogger(ClientConnections.class);

    private final Set<Socket> sockets = Collections.newSetFromMap(new WeakHashMap<>());
    private final Set<com.rabbitmq.client.ConnectionFactory> watched = Collections.newSetFromMap(new WeakHashMap<>());

    /** Whether an alarm blocks each. */
    private final Map<Connection, Boolean> connections = new WeakHashMap<>();

    private final Map<Connection, List<Consumer<@Nullable String>>> followers = new ConcurrentHashMap<>();
    private final Set<Thread> readers = ConcurrentHashMap.newKeySet();

    /** Notes what this factory makes from now on. */
    void watch(ConnectionFactory factory, com.rabbitmq.client.ConnectionFactory client) {
        synchronized (this) {
            if (!watched.add(client)) {
                return;
            }
            client.setSocketConfigurator(client.getSocketConfigurator().andThen(this::addSocket));
            client.setThreadFactory(Recovery.afterError(client.getThreadFactory(), this::cutAllAfter));
            client.setExceptionHandler(around(client.getExceptionHandler()));
        }
        factory.addConnectionListener(created -> add(created == null ? null : created.getDelegate()));
    }

    /**
     * The client would log a return that a full heap made us miss, and go on to deliver its confirm. And it would close the
     * connection for an alarm's listener whose send has failed.
     */
    private static ExceptionHandler around(ExceptionHandler own) {
        InvocationHandler handler = (proxy, method, arguments) -> {
            if (method.getName().matches("handle(Return|Confirm)ListenerException")
                    && arguments[1] instanceof OutOfMemoryError full) {
                throw full;
            }
            PublishException failure = method.getName().equals("handleBlockedListenerException")
                    ? Causes.find((Throwable) arguments[1], PublishException.class)
                    : null;
            if (failure != null) {
                log.error("A send from a connection's callback has failed. {}", Text.oneLine(failure.getMessage()));
                return null;
            }
            return ReflectionUtils.invokeMethod(method, own, arguments);
        };
        return (ExceptionHandler) Proxy.newProxyInstance(
                ExceptionHandler.class.getClassLoader(), new Class<?>[] {ExceptionHandler.class}, handler);
    }

    private synchronized void addSocket(Socket socket) {
        sockets.add(socket);
    }

    synchronized void add(@Nullable Connection connection) {
        if (connection != null && connections.putIfAbsent(connection, false) == null) {
            hearAlarmsFirst(connection, reason -> setAlarm(connection, reason), () -> setAlarm(connection, null));
            readers.removeIf(ended -> !ended.isAlive());
            Optional.ofNullable(readerOf(connection)).ifPresent(readers::add);
        }
    }

    /** A listener of the application that throws would keep an alarm from those behind it. */
    private static void hearAlarmsFirst(Connection connection, BlockedCallback begins, UnblockedCallback ends) {
        BlockedListener ours = connection.addBlockedListener(begins, ends);
        if (connection instanceof AMQConnection
                && new DirectFieldAccessor(connection).getPropertyValue("blockedListeners") instanceof List<?> all) {
            // The client's list sorts in one step.
            all.sort(Comparator.comparing(each -> !ours.equals(each)));
        }
    }

    /** On any transport. */
    static @Nullable Thread readerOf(Connection connection) {
        return connection instanceof AMQConnection
                ? (Thread) new DirectFieldAccessor(connection).getPropertyValue("ioLoopThread")
                : null;
    }

    /** Whether the client tells a connection's listeners on this thread: it makes, reads or cuts one. */
    public boolean callsListenersOnThisThread() {
        Thread thread = Thread.currentThread();
        // Another factory's reader is known by its name.
        return readers.contains(thread)
                || thread.getName().startsWith("AMQP Connection")
                || thread.getName().equals("reliable-amqp-cut")
                || thread.getName().equals("reliable-amqp-writer")
                || thread.getName().startsWith("reliable-amqp-control");
    }

    /**
     * The broker announces an alarm once, and a request may have drawn that before the follower came.
     *
     * @param follower is given an alarm's reason, and null at its end
     */
    synchronized void followAlarms(Connection connection, Consumer<@Nullable String> follower) {
        add(connection);
        followers.computeIfAbsent(connection, first -> new ArrayList<>()).add(follower);
        connection.addShutdownListener(cause -> followers.remove(connection));
        if (connections.getOrDefault(connection, false)) {
            follower.accept("low on memory or disk");
        }
    }

    private synchronized void setAlarm(Connection connection, @Nullable String reason) {
        connections.put(connection, reason != null);
        followers.getOrDefault(connection, List.of()).forEach(follower -> follower.accept(reason));
    }

    private synchronized List<Socket> sockets() {
        return List.copyOf(sockets);
    }

    private synchronized List<Map.Entry<Connection, Boolean>> connections() {
        return List.copyOf(Map.copyOf(connections).entrySet());
    }

    /**
     * An {@code OutOfMemoryError} can end the client's reader, or lose a task of its consumers' pool, and leave the
     * connection open. Nothing says which connection the thread served, so all are replaced.
     */
    private void cutAllAfter(Throwable failure) {
        cutAll("a thread of the client failed");
        log.warn(
                "A thread of the RabbitMQ client ended with a {}, so its connections are replaced", failure.getClass());
    }

    public void cutAll(String why) {
        // Taken first, because a successor may be made as soon as a socket closes.
        var known = connections();
        sockets().forEach(ClientConnections::sever);
        known.forEach(each -> cut(each.getKey(), why));
    }

    /** The broker would not read the request to close these, nor any other, until its alarm ends. */
    public void cutBlocked(Predicate<Connection> chosen) {
        cutEach(blocked(chosen)::contains, "the application stops during an alarm");
    }

    public void cutEach(Predicate<Connection> chosen, String why) {
        connections().stream()
                .map(Map.Entry::getKey)
                .filter(chosen.and(Connection::isOpen))
                .forEach(each -> cut(each, why));
    }

    public List<Connection> blocked(Predicate<Connection> chosen) {
        return connections().stream()
                .filter(Map.Entry::getValue)
                .map(Map.Entry::getKey)
                .filter(chosen.and(Connection::isOpen))
                .toList();
    }

    /** Blocks only behind a write on a socket that is out of reach, as Netty's are. */
    void cut(Connection connection, String why) {
        socketsOf(connection).forEach(ClientConnections::sever);
        if (connection instanceof AMQConnection client) {
            // With no reader, nothing else would release the calls that wait for an answer.
            var unused = client.shutdown(null, false, new IOException(why), true);
        }
        connection.abort(FactoryAccess.CLOSE_MILLIS);
    }

    Stream<Socket> socketsOf(Connection connection) {
        return sockets().stream()
                .filter(socket -> !socket.isClosed()
                        && connection.isOpen()
                        && connection instanceof NetworkConnection network
                        && socket.getLocalPort() == network.getLocalPort());
    }

    private static void sever(Socket socket) {
        try (socket) {
            // With a linger time, closing a TLS socket waits to write its close_notify.
            socket.setSoLinger(true, 0);
        } catch (IOException e) {
            // It was closed already.
        }
    }
}
