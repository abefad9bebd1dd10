package io.reliableamqp.samples.orders.service;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.stereotype.Component;

/** Stands for another system. Delivery is at least once, so it may be asked twice for one order. */
@Component
public class Warehouse {

    private static final Logger log = LoggerFactory.getLogger(Warehouse.class);

    public void ship(Order order) {
        log.info("Shipped an order of {} items", order.quantity());
    }

    public void putBack(Order order) {
        log.info("Put back the {} items of an unpaid order", order.quantity());
    }

    /** It does not answer, whatever the order. */
    public static final class AwayException extends RuntimeException {
        public AwayException() {
            super("The warehouse does not answer");
        }
    }
}
