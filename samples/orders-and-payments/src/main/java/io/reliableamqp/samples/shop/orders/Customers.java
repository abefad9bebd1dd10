package io.reliableamqp.samples.shop.orders;

import java.time.Duration;
import java.util.UUID;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.CommandLineRunner;
import org.springframework.stereotype.Component;

/** Stands in for a web front end. Every tenth order is over the credit limit. */
@Component
final class Customers implements CommandLineRunner {

    private static final Logger log = LoggerFactory.getLogger(Customers.class);

    private final Orders orders;
    private final int count;
    private final Duration pause;

    Customers(Orders orders, @Value("${customers.orders}") int count, @Value("${customers.pause}") Duration pause) {
        this.orders = orders;
        this.count = count;
        this.pause = pause;
    }

    @Override
    public void run(String... arguments) throws InterruptedException {
        for (int i = 0; i < count; i++) {
            String orderId = UUID.randomUUID().toString();
            try {
                orders.place(orderId, 1_000L * (i % 10 + 1));
                log.info("Order {} is placed", orderId);
            } catch (RuntimeException e) {
                log.info("Order {} failed: {}", orderId, e.getMessage());
            }
            Thread.sleep(pause.toMillis());
        }
        log.info("The customers have left");
    }
}
