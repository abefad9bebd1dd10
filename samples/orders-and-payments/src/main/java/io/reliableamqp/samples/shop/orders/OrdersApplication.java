package io.reliableamqp.samples.shop.orders;

import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;

/** Takes orders, and marks them paid. */
@SpringBootApplication(proxyBeanMethods = false)
public final class OrdersApplication {

    private OrdersApplication() {}

    public static void main(String[] arguments) {
        start(arguments);
    }

    public static ConfigurableApplicationContext start(String... arguments) {
        return new SpringApplicationBuilder(OrdersApplication.class)
                .properties("spring.config.name=shop,orders")
                .run(arguments);
    }
}
