package io.reliableamqp.deadletter;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.connection.Link;
import io.reliableamqp.publish.Broker;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.Wait;
import io.reliableamqp.topology.Queues;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import org.jspecify.annotations.Nullable;

/**
 * One pass over a dead-letter queue. A message is acknowledged only when what replaces it is confirmed. The others stay
 * unacknowledged, without their bodies in memory, until closing the channel puts them back.
 *
 * <p>Each look counts against a delivery limit, which the queue or a policy may have, and the broker drops a message
 * at the limit. So a worn message is replaced by a copy. That goes to the back, and all behind it follow to keep the
 * order, unless they are very many.
 */
final class Scan {

    private static final int MAX_BYTES = 32 * 1024 * 1024;
    private static final int MAX_ROUND = 1000;
    private static final int MAX_ORDERED = 10_000;
    private static final Duration PATIENCE = Duration.ofSeconds(3);

    /** What to do with a selected message. */
    interface Action {
        /** Returns null to keep it, or else a future that completes when it may be removed. */
        @Nullable
        CompletableFuture<?> on(Parked letter);
    }

    private record Removal(long tag, CompletableFuture<?> allowed, boolean selected) {}

    private final Broker broker;
    private final Queues queues;
    private final String queue;
    private final Selection selection;
    private final Action action;
    private final BlockingQueue<Delivery> arrived = new LinkedBlockingQueue<>();

    private int wanted;
    private int largest = 1;
    private long keptBytes;
    private int kept;
    private int removed;
    private boolean rotating;

    Scan(Broker broker, Queues queues, Selection selection, Action action) {
        this.broker = broker;
        this.queues = queues;
        this.queue = queues.deadLetters();
        this.selection = selection;
        this.action = action;
        this.wanted = selection.limit();
    }

    /** How many selected messages have been removed so far. */
    int removed() {
        return removed;
    }

    void run() throws IOException, InterruptedException {
        Channel channel = broker.consuming().openChannel();
        try {
            pass(channel);
        } finally {
            Link.closeQuietly(channel);
            awaitReturn();
        }
    }

    private void pass(Channel channel) throws IOException, InterruptedException {
        int unseen = depth(channel);
        boolean small = unseen <= MAX_ORDERED;
        boolean unconditional = selection.equals(Selection.all().withLimit(selection.limit()));
        List<Removal> previous = List.of();
        boolean amongReturned = false;
        for (int round = 0, size = 1; unseen > 0 && (wanted > 0 || rotating || amongReturned); round++) {
            int count = Math.min(Math.min(size, unseen), unconditional && wanted > 0 ? wanted : unseen);
            List<Delivery> deliveries = fetch(channel, round, count);
            unseen = deliveries.size() < count ? 0 : unseen - deliveries.size();
            List<Removal> current = new ArrayList<>();
            deliveries.forEach(delivery -> decide(new Parked(queues.work(), delivery), small, current));
            // What is put back goes behind what was put back earlier, so to keep the order, that must all be taken too.
            amongReturned = small
                    && kept > 0
                    && deliveries.stream().allMatch(each -> each.getEnvelope().isRedeliver());
            // One round's copies are confirmed while the next is fetched.
            if (!settle(channel, previous)) {
                settle(channel, current);
                previous.forEach(each -> Publisher.await(each.allowed()));
            }
            previous = current;
            size = Math.max(1, Math.min(Math.min(4 * size, MAX_ROUND), MAX_BYTES / 2 / largest));
        }
        settle(channel, previous);
        previous.forEach(each -> Publisher.await(each.allowed()));
        // A busy channel holds acks back, and would drop them as it closes. This goes through the queue behind them.
        if (kept > 0 && removed > 0 && channel.basicGet(queue, false) != null) {
            kept++;
        }
    }

    /** Each round has a consumer of its own, so that what is kept from earlier rounds uses up no prefetch. */
    private List<Delivery> fetch(Channel channel, int round, int count) throws IOException, InterruptedException {
        DefaultConsumer consumer = new DefaultConsumer(channel) {
            @Override
            public void handleDelivery(String tag, Envelope envelope, BasicProperties properties, byte[] body) {
                arrived.add(new Delivery(envelope, properties, body));
            }
        };
        // A quorum queue may still deliver to a consumer that it has reported as cancelled.
        channel.setDefaultConsumer(consumer);
        channel.basicQos(count);
        // RabbitMQ 3 puts messages back in the order of their consumers' tags.
        String tag = channel.basicConsume(queue, false, Integer.toString(1_000_000_000 + round), consumer);
        List<Delivery> deliveries = new ArrayList<>();
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (deliveries.size() < count) {
            Delivery next = arrived.poll(1, SECONDS);
            if (next != null) {
                deliveries.add(next);
                deadline = System.nanoTime() + PATIENCE.toNanos();
            } else if (depth(channel) == 0 && arrived.isEmpty() && System.nanoTime() - deadline >= 0) {
                // Another instance has taken the rest.
                break;
            }
        }
        channel.basicCancel(tag);
        return deliveries;
    }

    private void decide(Parked letter, boolean mayRotate, List<Removal> removals) {
        largest = Math.max(largest, letter.size());
        if (wanted > 0 && letter.isIn(selection)) {
            CompletableFuture<?> allowed = action.on(letter);
            keptBytes += allowed == null ? letter.size() : 0;
            wanted = keptBytes > MAX_BYTES ? 0 : wanted - 1;
            if (allowed != null) {
                removals.add(new Removal(letter.tag(), allowed, true));
                return;
            }
        }
        if (rotating || letter.isWorn()) {
            rotating = mayRotate;
            removals.add(new Removal(letter.tag(), broker.publisher().publish(letter.renewal(queue)), false));
        } else {
            kept++;
        }
    }

    /** Acknowledges those that may go, and returns whether all could. */
    private boolean settle(Channel channel, List<Removal> removals) throws IOException {
        List<Removal> due = removals.stream()
                .filter(each -> each.allowed()
                        .handle((result, failure) -> failure == null)
                        .join())
                .toList();
        if (kept == 0 && !due.isEmpty() && due.size() == removals.size()) {
            channel.basicAck(due.get(due.size() - 1).tag(), true);
        } else {
            for (Removal each : due) {
                channel.basicAck(each.tag(), false);
            }
        }
        removed += (int) due.stream().filter(Removal::selected).count();
        kept += removals.size() - due.size();
        return due.size() == removals.size();
    }

    private int depth(Channel channel) throws IOException {
        return channel.queueDeclarePassive(queue).getMessageCount();
    }

    /** The broker puts messages back a moment after the close, and the next scan would miss them. */
    private void awaitReturn() {
        Wait.until(
                () -> {
                    var state = broker.declarer().inspect(queue).join();
                    return state == null || (state.getConsumerCount() == 0 && state.getMessageCount() >= kept);
                },
                PATIENCE);
    }
}
