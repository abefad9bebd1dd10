package io.reliableamqp.broker;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ShutdownListener;
import io.reliableamqp.support.Backoff;
import io.reliableamqp.support.DaemonThread;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.net.Socket;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.FutureTask;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.AmqpAuthenticationException;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.rabbit.connection.AutoRecoverConnectionNotCurrentlyOpenException;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionListener;
import org.springframework.amqp.rabbit.connection.RabbitUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.NestedExceptionUtils;

/**
 * One connection of a Spring factory, used bare: Spring's cached channels reopen silently, and a sequence number or a
 * delivery tag belongs to one physical channel. It spaces out attempts to connect, and logs an outage once.
 */
public final class ManagedConnection {

    private static final Logger log = LoggerFactory.getLogger(ManagedConnection.class);
    private static final Backoff RECONNECT = new Backoff(Duration.ofMillis(200), Duration.ofSeconds(1));
    private static final Duration SILENCE = Duration.ofSeconds(10);

    private enum Use {
        RECEIVING("Receiving"),
        SENDING("Sending"),
        ASIDE("Sending from a connection's callback");

        final String label;

        Use(String label) {
            this.label = label;
        }
    }

    private final Supplier<ConnectionFactory> factories;
    private final Use use;
    private final ClientConnections known;
    private final ChannelLimit channelLimit = new ChannelLimit(this::connectUnshared);
    private final ReentrantLock connecting = new ReentrantLock();
    private final ConnectionListener followsSpring = this::follow;
    private final ShutdownListener followsReset = signal -> {
        if (signal.isInitiatedByApplication()) {
            closeUnshared();
        }
    };
    private volatile boolean closed;
    private volatile String placeOfUnshared = "";
    private volatile @Nullable Outage outage;

    private volatile @Nullable Connection connection;
    private volatile @Nullable Connection unshared;
    private volatile com.rabbitmq.client.@Nullable ConnectionFactory clientOfConnection;
    private org.springframework.amqp.rabbit.connection.@Nullable Connection borrowed;
    private long nextAttempt = System.nanoTime();
    private volatile long suspendedUntil = System.nanoTime();
    private int failures;

    /** The factories are asked at each attempt to connect, because a refreshed bean is another factory. */
    private ManagedConnection(Use use, Supplier<ConnectionFactory> factories, ClientConnections known) {

        this.factories = factories;
        this.use = use;
        this.known = known;
        prepare(factories.get());
    }

    /** Shared with nobody: during an alarm the broker stops reading a connection that publishes, its acks included. */
    public static ManagedConnection receiving(ConnectionFactory factory, ClientConnections known) {
        return new ManagedConnection(Use.RECEIVING, () -> factory, known);
    }

    public static ManagedConnection sending(ConnectionFactory factory, ClientConnections known) {
        return new ManagedConnection(
                Use.SENDING, () -> requireNonNullElse(factory.getPublisherConnectionFactory(), factory), known);
    }

    /** A further connection to the same broker, of which the factory's listeners hear nothing once it is made. */
    public ManagedConnection aside() {
        return new ManagedConnection(Use.ASIDE, factories, known);
    }

    private void prepare(ConnectionFactory factory) {
        var client = FactoryAccess.clientOf(factory);
        if (client != null) {
            known.watch(factory, client);
            // The client's own recovery restarts sequence numbers and delivery tags, and Spring's pooled and thread
            // factories never reconnect while it is on. Only its caching factory turns it off by itself.
            client.setAutomaticRecoveryEnabled(false);
        }
    }

    /** The open connection. Connects if an attempt is due, and otherwise fails at once. */
    public Connection connect() throws IOException {
        connecting.lock();
        try {
            Connection current = connection;
            if (current != null && current.isOpen()) {
                return current;
            }
            if (System.nanoTime() - nextAttempt < 0 || System.nanoTime() - suspendedUntil < 0) {
                Outage last = outage;
                throw new IOException(last != null ? last.description() : "not connected");
            }
            return attempt();
        } finally {
            connecting.unlock();
        }
    }

