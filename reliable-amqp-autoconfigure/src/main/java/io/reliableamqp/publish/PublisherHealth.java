package io.reliableamqp.publish;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.RefusedException;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Outage;
import io.reliableamqp.support.Text;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/** Whether a publisher's sends are being confirmed, for health, meters and the shutdown. */
public final class PublisherHealth {
    private static final Duration OVERDUE = Duration.ofSeconds(5);
    /** No queue can have this name, so the broker confirms the message and drops it. */
    private static final OutboundMessage PROBE = new OutboundMessage(
            "", "amq.reliable-amqp.probe", new BasicProperties(), new byte[0], OutboundMessage.Routing.UNCHECKED);

    private final Publisher publisher;
    private final ManagedConnection link;
    private final Duration timeout;
    private volatile CompletableFuture<?> probing = CompletableFuture.completedFuture(null);
    private volatile boolean mayProbe = true;

    PublisherHealth(Publisher publisher, ManagedConnection link, Duration timeout) {
        this.publisher = publisher;
        this.link = link;
        this.timeout = timeout;
    }

    /**
     * Sends an empty message to nowhere, unless real ones are on their way: the broker tells only a connection that
     * publishes of an alarm. When the future completes, {@link #problem()} is up to date.
     */
    public synchronized CompletableFuture<?> probe() {
        if (mayProbe && publisher.open().isEmpty()) {
            // A user without the right to the default exchange is refused, and the broker logs each refusal.
            probing = publisher
                    .submit(List.of(PROBE), false, System.nanoTime(), Duration.ZERO)
                    .handle((returned, failure) -> mayProbe = !(failure instanceof RefusedException));
        }
        return probing;
    }

    /** Why sends are not being confirmed at present, or null. */
    public @Nullable String problem() {
        Outage outage = link.outage();
        if (outage != null) {
            return outage.description();
        }
        long overdue = Math.min(OVERDUE.toNanos(), timeout.toNanos() / 2);
        for (PendingSend send : publisher.open()) {
            List<OutboundMessage> messages = send.remaining();
            if (System.nanoTime() - send.began > overdue && !messages.isEmpty()) {
                return Text.oneLine("a message to exchange '%s' with routing key '%s' is still unconfirmed: %s"
                        .formatted(
                                messages.get(0).exchange(),
                                messages.get(0).routingKey(),
                                send.nacks > 0
                                        ? "a queue rejects it, so it is full or failing"
                                        : "the broker has not answered"));
            }
        }
        return null;
    }

    public int unconfirmed() {
        return Math.max(0, publisher.open().size() - (probing.isDone() ? 0 : 1));
    }
}
