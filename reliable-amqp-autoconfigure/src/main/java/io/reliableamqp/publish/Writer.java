package io.reliableamqp.publish;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.NoFreeChannelException;
import io.reliableamqp.broker.Outage;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.broker.TopologyReconciler;
import io.reliableamqp.publish.PendingSend.Mode;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.net.Socket;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The one thread that writes to the publishing connection, so that no caller can be stuck in a socket.
 *
 * <p>Each exchange gets a channel of its own, because a refusal leaves every unanswered send on its channel in doubt.
 * When channels are scarce, the further exchanges share one. The destinations of a channel that stalls get one each.
 */
final class Writer {

    private static final Logger log = LoggerFactory.getLogger(Writer.class);
    private static final Duration IDLE_CHANNEL_LIFE = Duration.ofSeconds(30);
    private static final Duration BUSY_POLL = Duration.ofMillis(50);
    private static final Duration IDLE_POLL = Duration.ofSeconds(1);
    private static final int MAX_DEDICATED_CHANNELS = 1000;
    private static final int MAX_ISOLATED_AT_ONCE = 32;

    private record FailedWrite(Connection connection, Throwable cause) {}

    private final ManagedConnection connection;
    private final ConfirmHandler confirms;
    private final Runnable awaitTopology;
    private final BlockingQueue<Runnable> tasks = new LinkedBlockingQueue<>();
    private final Duration stallTime;

    /** By exchange name, or by {@link Destination} for one that may have stalled a channel. */
    private final Map<Object, PublishChannel> dedicated = new ConcurrentHashMap<>();

    /** For transactions, and for the confirmed sends that have no dedicated channel. */
    private final Map<Mode, PublishChannel> shared = new ConcurrentHashMap<>();

    /** Stalled channels, kept open because a late answer on one ends a destination's silence. */
    private final List<PublishChannel> stalled = new ArrayList<>();

    private final Set<PublishChannel> ready = new LinkedHashSet<>();
    private final Thread thread = new Thread(this::work, "reliable-amqp-writer");
    private final AtomicBoolean started = new AtomicBoolean();
    private volatile boolean closed;
    private volatile boolean pingWanted;
    private volatile @Nullable String channelShortage;
    private @Nullable Connection lastConnection;
    private @Nullable Socket socket;
    private @Nullable FailedWrite failedWrite;
    private long lastTidied = System.nanoTime();

    Writer(ManagedConnection connection, Duration timeout, TopologyReconciler reconciler, Scheduler timer) {
        this.connection = connection;
        this.confirms = new ConfirmHandler(timeout, reconciler, timer, this::submit);
        // After a start without the broker, a message must not overtake the bindings that it needs.
        this.awaitTopology = () -> Wait.finished(reconciler.catchUp(), timeout.dividedBy(2));
        this.stallTime = timeout.dividedBy(2);
        thread.setDaemon(true);
    }

    private PublishChannel newChannel(Mode mode) {
        return new PublishChannel(
                mode,
                confirms,
                (channel, task) -> tasks.add(() -> {
                    task.run();
                    ready.add(channel);
                }));
    }

    ConfirmHandler confirms() {
        return confirms;
    }

    /** Why the last send that needed a channel could get none, or null if it got one. */
    @Nullable
    String channelShortage() {
        return channelShortage;
    }

    void submit(PendingSend send) {
        tasks.add(() -> enqueue(send, channelFor(send)));
        if (!started.get() && started.compareAndSet(false, true)) {
            thread.start();
        }
    }

    /** Has the broker asked for a sign of life, which tells a silent queue from a dead connection. */
    void ping() {
        pingWanted = true;
        tasks.add(() -> {});
    }

