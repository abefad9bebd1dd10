package io.reliableamqp.publish;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.publish.PendingSend.Mode;
import io.reliableamqp.support.DaemonThread;
import java.io.IOException;
import java.net.Socket;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One channel at a time, and the sends that wait for it. On a transactional channel, one commit covers all that were
 * waiting.
 *
 * <p>It belongs to the writer thread. The connection's reader thread touches only the {@link ConfirmLedger}, the
 * {@link RefusalIsolator} and the volatile fields.
 */
final class PublishChannel {

    private static final Duration SHORTEST_CHANNEL_LIFE = Duration.ofSeconds(1);
    private static final int MAX_KNOWN_EXCHANGES = 10_000;

    private final Mode mode;
    private final ConfirmHandler confirms;
    private final BiConsumer<PublishChannel, Runnable> onWriterThread;
    private final Deque<PendingSend> waiting = new ArrayDeque<>();
    private final RefusalIsolator isolator = new RefusalIsolator();
    private final Set<String> knownExchanges = new HashSet<>();
    private volatile ConfirmLedger ledger = new ConfirmLedger();
    private @Nullable Channel channel;
    private boolean committing;
    private boolean lastExchangeWasNew;
    private long lastUsed = System.nanoTime();
    private long openedAt;
    private volatile boolean nacked;
    private volatile boolean awaitsCommit;

    /** @param onWriterThread runs a task on the writer thread, which then writes what this channel has waiting */
    PublishChannel(Mode mode, ConfirmHandler confirms, BiConsumer<PublishChannel, Runnable> onWriterThread) {
        this.mode = mode;
        this.confirms = confirms;
        this.onWriterThread = onWriterThread;
    }

    void add(PendingSend send) {
        waiting.add(send);
        lastUsed = System.nanoTime();
    }

    /** Hands over the sends that are not written yet. */
    List<PendingSend> takeWaiting() {
        List<PendingSend> taken = List.copyOf(waiting);
        waiting.clear();
        return taken;
    }

    /** Hands over all sends whose callers still wait, written or not. The expired ones stay for their late answers. */
    List<PendingSend> evacuate() {
        List<PendingSend> written = ledger.takeUnended();
        written.forEach(send -> {
            send.unansweredSince = null;
            send.mayBeStored = true;
        });
        return Stream.concat(written.stream(), takeWaiting().stream()).toList();
    }

    /** Makes it write one send at a time at first, and more as answers come. */
    PublishChannel startingSlowly() {
        isolator.refusedOneOf(1);
        return this;
    }

    /** Any thread may read it. */
    ConfirmLedger ledger() {
        return ledger;
    }

    boolean hasWaiting() {
        while (!waiting.isEmpty() && waiting.getFirst().remaining().isEmpty()) {
            waiting.removeFirst();
        }
        return !waiting.isEmpty();
    }

    Mode mode() {
        return mode;
    }

    boolean isOpen() {
        return channel != null;
    }

    /** Whether it has no send to write, and none whose caller still waits for the answer. */
    boolean isIdle() {
        return !hasWaiting() && ledger.allEnded();
    }

    /** An unanswered send keeps it in use for longer, because the late answer ends a destination's silence. */
    boolean isUnusedFor(Duration duration) {
        return isIdle()
                && System.nanoTime() - lastUsed > (ledger.size() == 0 ? duration : SilentDestinations.MEMORY).toNanos();
    }

    /** Writes what may be written now. An answer or the channel's end wakes the writer for the rest. */
    void write(ManagedConnection connection, Connection current, @Nullable Socket socket) throws IOException {
        // Set before the check, so that an answer which comes just after it wakes the writer.
        awaitsCommit = mode != Mode.CONFIRM;
        if (mode != Mode.CONFIRM && ledger.size() > 0) {
            return;
        }
        awaitsCommit = false;
        committing = false;
        // On RabbitMQ 3, a channel first used while a queue's leader was dead nacks until that very node is back.
        if (nacked && ledger.size() == 0 && System.nanoTime() - openedAt > SHORTEST_CHANNEL_LIFE.toNanos()) {
            close();
        }
        Channel open = channel != null ? channel : adopt(connection.openChannel(current));
        try (TcpBatching batching = new TcpBatching(socket, Math.min(waiting.size(), isolator.window()))) {
            while (hasWaiting() && open.isOpen() && ledger.size() < isolator.window()) {
                if (lastExchangeWasNew && ledger.size() > 0) {
                    batching.close();
                    // basicQos is a barrier. If the exchange is missing, its first send is then the last one written,
                    // which is the only one that a refusal proves not to be stored.
                    open.basicQos(0);
                }
                batching.beforeSend();
                publish(open, waiting.removeFirst());
            }
        }
        if (mode != Mode.CONFIRM && ledger.size() > 0 && open.isOpen()) {
            endTransaction(open, ledger);
        }
    }

