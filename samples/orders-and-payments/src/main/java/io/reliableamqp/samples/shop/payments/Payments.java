package io.reliableamqp.samples.shop.payments;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.samples.shop.OrderPlaced;
import io.reliableamqp.samples.shop.PaymentTaken;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.stereotype.Service;

@Service
class Payments {

    private final JdbcTemplate database;

    Payments(JdbcTemplate database) {
        this.database = database;
    }

    /** The inbox record, the payment and the reply are one transaction, so a second delivery charges nothing. */
    @ReliableListener(
            queue = "shop.payments",
            exchange = "shop",
            routingKeys = "order.placed",
            idempotent = true,
            concurrency = 4)
    @SendTo("shop/payment.taken")
    PaymentTaken on(OrderPlaced order) {
        database.update("insert into payments (order_id, cents) values (?, ?)", order.orderId(), order.cents());
        return new PaymentTaken(order.orderId());
    }
}