    /** Whether its destination, and not another send on its channel, is why this send has no answer. For any thread. */
    boolean isSilenceOfItsDestination(PendingSend send) {
        PublishChannel channel = send.mode != Mode.CONFIRM
                ? shared.get(send.mode)
                : Stream.of(
                                dedicated.get(send.destination),
                                dedicated.get(send.destination.exchange()),
                                shared.get(send.mode))
                        .filter(Objects::nonNull)
                        .findFirst()
                        .orElse(null);
        if (channel == null || send.mode == Mode.ROLLBACK) {
            return false;
        }
        Long unansweredSince = send.unansweredSince;
        return channel.ledger().isStalledFor(stallTime)
                ? channel.ledger().hasOnly(send.destination)
                : unansweredSince != null && System.nanoTime() - unansweredSince > stallTime.toNanos();
    }

    /**
     * A quorum queue without a majority can block the broker's side of a channel, and after some hundreds of messages
     * that of the whole connection. So the sends on a stalled channel go again, slowly and apart from each other.
     */
    void replaceStalledChannels() {
        tasks.add(() -> Stream.concat(dedicated.values().stream(), shared.values().stream())
                .filter(channel -> channel.ledger().isStalledFor(stallTime))
                .toList()
                .forEach(this::replace));
    }

    private void replace(PublishChannel channel) {
        dedicated.values().remove(channel);
        shared.values().remove(channel);
        stalled.add(channel);
        List<Destination> suspects = channel.ledger().destinations();
        if (channel.mode() != Mode.CONFIRM) {
            shared(channel.mode()).startingSlowly();
        } else if (suspects.size() <= Math.min(MAX_ISOLATED_AT_ONCE, maxDedicated() - dedicated.size())) {
            suspects.forEach(suspect -> dedicated.computeIfAbsent(
                    suspect, key -> newChannel(Mode.CONFIRM).startingSlowly()));
        }
        channel.evacuate().forEach(send -> enqueue(send, channelFor(send)));
    }

    private PublishChannel channelFor(PendingSend send) {
        if (send.mode != Mode.CONFIRM) {
            return shared(send.mode);
        }
        PublishChannel isolated = dedicated.get(send.destination);
        if (isolated != null) {
            return isolated;
        }
        String exchange = send.destination.exchange();
        // Earlier sends to this exchange may be on the shared channel, and a new channel would overtake them.
        if (!dedicated.containsKey(exchange)
                && (dedicated.size() >= maxDedicated() || !shared(Mode.CONFIRM).isIdle())) {
            return shared(Mode.CONFIRM);
        }
        return dedicated.computeIfAbsent(exchange, name -> newChannel(Mode.CONFIRM));
    }

    private PublishChannel shared(Mode mode) {
        return shared.computeIfAbsent(mode, this::newChannel);
    }

    /** Half of the connection's channels are left to transactions and to Spring. */
    private int maxDedicated() {
        return Math.min(MAX_DEDICATED_CHANNELS, connection.channelMax() / 2);
    }

    private void enqueue(PendingSend send, PublishChannel channel) {
        channel.add(send);
        ready.add(channel);
    }

    private void work() {
        while (!closed && !Thread.currentThread().isInterrupted()) {
            try {
                writeUntilClosed();
            } catch (VirtualMachineError | LinkageError whileLogging) {
                LockSupport.parkNanos(BUSY_POLL.toNanos());
            }
        }
    }

    private void writeUntilClosed() {
        List<Runnable> batch = new ArrayList<>();
        while (!closed) {
            try {
                boolean idle = ready.isEmpty() && connection.outage() == null && failedWrite == null;
                Runnable first = tasks.poll((idle ? IDLE_POLL : BUSY_POLL).toNanos(), NANOSECONDS);
                if (first != null) {
                    batch.add(first);
                    tasks.drainTo(batch);
                    batch.forEach(Runnable::run);
                }
                write();
            } catch (InterruptedException e) {
                return;
            } catch (IOException | ShutdownSignalException e) {
                log.debug("Could not write; the sends wait for the next connection", e);
            } catch (RuntimeException | Error e) {
                log.error("The writer failed, and goes on", e);
            } finally {
                batch.clear();
            }
        }
    }

