package io.reliableamqp.broker;

import com.rabbitmq.client.Channel;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.springframework.amqp.core.Exchange;

/** One queue, exchange or binding: how to find it, make it, and name it to an administrator. */
public sealed interface Declaration {

    /** Fails with 404 if it is missing. */
    void find(Channel channel) throws IOException;

    void create(Channel channel) throws IOException;

    /** Whether a message sent this way needs it. */
    boolean serves(String exchange, String routingKey);

    /** Whether some brokers refuse to create it by closing the whole connection. */
    default boolean mayCloseConnection() {
        return false;
    }

    /** What to do about this refusal to create it, as a further sentence; empty if the broker's text says enough. */
    default String remedyFor(Refusal refusal) {
        return "";
    }

    /** On one line, whatever the names hold. */
    String describe();

    record OfQueue(String name, boolean durable, Map<String, Object> arguments) implements Declaration {

        public boolean hasSingleActiveConsumer() {
            return Boolean.TRUE.equals(arguments.get(Queues.SINGLE_ACTIVE_CONSUMER));
        }

        /** RabbitMQ 4.3 denies a queue that is neither durable nor exclusive. */
        @Override
        public boolean mayCloseConnection() {
            return !durable;
        }

        boolean isQuorum() {
            return Queues.QUORUM.equals(arguments.get(Queues.TYPE));
        }

        @Override
        public void find(Channel channel) throws IOException {
            channel.queueDeclarePassive(name);
        }

        @Override
        public void create(Channel channel) throws IOException {
            channel.queueDeclare(name, durable, false, false, arguments);
        }

        @Override
        public boolean serves(String exchange, String routingKey) {
            return exchange.isEmpty() && routingKey.equals(name);
        }

        @Override
        public String describe() {
            return Text.oneLine((durable ? "durable " : "") + "queue '" + name + "' with arguments " + arguments);
        }
    }

    record OfExchange(
            String name,
            String type,
            boolean durable,
            boolean autoDelete,
            boolean internal,
            Map<String, Object> arguments)
            implements Declaration {

        public static OfExchange durable(String name, String type, Map<String, Object> arguments) {
            return new OfExchange(name, type, true, false, false, arguments);
        }

        /** RabbitMQ 3 closes the connection for a type whose plugin is not enabled. */
        @Override
        public boolean mayCloseConnection() {
            return !Set.of("direct", "fanout", "topic", "headers").contains(type);
        }

        @Override
        public String remedyFor(Refusal refusal) {
            if (!refusal.text().contains("exchange type")) {
                return "";
            }
            return switch (type) {
                case "x-modulus-hash" ->
                    ". It comes with RabbitMQ 4.3, and before it with the plugin rabbitmq_sharding";
                case "x-consistent-hash" -> ". Enable the plugin rabbitmq_consistent_hash_exchange";
                case "x-delayed-message" -> ". Enable the plugin rabbitmq_delayed_message_exchange";
                default -> ". Check its spelling, or enable the plugin that has it";
            };
        }

        /** As Spring's admin declares it. */
        public static OfExchange of(Exchange bean) {
            Map<String, Object> arguments = new TreeMap<>(bean.getArguments());
            if (bean.isDelayed()) {
                arguments.put("x-delayed-type", bean.getType());
            }
            return new OfExchange(
                    bean.getName(),
                    bean.isDelayed() ? "x-delayed-message" : bean.getType(),
                    bean.isDurable(),
                    bean.isAutoDelete(),
                    bean.isInternal(),
                    arguments);
        }

        @Override
        public void find(Channel channel) throws IOException {
            channel.exchangeDeclarePassive(name);
        }

        @Override
        public void create(Channel channel) throws IOException {
            channel.exchangeDeclare(name, type, durable, autoDelete, internal, arguments);
        }

        @Override
        public boolean serves(String exchange, String routingKey) {
            return exchange.equals(name);
        }

        @Override
        public String describe() {
            return Text.oneLine((durable ? "durable " : "") + type + " exchange '" + name + "'"
                    + (arguments.isEmpty() ? "" : " with " + arguments));
        }
    }

    record OfBinding(String exchange, String queue, String key, Map<String, Object> arguments) implements Declaration {

        /** AMQP cannot look a binding up. */
        @Override
        public void find(Channel channel) {}

        @Override
        public void create(Channel channel) throws IOException {
            channel.queueBind(queue, exchange, key, arguments);
        }

        @Override
        public boolean serves(String exchange, String routingKey) {
            return exchange.equals(this.exchange) || (exchange.isEmpty() && routingKey.equals(queue));
        }

        @Override
        public String describe() {
            return Text.oneLine("binding of queue '" + queue + "' to exchange '" + exchange + "' with key '" + key + "'"
                    + (arguments.isEmpty() ? "" : " and " + arguments));
        }
    }
}
