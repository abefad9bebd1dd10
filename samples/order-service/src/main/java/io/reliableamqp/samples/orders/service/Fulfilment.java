package io.reliableamqp.samples.orders.service;

import io.reliableamqp.ReliableListener;
import org.springframework.stereotype.Component;

@Component
class Fulfilment {

    private final Warehouse warehouse;

    Fulfilment(Warehouse warehouse) {
        this.warehouse = warehouse;
    }

    /**
     * Returning acknowledges the order. Throwing retries it twice, and then parks it in {@code orders.dlq}. While the
     * warehouse is away, the listener waits instead.
     */
    @ReliableListener(
            queue = "orders",
            exchange = "shop",
            routingKeys = "order.*",
            concurrency = 8,
            retryDelays = {"1s", "3s"},
            pauseOn = Warehouse.AwayException.class)
    void on(Order order) {
        warehouse.ship(order);
    }
}