    private void write() throws IOException {
        ready.removeIf(channel -> !channel.hasWaiting());
        // During an outage sends are turned away, so the writer must reconnect even with nothing to write.
        if (ready.isEmpty() && connection.outage() == null && failedWrite == null && !pingWanted) {
            closeUnusedChannels();
            return;
        }
        Connection current = connection.connect();
        if (!current.equals(lastConnection)) {
            lastConnection = current;
            socket = connection.socketOf(current);
            confirms.silent().clear();
            confirms.heard();
            awaitTopology.run();
        }
        Outage outage = connection.outage();
        if (outage != null && outage.isAlarm()) {
            // The broker reads nothing, so a write could only get stuck or fail.
            return;
        }
        if (failedWrite != null) {
            discardConnection(failedWrite);
            return;
        }
        try {
            if (pingWanted) {
                pingWanted = false;
                connection.ping();
                confirms.heard();
            }
            for (PublishChannel channel : List.copyOf(ready)) {
                write(channel, current);
            }
        } catch (IOException | RuntimeException | Error e) {
            // Nobody knows how much of it the broker got, so later confirms could match the wrong sends.
            failedWrite = new FailedWrite(current, e);
            throw e;
        }
        closeUnusedChannels();
    }

    private void write(PublishChannel channel, Connection current) throws IOException {
        try {
            boolean opening = !channel.isOpen();
            if (opening && dedicated.size() > maxDedicated() && moveToShared(channel)) {
                return;
            }
            channel.write(connection, current, socket);
            if (opening) {
                channelShortage = null;
            }
        } catch (NoFreeChannelException e) {
            doWithoutChannel(channel, e);
        } catch (IOException | ShutdownSignalException e) {
            // The shutdown listener deals with a channel that has closed, and the other channels go on.
            if (!(e instanceof ShutdownSignalException || e.getCause() instanceof ShutdownSignalException)) {
                throw e;
            }
        }
    }

    private void doWithoutChannel(PublishChannel channel, NoFreeChannelException shortage) {
        if (channel.equals(shared.get(Mode.ROLLBACK))) {
            // A health probe is not worth a channel that real sends may need.
            channel.takeWaiting().forEach(PendingSend::succeed);
        } else if (!moveToShared(channel)) {
            channelShortage = shortage.getMessage();
            channels()
                    .filter(other -> other.isOpen() && other.isIdle())
                    .findFirst()
                    .ifPresent(PublishChannel::close);
        }
    }

    /** Returns false if it is not a dedicated channel. */
    private boolean moveToShared(PublishChannel channel) {
        if (!dedicated.values().remove(channel)) {
            return false;
        }
        channel.takeWaiting().forEach(send -> enqueue(send, shared(Mode.CONFIRM)));
        // Wakes this thread, so that the shared channel is written without a pause.
        tasks.add(() -> {});
        return true;
    }

    private void discardConnection(FailedWrite failed) {
        failedWrite = null;
        // Some transports leave it open, with half a message written.
        if (failed.connection().isOpen()) {
            connection.replace(
                    System.nanoTime(), "a write failed: " + Refusal.describe(failed.cause()), failed.cause());
        }
        // A connection whose close goes unanswered may never tell its channels.
        channels().forEach(channel -> {
            channel.forget();
            ready.add(channel);
        });
        tasks.add(() -> {});
    }

    private Stream<PublishChannel> channels() {
        return Stream.of(dedicated.values(), shared.values(), stalled).flatMap(Collection::stream);
    }

    private void closeUnusedChannels() {
        if (System.nanoTime() - lastTidied < IDLE_CHANNEL_LIFE.toNanos()) {
            return;
        }
        lastTidied = System.nanoTime();
        confirms.silent().forgetOld();
        for (PublishChannel channel :
                channels().filter(each -> each.isUnusedFor(IDLE_CHANNEL_LIFE)).toList()) {
            dedicated.values().remove(channel);
            stalled.remove(channel);
            channel.close();
        }
    }

    void close() {
        closed = true;
        thread.interrupt();
    }
}
