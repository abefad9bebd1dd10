package io.reliableamqp.deadletter;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** Fetches a queue's messages in rounds that fit in memory, and leaves them unacknowledged. */
final class BatchFetcher {
    static final int MAX_BYTES = 32 * 1024 * 1024;

    /** Stands for a body that did not fit in memory beside the rest of its round. */
    static final byte[] OMITTED_BODY = {};

    private static final int MAX_ROUND = 1000;
    private static final Duration REQUEUE_TIMEOUT = Duration.ofSeconds(3);
    private static final int SILENT_SECONDS_BEFORE_RECOUNT = 3;
    private static final int MAX_SILENT_SECONDS = 10;

    private final BrokerClient broker;
    private final String queue;
    private BlockingQueue<Delivery> arrived = new LinkedBlockingQueue<>();
    private volatile int largestBody = 1;

    BatchFetcher(BrokerClient broker, String queue) {
        this.broker = broker;
        this.queue = queue;
    }

    /** Closing the channel puts back all that was fetched on it and not acknowledged. */
    Channel openChannel() throws IOException {
        // A late delivery from the last channel has a tag that means another message on this one.
        arrived = new LinkedBlockingQueue<>();
        return broker.consuming().openChannel();
    }

    /** Rounds start small, since the size of the bodies is not known. */
    int sizeAfter(int size) {
        return Math.max(1, Math.min(Math.min(4 * size, MAX_ROUND), MAX_BYTES / 2 / largestBody));
    }

    /** Each round has a consumer of its own, so that what is kept from earlier rounds uses up no prefetch. */
    List<Delivery> fetch(Channel channel, int round, int count) throws IOException, InterruptedException {
        BlockingQueue<Delivery> ofThisChannel = arrived;
        DefaultConsumer consumer = new DefaultConsumer(channel) {
            private long bytes;

            @Override
            public void handleDelivery(String tag, Envelope envelope, BasicProperties properties, byte[] body) {
                largestBody = Math.max(largestBody, body.length);
                ofThisChannel.add(new Delivery(envelope, properties, bytes > MAX_BYTES ? OMITTED_BODY : body));
                bytes += body.length;
            }
        };
        // A quorum queue may still deliver to a consumer that it has reported as cancelled.
        channel.setDefaultConsumer(consumer);
        channel.basicQos(count);
        // RabbitMQ 3 puts messages back in the order of their consumers' tags.
        String tag = channel.basicConsume(queue, false, Integer.toString(1_000_000_000 + round), consumer);
        List<Delivery> deliveries = new ArrayList<>();
        int silentSeconds = 0;
        while (deliveries.size() < count) {
            Delivery next = arrived.poll(1, SECONDS);
            if (next != null) {
                deliveries.add(next);
                silentSeconds = 0;
            } else if (++silentSeconds >= SILENT_SECONDS_BEFORE_RECOUNT && depth(channel) == 0 && arrived.isEmpty()) {
                // Another instance has taken the rest.
                break;
            } else if (silentSeconds >= MAX_SILENT_SECONDS && arrived.isEmpty()) {
                throw new IOException(
                        "it has messages and delivers none: it was deleted and declared again, or another consumer is its single active one");
            }
        }
        channel.basicCancel(tag);
        return deliveries;
    }

    int depth(Channel channel) throws IOException {
        return channel.queueDeclarePassive(queue).getMessageCount();
    }

    /** The broker puts messages back a moment after the close, and the next scan would miss them. */
    void awaitRequeue(int kept) {
        Wait.until(
                () -> {
                    var state = broker.declarer().inspect(queue).join();
                    return state == null || (state.getConsumerCount() == 0 && state.getMessageCount() >= kept);
                },
                REQUEUE_TIMEOUT);
    }
}
