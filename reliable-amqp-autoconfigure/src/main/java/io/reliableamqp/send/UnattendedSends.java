package io.reliableamqp.send;

import io.reliableamqp.PublishException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.SerialExecutor;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BooleanSupplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Sends for callers whom an exception would harm. What fails is kept in the queue of {@link CommitReturns}. */
final class UnattendedSends {
    private static final Logger log = LoggerFactory.getLogger(UnattendedSends.class);
    private static final Duration PAUSE = Duration.ofSeconds(1);

    /** A listener that sends at each failure to connect would otherwise fill the heap in a long outage. */
    private static final int MOST_PENDING = 1000;

    private final CommitReturns keeper;
    private final Executor inOrder;
    private final AtomicInteger pending = new AtomicInteger();
    private volatile boolean unanswered;
    private volatile boolean stopping;
    private volatile boolean closed;

    UnattendedSends(CommitReturns keeper, Executor threads) {
        this.keeper = keeper;
        this.inOrder = new SerialExecutor(threads);
    }

    /**
     * An exception would close the connection, or skip its other listeners. The wait is short, because this thread holds up
     * deliveries, and a route that must be declared first may need it after all.
     */
    void fromConnectionCallback(BrokerClient broker, OutboundMessage message, Runnable send) {
        if (pending.get() >= MOST_PENDING) {
            throw message.refused(
                    "too many sends from a connection's callbacks are unconfirmed. Send from another thread.", null);
        }
        pending.incrementAndGet();
        CompletableFuture<?> stored = CompletableFuture.runAsync(
                        () -> sendOrKeep(broker, message, send, () -> closed), inOrder)
                .whenComplete((done, failure) -> {
                    pending.decrementAndGet();
                    if (failure != null) {
                        log.error(
                                "A send from a connection's callback may be lost, since it could not be kept either: {}",
                                Text.oneLine(failure.getMessage()));
                    }
                });
        if (broker.publishing().isReadByAnotherThread()) {
            var unused = Wait.finished(stored, PAUSE);
        }
    }

    /**
     * For a consumer that the starter has not set up. An exception would close its channel for good, or have its container
     * drop the input. So it waits out an outage or an alarm, as it would in the socket.
     */
    void fromForeignConsumer(BrokerClient broker, OutboundMessage message, Runnable send) {
        try {
            sendOrKeep(broker, message, () -> untilAnswered(send, () -> stopping), () -> stopping);
        } catch (UnconfirmedException stops) {
            // Whatever the consumer makes of the exception must not reach the broker, so that its input comes again.
            broker.cutSpringsConnections();
            throw stops;
        }
    }

    private void sendOrKeep(BrokerClient broker, OutboundMessage message, Runnable send, BooleanSupplier givesUp) {
        try {
            send.run();
        } catch (PublishException e) {
            if (e instanceof UnconfirmedException && givesUp.getAsBoolean()) {
                throw e;
            }
            log.error(
                    "A send whose caller cannot be told has failed, and goes to the queue '{}'. {}",
                    CommitReturns.QUEUE,
                    Text.oneLine(e.getMessage()));
            OutboundMessage copy = CommitReturns.copyOf(
                    message.exchange(), message.routingKey(), message.properties(), message.body());
            untilAnswered(() -> store(broker, copy, e), givesUp);
        }
    }

    private void store(BrokerClient broker, OutboundMessage copy, PublishException failure) {
        CompletableFuture<?> stored = keeper.storeOnce(broker, copy);
        // A closed broker client never gets to declare the queue.
        while (!Wait.finished(stored, PAUSE)) {
            if (closed || Thread.currentThread().isInterrupted()) {
                throw failure;
            }
        }
        Publisher.await(stored);
    }

    private void untilAnswered(Runnable send, BooleanSupplier givesUp) {
        while (true) {
            try {
                send.run();
                unanswered = false;
                return;
            } catch (UnconfirmedException e) {
                unanswered = true;
                if (Wait.until(givesUp, PAUSE) || Thread.currentThread().isInterrupted()) {
                    throw e;
                }
            }
        }
    }

    /** A consumer that waits holds its channel's lock, which stopping its container needs. */
    void beginStopping() {
        stopping = true;
    }

    /** Returns once all is sent or kept, or the broker does not answer. */
    void await(Duration limit) {
        Wait.until(() -> pending.get() == 0 || unanswered, limit);
    }

    void close() {
        stopping = true;
        closed = true;
    }
}
