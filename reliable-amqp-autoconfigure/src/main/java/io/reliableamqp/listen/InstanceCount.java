package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.Channel;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Text;
import java.io.IOException;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Counts the instances that share a group of queues. A work queue's own count leaves out the consumers that wait, so each
 * instance also consumes from one empty queue. Its methods block, and are for one thread.
 */
final class InstanceCount {

    private static final Logger log = LoggerFactory.getLogger(InstanceCount.class);
    private static final long PAUSE_AFTER_REFUSAL = SECONDS.toNanos(10);

    private final String queue;
    private final BrokerClient broker;
    private @Nullable Channel channel;
    private volatile boolean cancelled;
    private long mayJoinFrom;
    private String lastRefusal = "";

    InstanceCount(String queue, BrokerClient broker) {
        this.queue = queue;
        this.broker = broker;
    }

    boolean hasJoined() {
        return channel != null && channel.isOpen() && !cancelled;
    }

    void join(long now) {
        if (now < mayJoinFrom) {
            return;
        }
        leave();
        try {
            channel = broker.consuming().openChannel();
            cancelled = false;
            // Whatever is sent here by mistake stays.
            channel.basicQos(1);
            channel.basicConsume(queue, false, (tag, delivery) -> {}, tag -> cancelled = true);
            lastRefusal = "";
        } catch (IOException | RuntimeException e) {
            leave();
            refused(Refusal.in(e), now);
        }
    }

    /** @param refusal null for an outage, which the connection logs */
    private void refused(@Nullable Refusal refusal, long now) {
        if (refusal == null) {
            return;
        }
        mayJoinFrom = now + PAUSE_AFTER_REFUSAL;
        boolean repairs = refusal.isNotFound() && broker.reconciler().repair("", queue, () -> {});
        if (!repairs && !refusal.text().equals(lastRefusal)) {
            log.warn(
                    "Ordered queues do not spread over the instances until '{}' exists and this user may read it: {}",
                    Text.oneLine(queue),
                    Text.oneLine(refusal.text()));
        }
        lastRefusal = refusal.text();
    }

    /** Zero if it is unknown. */
    int count() {
        try {
            return channel != null && hasJoined()
                    ? channel.queueDeclarePassive(queue).getConsumerCount()
                    : 0;
        } catch (IOException | RuntimeException e) {
            leave();
            return 0;
        }
    }

    void leave() {
        ManagedConnection.closeQuietly(channel);
        channel = null;
    }
}
