package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.RefusedException;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.publish.Broker;
import io.reliableamqp.publish.Outgoing;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.amqp.rabbit.support.MessagePropertiesConverter;
import org.springframework.util.function.SingletonSupplier;

/** {@link ReliablePublisher} for one broker and one converter. Listeners send their replies through it too. */
public final class Sender implements ReliablePublisher {

    private static final MessagePropertiesConverter PROPERTIES = new DefaultMessagePropertiesConverter();

    private final Supplier<Broker> broker;
    private final Supplier<Conversion> conversion;
    private final SendRules rules;
    private final HeldSends held;
    private final Executor callbacks;

    public Sender(
            Supplier<Broker> broker,
            Supplier<Conversion> conversion,
            SendRules rules,
            HeldSends held,
            Executor callbacks) {
        this.broker = SingletonSupplier.of(broker);
        this.conversion = SingletonSupplier.of(conversion);
        this.rules = rules;
        this.held = held;
        this.callbacks = callbacks;
    }

    @Override
    public CompletableFuture<Void> publish(
            String exchange, String routingKey, Object payload, MessagePostProcessor postProcessor) {
        return send(exchange, routingKey, convert(exchange, routingKey, payload, postProcessor), true, true);
    }

    @Override
    public CompletableFuture<Void> publishNow(
            String exchange, String routingKey, Object payload, MessagePostProcessor postProcessor) {
        return send(exchange, routingKey, convert(exchange, routingKey, payload, postProcessor), true, false);
    }

    /** Sends a listener's reply, which a transaction may hold. */
    public CompletableFuture<Void> reply(String exchange, String routingKey, Message reply, boolean mandatory) {
        return send(exchange, routingKey, reply, mandatory, true);
    }

    private Message convert(String exchange, String routingKey, Object payload, MessagePostProcessor postProcessor) {
        return postProcessor.postProcessMessage(conversion.get().write(payload), null, exchange, routingKey);
    }

    @SuppressWarnings("FutureReturnValueIgnored") // Both outcomes are passed on.
    private CompletableFuture<Void> send(
            String exchange, String routingKey, Message message, boolean mandatory, boolean holdable) {
        BasicProperties properties = PROPERTIES.fromMessageProperties(message.getMessageProperties(), "UTF-8");
        Parcel parcel;
        try {
            Outgoing outgoing = rules.apply(exchange, routingKey, properties, message.getBody(), mandatory);
            parcel = new Parcel(broker.get(), outgoing, rules.transactional(), null);
        } catch (RefusedException e) {
            // Nobody looks at the future of a held send, and its transaction must not commit without it.
            if (holdable && held.isHolding()) {
                throw e;
            }
            return CompletableFuture.failedFuture(e);
        }
        if (holdable && held.hold(parcel)) {
            return CompletableFuture.completedFuture(null);
        }
        CompletableFuture<Void> sent = new CompletableFuture<>();
        parcel.submit()
                .whenCompleteAsync(
                        (returned, failure) -> {
                            if (failure == null) {
                                sent.complete(null);
                            } else {
                                sent.completeExceptionally(failure);
                            }
                        },
                        callbacks);
        return sent;
    }
}
