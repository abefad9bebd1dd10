package io.reliableamqp.listen;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.broker.DeliveryThrottle;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Takes the suspects that are known to be waiting in one go, since each basic.get costs a quorum queue a replicated write.
 * The consumer's prefetch is their number, so its window is full and nothing is on its way when it is cancelled.
 */
final class BulkFetch extends DefaultConsumer {
    /** Consuming and cancelling cost a few such writes too. */
    static final int WORTHWHILE = 8;

    private static final int MOST = 1000;
    /** Only if someone else takes or purges the suspects do fewer come. */
    private static final Duration SILENCE = Duration.ofSeconds(5);

    private static final String TAG = DeliveryThrottle.CONSUMER_TAG_PREFIX + "suspects-";

    private final Inbound inbound;
    private final ListenerEvents events;
    private final Queue<Delivery> arrived = new ConcurrentLinkedQueue<>();
    private final AtomicInteger arrivals = new AtomicInteger();
    private volatile boolean ended;

    BulkFetch(Channel channel, Inbound inbound, ListenerEvents events) {
        super(channel);
        this.inbound = inbound;
        this.events = events;
    }

    /** Adds what has arrived even if it throws. */
    void addTo(List<Delivery> suspects, String queue, int waiting) throws IOException {
        int wanted = Math.min(waiting, MOST);
        // The queue remembers a cancelled consumer's tag for as long as it holds messages.
        String tag = TAG + suspects.get(0).receipt.tag();
        try {
            getChannel().basicQos(wanted);
            getChannel().basicConsume(queue, false, tag, this);
            awaitArrivals(wanted);
            if (!ended) {
                getChannel().basicCancel(tag);
                // The client calls a consumer in order, so no delivery comes after this.
                Wait.until(() -> ended || !getChannel().isOpen(), Duration.ofMinutes(1));
            }
        } finally {
            suspects.addAll(arrived);
        }
    }

    private void awaitArrivals(int wanted) {
        boolean flowing = true;
        while (flowing && !ended && arrivals.get() < wanted) {
            int before = arrivals.get();
            flowing = Wait.until(() -> ended || arrivals.get() > before || before >= wanted, SILENCE);
        }
    }

    @Override
    public void handleDelivery(String tag, Envelope envelope, BasicProperties properties, byte[] body) {
        try {
            arrived.add(inbound.deliveryOf(Receipt.FETCHED, envelope, properties, body));
            DeliveryThrottle.taken(body);
            arrivals.incrementAndGet();
        } catch (Throwable e) {
            events.fail(e);
        }
    }

    @Override
    public void handleCancelOk(String tag) {
        handleCancel(tag);
    }

    @Override
    public void handleShutdownSignal(String tag, ShutdownSignalException cause) {
        handleCancel(tag);
    }

    @Override
    public void handleCancel(String tag) {
        ended = true;
    }
}
