package io.reliableamqp.broker;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.Address;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.net.Socket;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.AmqpAuthenticationException;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.RabbitUtils;

/**
 * One connection of a Spring factory, used bare: Spring's cached channels reopen silently, and a sequence number or a
 * delivery tag belongs to one physical channel. It spaces out attempts to connect, and logs an outage once.
 */
public final class ManagedConnection {

    private static final Logger log = LoggerFactory.getLogger(ManagedConnection.class);
    private static final long FIRST_PAUSE = MILLISECONDS.toNanos(200);
    private static final long LONGEST_PAUSE = SECONDS.toNanos(1);

    /** The factory itself is tried once in this many attempts, in case it mends something, such as a password. */
    private static final int PROBES = 60;

    private final String purpose;
    private final ConnectionFactory factory;
    private final Sockets sockets;
    private final ReentrantLock connecting = new ReentrantLock();
    private volatile @Nullable Outage outage;
    private volatile @Nullable Connection connection;
    private org.springframework.amqp.rabbit.connection.@Nullable Connection borrowed;
    private long nextAttempt = System.nanoTime();
    private volatile long restingUntil = System.nanoTime();
    private long failures;

    public ManagedConnection(String purpose, ConnectionFactory factory, Sockets sockets) {
        this.purpose = purpose;
        this.factory = factory;
        this.sockets = sockets;
    }

    /** The open connection. Connects if an attempt is due, and otherwise fails at once. */
    public Connection connect() throws IOException {
        connecting.lock();
        try {
            Connection current = connection;
            if (current != null && current.isOpen()) {
                return current;
            }
            if (System.nanoTime() - nextAttempt < 0 || System.nanoTime() - restingUntil < 0) {
                Outage known = outage;
                throw new IOException(known != null ? known.description() : "not connected");
            }
            return attempt();
        } finally {
            connecting.unlock();
        }
    }

    private Connection attempt() throws IOException {
        long began = System.nanoTime();
        try {
            RabbitUtils.closeConnection(borrowed);
            borrowed = null;
            if (failures % PROBES != 0) {
                Probe.logIn(factory);
            }
            borrowed = factory.createConnection();
            Connection opened = requireNonNull(borrowed.getDelegate(), "the factory gave no connection");
            failures = 0;
            adopt(opened);
            opened.addBlockedListener(
                    reason -> begin(opened, System.nanoTime(), Outage.ALARM + " (" + Text.oneLine(reason) + ")", null),
                    () -> end(opened));
            opened.addShutdownListener(signal -> {
                if (!signal.isInitiatedByApplication()) {
                    begin(opened, System.nanoTime(), "the connection was lost: " + Refusal.describe(signal), signal);
                }
            });
            return opened;
        } catch (RuntimeException e) {
            nextAttempt = System.nanoTime() + Math.min(++failures * FIRST_PAUSE, LONGEST_PAUSE);
            List<Address> addresses = Probe.addressesOf(factory);
            String where = addresses.isEmpty() ? "" : " to RabbitMQ at " + Text.oneLine(addresses);
            begin(connection, began, "cannot connect" + where + ": " + Refusal.describe(e), e);
            throw new IOException(e);
        }
    }

    public Channel openChannel() throws IOException {
        return connect().openChannel().orElseThrow(() -> new IOException("the connection has no free channel"));
    }

    /** Null if it is out of reach. */
    public @Nullable Socket socketOf(Connection opened) {
        return sockets.of(opened);
    }

    /** The largest frame that the last connection negotiated; unlimited before the first. */
    public int frameMax() {
        Connection last = connection;
        return last == null || last.getFrameMax() == 0 ? Integer.MAX_VALUE : last.getFrameMax();
    }

    public @Nullable Outage outage() {
        return outage;
    }

    /** Gives up a connection that has answered nothing since then, so that the next use makes a new one. */
    public void abandon(long silentSince) {
        Connection current = connection;
        Socket socket = current == null ? null : sockets.of(current);
        // A connection whose socket is out of reach is left to its heartbeat.
        if (socket != null || current == null || !current.isOpen()) {
            begin(current, silentSince, "the broker does not answer", null);
        }
        if (socket != null) {
            Sockets.sever(socket);
        }
    }

    /** Whether closing it would end soon. Blocks for as long as the broker does not answer. */
    public boolean canClose() {
        Connection current = connection;
        if (connecting.isLocked()) {
            return false;
        }
        try {
            if (current != null && current.isOpen()) {
                closeQuietly(current.createChannel());
            }
            return true;
        } catch (IOException | RuntimeException e) {
            return false;
        }
    }

    /** Makes no attempt to connect for a while. */
    public void rest(Duration duration) {
        restingUntil = System.nanoTime() + duration.toNanos();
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
        end(opened);
    }

    /** Late news of a connection that has been replaced would begin an outage that nothing ends. */
    private synchronized void begin(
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
            log.warn("{} is interrupted, and will resume by itself: {}", purpose, description);
        }
    }

    private synchronized void end(Connection concerned) {
        Outage ended = outage;
        if (ended != null && concerned.equals(connection)) {
            outage = null;
            log.info("{} resumes after {} ms", purpose, NANOSECONDS.toMillis(System.nanoTime() - ended.since()));
        }
    }
}
