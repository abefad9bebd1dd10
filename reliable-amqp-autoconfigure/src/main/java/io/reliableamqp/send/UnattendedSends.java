package io.reliableamqp.send;

import io.reliableamqp.PublishException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;

/** Sends for callers whom an exception would harm. What fails is kept in the queue of {@link CommitReturns}. */
final class UnattendedSends {
    private static final Logger log = LoggerFactory.getLogger(UnattendedSends.class);
    private static final Duration PAUSE = Duration.ofSeconds(1);

    private final CommitReturns keeper;
    private volatile boolean stopping;
    private volatile boolean closed;

    UnattendedSends(CommitReturns keeper) {
        this.keeper = keeper;
    }

    /** An exception would close the connection, or skip its other listeners. So it throws only if nothing can be stored. */
    void fromConnectionCallback(BrokerClient broker, OutboundMessage message, Consumer<BrokerClient> send) {
        // Another broker may well be told of this one's trouble.
        if (isToldOfAnOutage() && !broker.isSound()) {
            throw message.refused(
                    "it comes from a callback for an alarm or a failure to connect, where no confirm can come. Send from another thread.",
                    null);
        }
        if (broker.canConfirmForThisThread()) {
            sendOrKeep(broker, message, () -> send.accept(broker), () -> true);
            return;
        }
        try (BrokerClient aside = broker.aside(message)) {
            sendOrKeep(aside, message, () -> send.accept(aside), () -> true);
        }
    }

    /** Waiting there would also keep the end of the outage from being noticed. */
    private static boolean isToldOfAnOutage() {
        return StackWalker.getInstance()
                .walk(frames -> frames.map(StackWalker.StackFrame::getMethodName)
                        .anyMatch(name -> name.equals("handleBlocked") || name.equals("createBareConnection")));
    }

    /** A recoverer in a container that we have set up runs outside the handler, and its exception is safe. */
    static boolean isInForeignConsumer(boolean usesConsumersChannel) {
        return !HandlerSends.isInHandler() && (usesConsumersChannel || isCalledByForeignConsumer());
    }

    private static boolean isCalledByForeignConsumer() {
        List<String> classes = StackWalker.getInstance()
                .walk(frames -> frames.map(StackWalker.StackFrame::getClassName).toList());
        return !classes.contains("io.reliableamqp.send.PlainListenerAdvice")
                && classes.stream()
                        .anyMatch(name -> name.startsWith("com.rabbitmq.client.impl.ConsumerDispatcher")
                                || name.equals(AbstractMessageListenerContainer.class.getName()));
    }

    /**
     * For a consumer that the starter has not set up. An exception would close its channel for good, or have its container
     * drop the input. So it waits out an outage or an alarm, as it would in the socket.
     */
    void fromForeignConsumer(BrokerClient broker, OutboundMessage message, Runnable send) {
        cuttingAtStop(
                broker, () -> sendOrKeep(broker, message, () -> untilAnswered(send, () -> stopping), () -> stopping));
    }

    void keepForForeignConsumer(BrokerClient broker, OutboundMessage copy, PublishException failure) {
        cuttingAtStop(broker, () -> keep(broker, copy, failure, () -> stopping));
    }

    private static void cuttingAtStop(BrokerClient broker, Runnable send) {
        try {
            send.run();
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
            OutboundMessage copy = CommitReturns.copyOf(
                    message.exchange(), message.routingKey(), message.properties(), message.body());
            keep(broker, copy, e, givesUp);
        }
    }

    private void keep(BrokerClient broker, OutboundMessage copy, PublishException failure, BooleanSupplier givesUp) {
        log.error(
                "A send whose caller cannot be told has failed, and goes to the queue '{}'. {}",
                CommitReturns.QUEUE,
                Text.oneLine(failure.getMessage()));
        untilAnswered(() -> store(broker, copy, failure), givesUp);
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

    private static void untilAnswered(Runnable send, BooleanSupplier givesUp) {
        while (true) {
            try {
                send.run();
                return;
            } catch (UnconfirmedException e) {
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

    void close() {
        stopping = true;
        closed = true;
    }
}
