package io.reliableamqp.samples.orders.service;

import io.reliableamqp.ReliableListener;
import org.springframework.stereotype.Component;

@Component
class Fulfilment {

    private final Warehouse warehouse;

    Fulfilment(Warehouse warehouse) {
        this.warehouse = warehouse;
    }

    /** Returning acknowledges the order. Throwing retries it twice, and then parks it in {@code orders.dlq}. */
    @ReliableListener(
            queue = "orders",
            exchange = "shop",
            routingKeys = "order.*",
            concurrency = 8,
            retryDelays = {"1s", "3s"})
    void on(Order order) {
        warehouse.ship(order);
    }
}
