package io.reliableamqp.benchmarks.faults;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.test.RabbitNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Works on the broker from outside, with the bare client. Each call has a connection of its own. */
record Operator(RabbitNode node) {

    interface Call<T> {
        T on(Channel channel) throws Exception;
    }

    <T> T call(Call<T> call) throws Exception {
        try (Connection connection = node.connectionFactory().newConnection()) {
            return call.on(connection.createChannel());
        }
    }

    /** Removes and returns the messages that are ready. A missing queue has none. */
    List<AMQP.BasicProperties> drain(String queue) throws Exception {
        try {
            return call(channel ->
                    take(channel, queue, channel.queueDeclarePassive(queue).getMessageCount()));
        } catch (IOException e) {
            if (e.getCause() instanceof ShutdownSignalException signal
                    && signal.getReason() instanceof AMQP.Channel.Close close
                    && close.getReplyCode() == AMQP.NOT_FOUND) {
                return List.of();
            }
            throw e;
        }
    }

    private static List<AMQP.BasicProperties> take(Channel channel, String queue, int count) throws Exception {
        List<AMQP.BasicProperties> taken = new ArrayList<>();
        if (count > 0) {
            BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
            channel.basicQos(1000);
            channel.basicConsume(queue, false, (tag, delivery) -> deliveries.add(delivery), tag -> {});
            for (Delivery next; taken.size() < count && (next = deliveries.poll(10, TimeUnit.SECONDS)) != null; ) {
                taken.add(next.getProperties());
                // Of a rush of single acks, a quorum queue forgets the last when the channel closes.
                if (taken.size() % 1000 == 0 || taken.size() == count) {
                    channel.basicAck(next.getEnvelope().getDeliveryTag(), true);
                }
            }
        }
        return taken;
    }
}
