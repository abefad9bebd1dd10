package io.reliableamqp.deadletter;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.LongString;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.jspecify.annotations.Nullable;

/**
 * Reads what a queue holds, in rounds that fit in memory, as its only consumer. Closing it puts back all that was not
 * acknowledged.
 *
 * <p>What one reader holds is hidden from any other, so readers take turns. The broker's count of consumers is their
 * lock: it needs no permission but to read, and ends with the connection of an instance that dies.
 */
final class QueueReader implements AutoCloseable {
    static final int MAX_BYTES = 32 * 1024 * 1024;

    private static final int MAX_ROUND = 10_000;
    private static final int BYTES_PER_DELIVERY = 1024;
    private static final int MAX_SILENT_SECONDS = 10;
    private static final Duration ANSWER_TIMEOUT = Duration.ofSeconds(30);
    private static final Duration REQUEUE_TIMEOUT = Duration.ofSeconds(3);

    /** Stands for the properties of a message that did not fit in memory beside the rest of its round. */
    private static final BasicProperties OMITTED = new BasicProperties();

    private final BrokerClient broker;
    private final String queue;
    private final Channel channel;
    private final DefaultConsumer consumer;
    private final BlockingQueue<Delivery> arrived = new LinkedBlockingQueue<>();
    private final AtomicLong bytesInRound = new AtomicLong();
    private final AtomicLong largest = new AtomicLong();

    private @Nullable String subscription;
    private boolean hasTurn;
    private int rounds;
    private int roundSize = 1;
    private int leftInRound;
    private boolean overflowed;
    private int unread;

    QueueReader(BrokerClient broker, String queue) throws IOException {
        this.broker = broker;
        this.queue = queue;
        this.channel = broker.consuming().openChannel();
        this.consumer = new DefaultConsumer(channel) {
            @Override
            public void handleDelivery(String tag, Envelope envelope, BasicProperties properties, byte[] body) {
                long size = BYTES_PER_DELIVERY + body.length + sizeOf(properties.getHeaders());
                largest.accumulateAndGet(size, Math::max);
                boolean fits = bytesInRound.getAndAdd(size) <= MAX_BYTES;
                arrived.add(
                        fits ? new Delivery(envelope, properties, body) : new Delivery(envelope, OMITTED, new byte[0]));
            }
        };
        // A quorum queue may still deliver to a consumer that it has reported as cancelled.
        channel.setDefaultConsumer(consumer);
    }

    private static long sizeOf(@Nullable Object header) {
        if (header instanceof Map<?, ?> table) {
            return sizeOf(table.values());
        }
        if (header instanceof Collection<?> values) {
            return values.stream().mapToLong(QueueReader::sizeOf).sum();
        }
        return header instanceof LongString text ? text.length() : header instanceof byte[] bytes ? bytes.length : 16;
    }

    /** Returns false if the queue has another consumer. This reader must then be closed. */
    boolean takeTurn() throws IOException {
        AMQP.Queue.DeclareOk before = channel.queueDeclarePassive(queue);
        unread = before.getMessageCount();
        if (before.getConsumerCount() > 0) {
            return false;
        }
        subscribe(1);
        // Of two readers that subscribe at the same moment, at least one sees the other.
        AMQP.Queue.DeclareOk after = inspect();
        hasTurn = after.getConsumerCount() == 1;
        if (hasTurn) {
            // The count leaves out the message that is on its way to us, if there is one.
            Duration patience = before.getMessageCount() > 0 ? REQUEUE_TIMEOUT : Duration.ofMillis(50);
            boolean any = after.getMessageCount() > 0 || Wait.until(() -> !arrived.isEmpty(), patience);
            unread = any ? after.getMessageCount() + 1 : 0;
        }
        return hasTurn;
    }

    /** A slow quorum queue reports no messages and no consumers. Since we are one, that answer can be told apart. */
    private AMQP.Queue.DeclareOk inspect() throws IOException {
        long deadline = System.nanoTime() + ANSWER_TIMEOUT.toNanos();
        while (System.nanoTime() - deadline < 0) {
            AMQP.Queue.DeclareOk state = channel.queueDeclarePassive(queue);
            if (state.getConsumerCount() > 0) {
                return state;
            }
            LockSupport.parkNanos(MILLISECONDS.toNanos(20));
        }
        throw new IOException("it does not say how many messages it has: it is overloaded, or was deleted");
    }

