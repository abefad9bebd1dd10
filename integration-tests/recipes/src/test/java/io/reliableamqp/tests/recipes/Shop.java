package io.reliableamqp.tests.recipes;

import io.reliableamqp.ReliableListener;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;

/** The application of the local runs. */
@EnableAutoConfiguration
public class Shop {
    @ReliableListener(queue = "local-orders")
    void on(Order order) {}

    public static void main(String[] args) {
        SpringApplication.run(Shop.class, args);
    }
}
