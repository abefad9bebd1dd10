package io.reliableamqp.broker;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import io.reliableamqp.support.Backoff;
import io.reliableamqp.support.DaemonThread;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Keeps a connection within the limit on channels that the broker has for a user or a node. Unlike channel_max, that
 * limit is not negotiated: the broker closes the connection that exceeds it. So it is learned from the first refusal,
 * and from then on tested only on a connection that nobody else uses.
 */
final class ChannelLimit {

    private static final Logger log = LoggerFactory.getLogger(ChannelLimit.class);
    private static final Backoff RETEST = new Backoff(Duration.ofSeconds(1), Duration.ofSeconds(30));

    /** The broker goes on counting a closed channel for a moment. */
    private static final Duration RECOUNT_TIME = Duration.ofMillis(250);

    private final Supplier<@Nullable Connection> unsharedConnection;
    private final Set<Channel> channels = ConcurrentHashMap.newKeySet();
    private final AtomicBoolean testing = new AtomicBoolean();
    private volatile int learned = Integer.MAX_VALUE;
    private volatile String refusalText = "";
    private volatile long nextTest = System.nanoTime();
    private int failedTests;

    ChannelLimit(Supplier<@Nullable Connection> unsharedConnection) {
        this.unsharedConnection = unsharedConnection;
    }

    /** The most channels that this connection is known to be allowed. */
    int of(Connection connection) {
        return connection.getChannelMax() == 0 ? learned : Math.min(learned, connection.getChannelMax());
    }

    Channel openChannel(Connection connection) throws IOException {
        channels.removeIf(channel -> !channel.isOpen());
        int inUse = channels.size();
        if (inUse >= learned) {
            if (System.nanoTime() - nextTest >= 0 && testing.compareAndSet(false, true)) {
                DaemonThread.run("channel-limit", this::retest);
            }
            throw new NoFreeChannelException("the broker allows no more channels: " + refusalText);
        }
        try {
            Channel opened = connection.createChannel();
            if (opened == null) {
                throw new NoFreeChannelException(
                        "all " + connection.getChannelMax() + " channels of the connection (channel_max) are in use");
            }
            channels.add(opened);
            return opened;
        } catch (IOException e) {
            Refusal refusal = Refusal.closingConnection(e);
            if (refusal != null && refusal.code() == AMQP.NOT_ALLOWED) {
                refusalText = Text.oneLine(refusal.text());
                learned = inUse;
            }
            throw e;
        }
    }

    @SuppressWarnings("NonAtomicVolatileUpdate") // A lost update costs one more refusal or one more test.
    private void retest() {
        if (canOpenOneMore()) {
            LockSupport.parkNanos(RECOUNT_TIME.toNanos());
            failedTests = 0;
            learned = learned + 1;
        } else {
            nextTest = System.nanoTime() + RETEST.after(++failedTests).toNanos();
        }
        testing.set(false);
    }

    private boolean canOpenOneMore() {
        Connection unshared = unsharedConnection.get();
        try {
            return unshared != null && unshared.createChannel() != null;
        } catch (IOException | RuntimeException e) {
            log.debug("The broker still allows no more channels", e);
            return false;
        } finally {
            if (unshared != null) {
                unshared.abort(FactoryAccess.CLOSE_MILLIS);
            }
        }
    }
}