    private void publish(Channel open, PendingSend send) throws IOException {
        List<OutboundMessage> messages = send.remaining();
        if (messages.isEmpty()) {
            return;
        }
        ledger.add(send);
        for (OutboundMessage message : messages) {
            try {
                boolean mandatory = message.routing().isMandatory();
                open.basicPublish(
                        message.exchange(), message.routingKey(), mandatory, message.properties(), message.body());
            } catch (IllegalArgumentException e) {
                // Its headers exceed the negotiated frame size. Nothing of this message was written.
                ledger.withdrawLast();
                send.reject(first -> message.refused(e.getMessage() + ". Move large values to the body.", e));
                if (mode != Mode.CONFIRM) {
                    close();
                }
                return;
            }
        }
        if (knownExchanges.size() > MAX_KNOWN_EXCHANGES) {
            knownExchanges.clear();
        }
        lastExchangeWasNew = mode == Mode.CONFIRM && knownExchanges.add(send.destination.exchange());
    }

    @SuppressWarnings("FutureReturnValueIgnored") // A failed commit closes the channel, which reports it.
    private void endTransaction(Channel open, ConfirmLedger written) throws IOException {
        // Set before the write, since one that fails may still have reached the broker.
        committing = true;
        open.asyncCompletableRpc(
                        mode == Mode.COMMIT
                                ? new AMQP.Tx.Commit.Builder().build()
                                : new AMQP.Tx.Rollback.Builder().build())
                .thenRun(() -> answered(written.takeAll(), confirms::confirmed));
    }

    private Channel adopt(Channel opened) throws IOException {
        ConfirmLedger written = new ConfirmLedger();
        if (mode == Mode.CONFIRM) {
            opened.confirmSelect();
            opened.addConfirmListener(
                    (sequence, multiple) -> answered(written.take(sequence, multiple), confirms::confirmed),
                    (sequence, multiple) -> {
                        nacked = true;
                        answered(written.take(sequence, multiple), confirms::nacked);
                    });
        } else {
            opened.txSelect();
        }
        opened.addReturnListener(written::markReturned);
        opened.addShutdownListener(signal -> onWriterThread.accept(this, () -> {
            if (opened.equals(channel)) {
                ended(Refusal.in(signal), signal);
            }
        }));
        ledger = written;
        channel = opened;
        openedAt = System.nanoTime();
        knownExchanges.clear();
        confirms.heard();
        return opened;
    }

    private void answered(List<PendingSend> sends, Consumer<PendingSend> answer) {
        confirms.heard();
        for (PendingSend send : sends) {
            send.unansweredSince = null;
            confirms.silent().remove(send.destination);
            answer.accept(send);
        }
        if (isolator.answered(sends.size()) || awaitsCommit) {
            onWriterThread.accept(this, () -> {});
        }
    }

    /** What is unanswered waits for the next channel. */
    void close() {
        Channel closing = channel;
        boolean stuck = ledger.size() > 0 && ledger.allEnded();
        forget();
        if (stuck) {
            // The broker's side may be blocked, and then does not answer the close either.
            DaemonThread.run("close", () -> ManagedConnection.closeQuietly(closing));
        } else {
            ManagedConnection.closeQuietly(closing);
        }
    }

    /** As {@link #close}, for a channel to which nothing more may be written. */
    void forget() {
        ended(null, null);
    }

    private void ended(@Nullable Refusal refusal, @Nullable Throwable signal) {
        channel = null;
        nacked = false;
        List<PendingSend> unanswered = ledger.takeAll();
        unanswered.forEach(send -> send.unansweredSince = null);
        possiblyStored(unanswered, refusal).forEach(send -> send.mayBeStored |= send.returned.isEmpty());
        committing = false;
        if (refusal != null && unanswered.size() == 1 && !(mode == Mode.CONFIRM && refusal.isNotFound())) {
            isolator.refusedOneOf(1);
            confirms.refused(unanswered.get(0), refusal, signal);
            return;
        }
        for (int i = unanswered.size() - 1; i >= 0; i--) {
            waiting.addFirst(unanswered.get(i));
        }
        if (refusal != null && !refuseMissingExchange(unanswered, refusal, signal)) {
            isolator.refusedOneOf(unanswered.size());
        }
    }

    private List<PendingSend> possiblyStored(List<PendingSend> unanswered, @Nullable Refusal refusal) {
        if (mode == Mode.CONFIRM) {
            // The broker discards all that follows the send which it refuses, so the last one written is not stored.
            return refusal == null || unanswered.isEmpty() ? unanswered : unanswered.subList(0, unanswered.size() - 1);
        }
        boolean committed = refusal == null ? committing : refusal.isPartialCommit() && unanswered.size() > 1;
        return committed ? unanswered : List.of();
    }

    /** Ends every send to a missing exchange at once, so that each need not close a channel of its own. */
    private boolean refuseMissingExchange(List<PendingSend> unanswered, Refusal refusal, @Nullable Throwable signal) {
        List<String> exchanges = unanswered.stream()
                .map(send -> send.destination.exchange())
                .distinct()
                .toList();
        // The broker cuts its text short, so a long name is recognized only by being the only one.
        String missing = exchanges.stream()
                .filter(exchange -> exchanges.size() == 1 || refusal.namesMissingExchange(exchange))
                .findFirst()
                .orElse(null);
        if (mode != Mode.CONFIRM || !refusal.isNotFound() || missing == null) {
            return false;
        }
        for (PendingSend send : takeWaiting()) {
            if (send.destination.exchange().equals(missing)) {
                confirms.refused(send, refusal, signal);
            } else {
                waiting.add(send);
            }
        }
        return true;
    }
}