    /** How many of those that were there at the start have not been read. */
    int unread() {
        return unread;
    }

    /** Asks for more messages. From now on, earlier rounds may be acknowledged without drawing further deliveries. */
    void beginRound(int atMost) throws IOException {
        if (rounds++ == 0) {
            leftInRound = 1;
            return;
        }
        // Rounds start small, since the size of the messages is not known. One large message slows only the next few,
        // unless a round has overflowed: each overflow counts as a delivery.
        long expectedSize = overflowed ? largest.get() : largest.getAndSet(BYTES_PER_DELIVERY);
        roundSize = (int) Math.max(1, Math.min(Math.min(4L * roundSize, MAX_ROUND), MAX_BYTES / 2 / expectedSize));
        leftInRound = Math.min(Math.min(roundSize, atMost), unread);
        subscribe(leftInRound);
    }

    /** The round's next message as soon as it is here, or null at the round's end. */
    @SuppressWarnings("ReferenceEquality")
    @Nullable
    Delivery next() throws IOException, InterruptedException {
        List<Long> omitted = new ArrayList<>();
        while (leftInRound > 0) {
            Delivery delivery = awaitDelivery();
            leftInRound--;
            if (delivery.getProperties() != OMITTED) {
                unread--;
                return delivery;
            }
            omitted.add(delivery.getEnvelope().getDeliveryTag());
        }
        // They are the round's last ones, and come again in smaller rounds.
        for (long tag : omitted) {
            overflowed = true;
            unsubscribe();
            channel.basicNack(tag, false, true);
        }
        return null;
    }

    /**
     * Each round has a consumer of its own, so that what is kept from earlier rounds uses up no prefetch. The last one is
     * cancelled only afterwards, so that the queue is never without one.
     */
    private void subscribe(int count) throws IOException {
        bytesInRound.set(0);
        channel.basicQos(count);
        // RabbitMQ 3 puts messages back in the order of their consumers' tags.
        String next = channel.basicConsume(queue, false, Integer.toString(1_000_000_000 + rounds), consumer);
        unsubscribe();
        subscription = next;
    }

    /** Like {@link #unsubscribe()}, but the queue keeps a consumer, which takes one more message and puts it back. */
    void holdTurn() throws IOException {
        rounds++;
        subscribe(1);
    }

    /** From now on, all rounds may be acknowledged without drawing further deliveries. */
    void unsubscribe() throws IOException {
        if (subscription != null) {
            channel.basicCancel(subscription);
            subscription = null;
        }
    }

    private Delivery awaitDelivery() throws IOException, InterruptedException {
        for (int silentSeconds = 0; silentSeconds < MAX_SILENT_SECONDS; silentSeconds++) {
            Delivery next = arrived.poll(1, SECONDS);
            if (next != null) {
                return next;
            }
            // Waits for a slow queue, and fails on a closed channel.
            inspect();
        }
        throw new IOException(
                "it had more messages and delivers none: another consumer has them, or they were deleted");
    }

    boolean isOpen() {
        return channel.isOpen();
    }

    void acknowledgeUpTo(long tag) throws IOException {
        channel.basicAck(tag, true);
    }

    void acknowledge(long tag) throws IOException {
        channel.basicAck(tag, false);
    }

    /**
     * A busy channel holds acks back, and would drop them as it closes. basicGet is a barrier: the queue answers only
     * after it has processed our acks.
     */
    void awaitAcknowledgements() throws IOException {
        channel.basicGet(queue, false);
    }

    @Override
    public void close() {
        ManagedConnection.closeQuietly(channel);
        if (hasTurn) {
            // The broker puts messages back a moment after the close, and the caller may look at once.
            Wait.until(
                    () -> {
                        var state = broker.declarer().inspect(queue).join();
                        return state == null || state.getConsumerCount() == 0;
                    },
                    REQUEUE_TIMEOUT);
        }
    }
}