    private Connection attempt() throws IOException {
        long began = System.nanoTime();
        ConnectionFactory factory = factories.get();
        try {
            RabbitUtils.closeConnection(borrowed);
            borrowed = null;
            prepare(factory);
            clientOfConnection = FactoryAccess.clientOf(factory);
            Connection opened =
                    switch (use) {
                        case RECEIVING ->
                            FactoryAccess.sharesConnections(factory) ? connectBesideSprings(factory) : borrow(factory);
                        case SENDING -> borrow(factory);
                        case ASIDE -> connectUnheard(factory);
                    };
            failures = 0;
            adopt(opened);
            known.followAlarms(opened, reason -> {
                if (reason == null) {
                    endOutage(opened);
                } else {
                    beginOutage(opened, System.nanoTime(), Outage.ALARM + " (" + Text.oneLine(reason) + ")", null);
                }
            });
            opened.addShutdownListener(signal -> {
                if (!signal.isInitiatedByApplication()) {
                    beginOutage(
                            opened, System.nanoTime(), "the connection was lost: " + Refusal.describe(signal), signal);
                }
            });
            return opened;
        } catch (RuntimeException e) {
            if (e instanceof AutoRecoverConnectionNotCurrentlyOpenException) {
                // The factory connected before recovery was turned off, and would keep that connection for ever.
                factory.resetConnection();
            }
            nextAttempt = System.nanoTime() + RECONNECT.after(++failures).toNanos();
            List<?> addresses = FactoryAccess.addressesOf(factory);
            String where = addresses.isEmpty() ? "" : " to RabbitMQ at " + Text.oneLine(addresses);
            beginOutage(connection, began, "cannot connect" + where + ": " + Refusal.describe(e), e);
            throw new IOException(e);
        }
    }

    private Connection borrow(ConnectionFactory factory) {
        borrowed = factory.createConnection();
        Connection opened = requireNonNull(borrowed.getDelegate(), "the factory gave no connection");
        known.add(opened);
        return opened;
    }

    private Connection connectUnheard(ConnectionFactory factory) {
        Connection own = FactoryAccess.connectUnheard(factory);
        if (own == null) {
            return borrow(factory);
        }
        known.add(own);
        unshared = own;
        // An attempt may outlast its one send.
        if (closed) {
            closeUnshared();
        }
        return own;
    }

    /** The others belong to the application, and may be used until its factory closes. */
    public void closeIfAside() {
        if (use == Use.ASIDE) {
            closed = true;
            Connection own = unshared;
            if (own != null && outage != null) {
                known.cut(own, "its send has ended");
            }
            closeUnshared();
        }
    }

    /** Spring's is opened first, so that its admin declares the application's beans. Resetting it closes ours too. */
    private Connection connectBesideSprings(ConnectionFactory factory) {
        factory.removeConnectionListener(followsSpring);
        factory.addConnectionListener(followsSpring);
        try {
            borrow(factory);
            follow(borrowed);
        } catch (AmqpException e) {
            Refusal refusal = Refusal.closingConnection(NestedExceptionUtils.getMostSpecificCause(e));
            if (refusal == null) {
                throw e;
            }
            // If it was the login that was refused, ours fails too. A refused declaration is logged by Spring.
            log.debug("The broker closed Spring's connection: {}", Text.oneLine(refusal.text()));
        }
        placeOfUnshared = placeOf(factory);
        Connection own = requireNonNull(FactoryAccess.connectUnshared(factory));
        known.add(own);
        unshared = own;
        return own;
    }

    /** For each connection that Spring makes. One that was lost before a reset could not pass that reset on. */
    private void follow(org.springframework.amqp.rabbit.connection.@Nullable Connection springs) {
        Connection bare = springs == null ? null : springs.getDelegate();
        if (bare != null) {
            bare.removeShutdownListener(followsReset);
            bare.addShutdownListener(followsReset);
        }
        // Spring holds its lock here, and a scope may wait for that while it holds its own.
        if (!AopUtils.isAopProxy(factories.get()) && !placeOfUnshared.equals(placeOf(factories.get()))) {
            closeUnshared();
        }
    }

    private static String placeOf(ConnectionFactory factory) {
        return FactoryAccess.addressesOf(factory) + factory.getVirtualHost();
    }

    /** Closes the connection if Spring does not know it. The next use makes a new one. */
    public void closeUnshared() {
        Connection own = unshared;
        if (own != null && own.isOpen()) {
            own.abort(FactoryAccess.CLOSE_MILLIS);
        }
    }

    /** A refresh closes Spring's connection and so ours, but not if Spring's had been lost before. */
    public void followRefresh(Executor threads) {
        if (AopUtils.isAopProxy(factories.get())) {
            threads.execute(() -> {
                if (!Objects.equals(clientOfConnection, FactoryAccess.clientOf(factories.get()))) {
                    closeUnshared();
                }
            });
        }
    }

    /** Connects if need be. Throws {@link NoFreeChannelException} if the connection is at its limit. */
    public Channel openChannel() throws IOException {
        return openChannel(connect());
    }

    /** On a connection that {@link #connect()} gave, and never on its successor. */
    public Channel openChannel(Connection opened) throws IOException {
        return channelLimit.openChannel(opened);
    }

