package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.convert.Conversion;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.send.SendRequest.Kind;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.amqp.rabbit.support.MessagePropertiesConverter;
import org.springframework.util.function.SingletonSupplier;

/** {@link ReliablePublisher} for one connection factory and one converter. Listeners send their replies through it too. */
public final class DefaultReliablePublisher implements ReliablePublisher {

    private static final MessagePropertiesConverter PROPERTIES = new DefaultMessagePropertiesConverter();

    private final Supplier<BrokerClient> broker;
    private final Supplier<BrokerClient> replyBroker;
    private final Supplier<Conversion> conversion;
    private final SendPath path;

    /**
     * @param broker asked at each send, because a routing connection factory answers by the thread
     * @param replyBroker the listener's own
     */
    public DefaultReliablePublisher(
            Supplier<BrokerClient> broker,
            Supplier<BrokerClient> replyBroker,
            Supplier<Conversion> conversion,
            SendPath path) {
        this.broker = broker;
        this.replyBroker = SingletonSupplier.of(replyBroker);
        this.conversion = SingletonSupplier.of(conversion);
        this.path = path;
    }

    @Override
    public CompletableFuture<Void> publish(
            String exchange, String routingKey, Object payload, MessagePostProcessor postProcessor) {
        return send(exchange, routingKey, convert(exchange, routingKey, payload, postProcessor), Kind.USUAL);
    }

    @Override
    public CompletableFuture<Void> publishNow(
            String exchange, String routingKey, Object payload, MessagePostProcessor postProcessor) {
        return send(exchange, routingKey, convert(exchange, routingKey, payload, postProcessor), Kind.IMMEDIATE);
    }

    /** Sends a listener's reply, which a transaction may hold. */
    public CompletableFuture<Void> reply(String exchange, String routingKey, Message reply, boolean requested) {
        return path.reply(
                replyBroker.get(), request(exchange, routingKey, reply, requested ? Kind.REQUESTED_REPLY : Kind.USUAL));
    }

    private Message convert(String exchange, String routingKey, Object payload, MessagePostProcessor postProcessor) {
        return Conversion.write(payload, conversion.get()::write, postProcessor, null, exchange, routingKey);
    }

    private CompletableFuture<Void> send(String exchange, String routingKey, Message message, Kind kind) {
        return path.sendWithoutWaiting(broker.get(), request(exchange, routingKey, message, kind));
    }

    private SendRequest request(String exchange, String routingKey, Message message, Kind kind) {
        path.interceptors().apply(exchange, routingKey, message);
        BasicProperties properties = PROPERTIES.fromMessageProperties(message.getMessageProperties(), "UTF-8");
        return new SendRequest(exchange, routingKey, properties, message.getBody(), kind);
    }
}
