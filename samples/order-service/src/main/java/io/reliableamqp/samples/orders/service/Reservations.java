package io.reliableamqp.samples.orders.service;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.SendOptions;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBooleanProperty;
import org.springframework.stereotype.Component;

/** Orders that are paid later, and expire if they are not. */
@Component
@ConditionalOnBooleanProperty("reliable-amqp.scheduling.enabled")
public class Reservations {

    private final RabbitTemplate rabbit;
    private final Warehouse warehouse;
    private final Duration payWithin;
    /** A real service has this in its database. */
    private final Set<String> paid = ConcurrentHashMap.newKeySet();

    Reservations(RabbitTemplate rabbit, Warehouse warehouse, @Value("${shop.pay-within}") Duration payWithin) {
        this.rabbit = rabbit;
        this.warehouse = warehouse;
        this.payWithin = payWithin;
    }

    public void reserve(Order order) {
        rabbit.convertAndSend("shop", "reservation.expired", order, SendOptions.after(payWithin));
    }

    public void pay(Order order) {
        paid.add(order.id());
    }

    /** A scheduled send cannot be cancelled, so its handler checks whether it still applies. */
    @ReliableListener(queue = "expiries", exchange = "shop", routingKeys = "reservation.expired")
    void expire(Order order) {
        if (!paid.contains(order.id())) {
            warehouse.putBack(order);
        }
    }
}
