package io.reliableamqp.deadletter;

import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.DeadLetter;
import io.reliableamqp.MessageParkedEvent;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.SerialExecutor;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Publishes {@link MessageParkedEvent}s one at a time. Their listeners can neither hold up parking nor fill the heap. */
public final class ParkedEvents {
    private static final Logger log = LoggerFactory.getLogger(ParkedEvents.class);

    /** A guess at what an exception and the objects around a copy take. */
    private static final int OVERHEAD_BYTES = 4096;

    private static final Duration SHUTDOWN_WAIT = Duration.ofSeconds(5);

    private final Consumer<MessageParkedEvent> application;
    private final Executor inTurn;
    private final long maxBytes;
    private final boolean logsThrowables;
    private final AtomicLong bytes = new AtomicLong();

    /** @param maxBytes how much memory the waiting events may take, beside one of any size */
    public ParkedEvents(
            Consumer<MessageParkedEvent> application, Executor threads, long maxBytes, boolean logsThrowables) {
        this.application = application;
        this.inTurn = new SerialExecutor(threads);
        this.maxBytes = maxBytes;
        this.logsThrowables = logsThrowables;
    }

    /** Never blocks. */
    public void parked(String listenerId, String workQueue, OutboundMessage copy, @Nullable Throwable cause) {
        long size = copy.size() + OVERHEAD_BYTES;
        if (bytes.getAndAdd(size) > maxBytes) {
            bytes.addAndGet(-size);
            log.error(
                    "There is no MessageParkedEvent for message {} in '{}': too many are waiting for a slow event listener",
                    Text.oneLine(copy.properties().getMessageId()),
                    copy.routingKey());
            return;
        }
        inTurn.execute(() -> {
            try {
                Delivery parked =
                        new Delivery(new Envelope(0, false, "", copy.routingKey()), copy.properties(), copy.body());
                publish(listenerId, new ParkedMessage(workQueue, parked).describe(), cause);
            } finally {
                bytes.addAndGet(-size);
            }
        });
    }

    private void publish(String listenerId, DeadLetter letter, @Nullable Throwable cause) {
        try {
            application.accept(new MessageParkedEvent(listenerId, letter, cause));
        } catch (Throwable e) {
            log.atError()
                    .setCause(logsThrowables ? e : null)
                    .log(
                            "A listener of MessageParkedEvent failed on message {} of listener '{}', which stays parked: {}",
                            Text.oneLine(letter.id()),
                            listenerId,
                            Failure.of(null, e).summary());
        }
    }

    /** Call while the application's beans still work. */
    public void awaitPublished() {
        if (!Wait.until(() -> bytes.get() == 0, SHUTDOWN_WAIT)) {
            log.warn("The application stops before every MessageParkedEvent is published. Their messages stay parked.");
        }
    }
}