    /** The most channels that the connection may have, as far as is known. */
    public int channelMax() {
        Connection last = connection;
        return last == null ? Integer.MAX_VALUE : channelLimit.of(last);
    }

    /** For a request that the broker may refuse by closing the connection. Null if none can be made. */
    @Nullable
    Connection connectUnshared() {
        try {
            return FactoryAccess.connectUnshared(factories.get());
        } catch (RuntimeException e) {
            log.debug("Could not make an extra connection", e);
            return null;
        }
    }

    /** The largest frame that the last connection negotiated; unlimited before the first. */
    public int frameMax() {
        Connection last = connection;
        return last == null || last.getFrameMax() == 0 ? Integer.MAX_VALUE : last.getFrameMax();
    }

    /** Null if it is out of reach, as Netty's is. */
    public @Nullable Socket socketOf(Connection opened) {
        return known.socketsOf(opened).findFirst().orElse(null);
    }

    /** Whether it is open, and the broker's answers need nothing of this thread. */
    public boolean isReadByAnotherThread() {
        Connection last = connection;
        return last != null && last.isOpen() && !Thread.currentThread().equals(ClientConnections.readerOf(last));
    }

    public boolean uses(Connection other) {
        return other.equals(connection);
    }

    public @Nullable Outage outage() {
        return outage;
    }

    /** Gives the connection up, within a second, so that the next use makes a new one. The outage counts from then. */
    public void replace(long since, String why, @Nullable Throwable cause) {
        Connection current = connection;
        beginOutage(current, since, why, cause);
        if (current != null) {
            Wait.finished(
                    CompletableFuture.runAsync(() -> known.cut(current, why), task -> DaemonThread.run("cut", task)),
                    Duration.ofMillis(FactoryAccess.CLOSE_MILLIS));
        }
    }

    /** Blocks. One slow queue, or an alarm, is no reason to disturb the connection's other users. */
    public void replaceIfSilent(Executor threads) {
        Connection asked = connection;
        FutureTask<Boolean> answer = new FutureTask<>(this::canClose);
        threads.execute(answer);
        if (!Wait.until(answer::isDone, SILENCE) && outage == null && Objects.equals(asked, connection)) {
            replace(System.nanoTime(), "the broker does not answer", null);
        }
    }

    /** Blocks until the broker has answered a request. Returns at once if there is no connection or no free channel. */
    public void ping() throws IOException {
        Connection current = connection;
        try {
            if (current != null && current.isOpen()) {
                closeQuietly(channelLimit.openChannel(current));
            }
        } catch (NoFreeChannelException e) {
            log.debug("Could not ping, so only the heartbeat will notice a dead connection", e);
        }
    }

    /** Whether closing it would end soon. Blocks for as long as the broker does not answer. */
    public boolean canClose() {
        Outage current = outage;
        if (connecting.isLocked() || (current != null && current.isAlarm())) {
            return false;
        }
        try {
            ping();
            return true;
        } catch (IOException | RuntimeException e) {
            return false;
        }
    }

    /** Makes no attempt to connect for a while. */
    public void suspend(Duration duration) {
        suspendedUntil = System.nanoTime() + duration.toNanos();
    }

    public static void closeQuietly(@Nullable Channel channel) {
        try {
            if (channel != null && channel.isOpen()) {
                channel.abort();
            }
        } catch (IOException | RuntimeException e) {
            log.debug("Could not close a channel", e);
        }
    }

    private synchronized void adopt(Connection opened) {

        connection = opened;
        endOutage(opened);
    }

    /** Late news of a connection that has been replaced would begin an outage that nothing ends. */
    private synchronized void beginOutage(
            @Nullable Connection concerned, long since, String description, @Nullable Throwable cause) {
        if (!Objects.equals(concerned, connection)) {
            return;
        }
        Outage before = outage;
        outage = new Outage(before == null ? since : before.since(), description, cause);
        // A refused login is worth a line even when it follows a lost connection.
        boolean newlyRefused = cause instanceof AmqpAuthenticationException
                && !(before != null && before.cause() instanceof AmqpAuthenticationException);
        if (before == null || newlyRefused) {
            log.warn("{} is interrupted, and will resume by itself: {}", use.label, description);
        }
    }

    private synchronized void endOutage(Connection concerned) {
        Outage ended = outage;
        if (ended != null && concerned.equals(connection)) {
            outage = null;
            log.info("{} resumes after {} ms", use.label, NANOSECONDS.toMillis(System.nanoTime() - ended.since()));
        }
    }
}
