package io.reliableamqp.autoconfigure;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.GetResponse;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.deadletter.MessageCopy;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.publish.Publisher;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** For the test kit: the messages that wait for a time in a listener's delay queues, held until this is closed. */
final class WaitingMessages implements AutoCloseable {
    private record Waiting(GetResponse message, History history) {}

    private final Listener listener;
    private final Channel channel;
    private final List<Waiting> all = new ArrayList<>();

    WaitingMessages(Listener listener) throws IOException {
        this.listener = listener;
        this.channel = listener.broker().consuming().openChannel();
    }

    static History historyOf(String queue, BasicProperties properties) {
        return History.of(queue, new Envelope(0, false, "", ""), properties);
    }

    /** Returns when the first is due. */
    long fetch() throws IOException {
        Queues queues = listener.settings().queues();
        for (Duration delay : listener.settings().queuedDelays()) {
            for (GetResponse next; (next = channel.basicGet(queues.retry(delay), false)) != null; ) {
                History history = historyOf(queues.work(), next.getProps());
                if (history.due() > 0) {
                    all.add(new Waiting(next, history));
                }
            }
        }
        all.sort(Comparator.comparingLong(each -> each.history.due()));
        return all.isEmpty() ? Long.MAX_VALUE : all.get(0).history.due();
    }

    /** Gives them to the listener, which handles those that are due and finds the others their delay queue. */
    void wake() throws IOException {
        int room = listener.broker().maxPropertiesBytes();
        List<CompletableFuture<?>> confirms = new ArrayList<>();
        for (Waiting each : all) {
            MessageCopy copy = new MessageCopy(each.message.getProps(), each.message.getBody(), each.history, room);
            confirms.add(listener.broker()
                    .publisher()
                    .publish(copy.dueAt(each.history.due()).fitted(each.history.queue())));
        }
        confirms.forEach(Publisher::await);
        for (Waiting each : all) {
            channel.basicAck(each.message.getEnvelope().getDeliveryTag(), false);
        }
        // A closing channel drops acks that it has not passed on. A queue answers basicGet only after it has them.
        for (String queue : all.stream()
                .map(each -> each.message.getEnvelope().getRoutingKey())
                .distinct()
                .toList()) {
            channel.basicGet(queue, false);
        }
        // RabbitMQ 3.10 passes on what expired during a basicGet only at the queue's next command of another kind.
        channel.basicQos(1);
        for (Duration delay : listener.settings().queuedDelays()) {
            channel.basicConsume(listener.settings().queues().retry(delay), new DefaultConsumer(channel));
        }
    }

    @Override
    public void close() {
        ManagedConnection.closeQuietly(channel);
    }
}
