package io.reliableamqp.listen;

import static java.util.Objects.requireNonNullElse;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.deadletter.MessageCopy;
import io.reliableamqp.support.Text;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** One message as one channel delivered it. It ends exactly once: acknowledged, requeued or dropped. */
final class Delivery {

    enum End {
        ACK,
        REQUEUE,
        /** Left unhandled, for the broker to deliver again. */
        DROP
    }

    final Subscription source;
    final Envelope envelope;
    final BasicProperties properties;
    final byte[] body;

    /** Whether it came from the queue of suspects. */
    final boolean suspect;

    /** Completes when it has ended. */
    final CompletableFuture<Void> ended = new CompletableFuture<>();

    // One thread has it at a time, and it is handed over through locks.
    History history;

    @Nullable
    String key;

    boolean alone;
    long readySince;

    Delivery(
            Subscription source,
            String queue,
            Envelope envelope,
            BasicProperties properties,
            byte[] body,
            boolean suspect) {
        this.source = source;
        this.envelope = envelope;
        this.properties = properties;
        this.body = body;
        this.suspect = suspect;
        this.alone = suspect;
        this.history = History.of(queue, envelope, properties);
    }

    /** A suspect that has come back starts even during a clean stop, which would count against it like a crash. */
    boolean mayStart() {
        return source.isOpen() && (!source.isRetiring() || (suspect && envelope.isRedeliver()));
    }

    void end(End end) {
        source.end(this, end);
        ended.complete(null);
    }

    MessageCopy copy() {
        return new MessageCopy(
                properties, body, history, source.listener.broker().maxPropertiesBytes());
    }

    String id() {
        return Text.oneLine(requireNonNullElse(properties.getMessageId(), "(no id)"));
    }
}
