package io.reliableamqp.samples.shop.orders;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.samples.shop.OrderPlaced;
import io.reliableamqp.samples.shop.PaymentTaken;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
class Orders {

    static final long CREDIT_LIMIT = 9_000;

    private static final Logger log = LoggerFactory.getLogger(Orders.class);

    private final JdbcTemplate database;
    private final RabbitTemplate rabbit;

    Orders(JdbcTemplate database, RabbitTemplate rabbit) {
        this.database = database;
        this.rabbit = rabbit;
    }

    /** The row and the message commit together or not at all, even while the broker is down. */
    @Transactional
    void place(String orderId, long cents) {
        database.update("insert into orders (id, cents) values (?, ?)", orderId, cents);
        rabbit.convertAndSend("shop", "order.placed", new OrderPlaced(orderId, cents));
        // Checked last on purpose: the rollback takes the message with it.
        if (cents > CREDIT_LIMIT) {
            throw new IllegalArgumentException("over the credit limit");
        }
    }

    /** Doing this twice does no harm, so it needs no inbox. */
    @ReliableListener(queue = "shop.orders", exchange = "shop", routingKeys = "payment.taken")
    void on(PaymentTaken payment) {
        database.update("update orders set paid = true where id = ?", payment.orderId());
        log.info("Order {} is paid", payment.orderId());
    }
}
