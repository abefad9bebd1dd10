package io.reliableamqp.publish;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.RefusedException;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Outage;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** Whether a publisher's sends are being confirmed, for health, meters and the shutdown. */
public final class PublisherHealth {
    private static final Duration OVERDUE = Duration.ofSeconds(5);
    private static final OutboundMessage PROBE = new OutboundMessage(
            "", "amq.reliable-amqp.probe", new BasicProperties(), new byte[0], OutboundMessage.Routing.UNCHECKED);

    private final Publisher publisher;
    private final ManagedConnection connection;
    private final Duration timeout;
    private volatile CompletableFuture<?> probing = CompletableFuture.completedFuture(null);
    private volatile boolean mayProbe = true;

    PublisherHealth(Publisher publisher, ManagedConnection connection, Duration timeout) {
        this.publisher = publisher;
        this.connection = connection;
        this.timeout = timeout;
    }

    /**
     * Publishes an empty message and rolls it back, unless real ones are on their way: the broker tells only a
     * connection that publishes of an alarm. When the future completes, {@link #problem()} is up to date.
     */
    public synchronized CompletableFuture<?> probe() {
        if (mayProbe && publisher.pending().isEmpty()) {
            // A user without the right to the default exchange is refused, and the broker logs each refusal.
            probing = publisher
                    .submit(List.of(PROBE), PendingSend.Mode.ROLLBACK, System.nanoTime(), Duration.ZERO)
                    .handle((returned, failure) -> mayProbe = !(failure instanceof RefusedException));
        }
        return probing;
    }

    /** Why sends are not being confirmed at present, or null. */
    public @Nullable String problem() {
        Outage outage = connection.outage();
        if (outage != null) {
            return outage.description();
        }
        long overdue = Math.min(OVERDUE.toNanos(), timeout.toNanos() / 2);
        for (PendingSend send : publisher.pending()) {
            if (System.nanoTime() - send.began > overdue) {
                return stillUnconfirmed(
                        send.destination,
                        send.nacks > 0
                                ? "a queue rejects it, so it is full or failing"
                                : "the broker has not answered");
            }
        }
        return publisher
                .silentDestination()
                .map(silent -> stillUnconfirmed(silent, "the broker has not answered, so further ones fail at once"))
                .orElse(null);
    }

    private static String stillUnconfirmed(Destination destination, String why) {
        return "a message to " + destination.describe() + " is still unconfirmed: " + why;
    }

    public int unconfirmed() {
        return Math.max(0, publisher.pending().size() - (probing.isDone() ? 0 : 1));
    }
}
