package io.reliableamqp.publish;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Refusal;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One channel at a time and the sends waiting for it. Each exchange has its own, because a channel error leaves every
 * unanswered send on that channel in doubt. Transactions share one, and one commit covers all that were waiting.
 *
 * <p>It belongs to the writer thread. The connection's reader thread touches only {@link ConfirmLedger}, {@link RefusalIsolator} and the volatile fields.
 */
final class PublishChannel {

    private static final Duration SHORTEST_CHANNEL_LIFE = Duration.ofSeconds(1);

    private final boolean transactional;
    private final Writer writer;
    private final ConfirmHandler answers;
    private final Deque<PendingSend> waiting = new ArrayDeque<>();
    private final RefusalIsolator window = new RefusalIsolator();
    private ConfirmLedger unconfirmed = new ConfirmLedger();
    private @Nullable Channel channel;
    private long lastUsed;
    private long openedAt;
    private volatile boolean nacked;
    private volatile boolean awaitsCommit;

    PublishChannel(boolean transactional, Writer writer, ConfirmHandler answers) {
        this.transactional = transactional;
        this.writer = writer;
        this.answers = answers;
    }

    void add(PendingSend send) {
        waiting.add(send);
        lastUsed = send.began;
    }

    boolean hasWork() {
        while (!waiting.isEmpty() && waiting.getFirst().remaining().isEmpty()) {
            waiting.removeFirst();
        }
        return !waiting.isEmpty();
    }

    /** How many sends it is likely to write now. */
    int writable() {
        return channel == null || (transactional && unconfirmed.size() > 0)
                ? 0
                : Math.min(waiting.size(), Math.max(0, window.size() - unconfirmed.size()));
    }

    /** Writes what may be written now. An answer or the channel's end wakes it for the rest. */
    void write(ManagedConnection link, TcpBatching burst) throws IOException {
        Channel open = channel != null ? channel : open(link, burst);
        // Set before the look, so that an answer which comes just after it wakes the writer.
        awaitsCommit = transactional;
        if (transactional && unconfirmed.size() > 0) {
            return;
        }
        awaitsCommit = false;
        // On RabbitMQ 3, a channel first used while a queue's leader was dead nacks until that very node is back.
        if (nacked && unconfirmed.size() == 0 && System.nanoTime() - openedAt > SHORTEST_CHANNEL_LIFE.toNanos()) {
            burst.close();
            ManagedConnection.closeQuietly(open);
            return;
        }
        while (hasWork() && open.isOpen() && unconfirmed.size() < window.size()) {
            burst.beforeSend();
            publish(open, waiting.removeFirst());
        }
        if (transactional && unconfirmed.size() > 0) {
            burst.close();
            commit(open, unconfirmed);
        }
    }

    private void publish(Channel open, PendingSend send) throws IOException {
        List<OutboundMessage> messages = send.remaining();
        if (messages.isEmpty()) {
            return;
        }
        unconfirmed.add(send);
        for (OutboundMessage message : messages) {
            try {
                boolean mandatory = message.routing().isMandatory();
                open.basicPublish(
                        message.exchange(), message.routingKey(), mandatory, message.properties(), message.body());
            } catch (IllegalArgumentException e) {
                // This broker's frames are smaller than usual. Nothing of this message was written.
                unconfirmed.withdrawLast();
                send.fail(first -> message.refused(String.valueOf(e.getMessage()), e));
                if (transactional) {
                    ManagedConnection.closeQuietly(open);
                }
                return;
            } catch (RuntimeException | Error e) {
                // Nobody knows whether the broker counted it, so later confirms could match the wrong send.
                ManagedConnection.closeQuietly(open);
                throw e;
            }
        }
    }

    @SuppressWarnings("FutureReturnValueIgnored") // A failed commit closes the channel, which reports it.
    private void commit(Channel open, ConfirmLedger written) throws IOException {
        open.asyncCompletableRpc(new AMQP.Tx.Commit.Builder().build())
                .thenRun(() -> answered(written.takeAll(), answers::confirmed));
    }

    private Channel open(ManagedConnection link, TcpBatching burst) throws IOException {
        burst.close();
        Channel opened = link.openChannel();
        ConfirmLedger written = new ConfirmLedger();
        if (transactional) {
            opened.txSelect();
        } else {
            opened.confirmSelect();
            opened.addConfirmListener(
                    (sequence, multiple) -> answered(written.take(sequence, multiple), answers::confirmed),
                    (sequence, multiple) -> {
                        nacked = true;
                        answered(written.take(sequence, multiple), answers::nacked);
                    });
        }
        opened.addReturnListener(written::markReturned);
        opened.addShutdownListener(signal -> writer.run(this, () -> closed(signal)));
        unconfirmed = written;
        channel = opened;
        openedAt = System.nanoTime();
        nacked = false;
        answers.heard();
        return opened;
    }

    private void answered(List<PendingSend> sends, Consumer<PendingSend> answer) {
        answers.heard();
        sends.forEach(answer);
        if (window.answered(sends.size()) || awaitsCommit) {
            writer.run(this, () -> {});
        }
    }

    private void closed(ShutdownSignalException signal) {
        channel = null;
        List<PendingSend> inDoubt = unconfirmed.takeAll();
        Refusal refusal = Refusal.in(signal);
        if (refusal != null) {
            if (!transactional && refusal.isNotFound()) {
                inDoubt.forEach(send -> answers.refused(send, refusal, signal));
                return;
            }
            window.refusedOneOf(inDoubt.size());
            if (inDoubt.size() == 1) {
                answers.refused(inDoubt.get(0), refusal, signal);
                return;
            }
        }
        for (int i = inDoubt.size() - 1; i >= 0; i--) {
            waiting.addFirst(inDoubt.get(i));
        }
    }

    /** Returns whether it had nothing to do for that long, and is now closed. */
    boolean closeIfIdle(Duration idle) {
        if (hasWork()
                || System.nanoTime() - lastUsed < idle.toNanos()
                || (unconfirmed.size() > 0 && !answers.hasExpired(lastUsed))) {
            return false;
        }
        ManagedConnection.closeQuietly(channel);
        return true;
    }
}
