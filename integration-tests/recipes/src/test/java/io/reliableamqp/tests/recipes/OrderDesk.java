package io.reliableamqp.tests.recipes;

import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RestController;

@RestController
class OrderDesk {
    @Autowired
    RabbitTemplate rabbit;

    @PostMapping("/orders")
    void place() {
        place(new Order("42"));
    }

    void place(Order order) {
        rabbit.convertAndSend("billing", "invoice.due", order);
    }
}
