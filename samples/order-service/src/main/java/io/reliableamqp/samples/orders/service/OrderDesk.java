package io.reliableamqp.samples.orders.service;

import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;

@RestController
public class OrderDesk {

    private final RabbitTemplate rabbit;

    OrderDesk(RabbitTemplate rabbit) {
        this.rabbit = rabbit;
    }

    /** Returns once the broker has stored the order, and throws if it has not said so. */
    @PostMapping("/orders")
    public void place(@RequestBody Order order) {
        rabbit.convertAndSend("shop", "order.placed", order, message -> {
            // Optional: with the order's own id, a parked order is easy to find.
            message.getMessageProperties().setMessageId(order.id());
            return message;
        });
    }
}
