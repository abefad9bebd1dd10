package io.reliableamqp.samples.shop.payments;

import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;

/** Takes one payment for each order. */
@SpringBootApplication(proxyBeanMethods = false)
public final class PaymentsApplication {

    private PaymentsApplication() {}

    public static void main(String[] arguments) {
        start(arguments);
    }

    public static ConfigurableApplicationContext start(String... arguments) {
        return new SpringApplicationBuilder(PaymentsApplication.class)
                .properties("spring.config.name=shop,payments")
                .run(arguments);
    }
}
