package io.reliableamqp.samples.shop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import io.reliableamqp.samples.shop.orders.OrdersApplication;
import io.reliableamqp.samples.shop.payments.PaymentsApplication;
import io.reliableamqp.test.PostgresServer;
import io.reliableamqp.test.RabbitNode;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.context.ApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.web.client.RestClient;

class OrdersAndPaymentsTest {

    @Test
    void everyCommittedOrderIsPaidOnceOnH2() {
        assertPaidOnce(arguments(), arguments());
    }

    @Test
    void everyCommittedOrderIsPaidOnceOnPostgres() {
        try (PostgresServer server = PostgresServer.start()) {
            assertPaidOnce(on(server, "orders"), on(server, "payments"));
        }
    }

    private static void assertPaidOnce(String[] forOrders, String[] forPayments) {
        try (var orders = OrdersApplication.start(forOrders);
                var payments = PaymentsApplication.start(forPayments)) {
            await().atMost(Duration.ofSeconds(90))
                    .until(() ->
                            ids(orders, "select id from orders where not paid").isEmpty());

            assertThat(ids(payments, "select order_id from payments"))
                    .hasSize(45)
                    .containsExactlyInAnyOrderElementsOf(ids(orders, "select id from orders"));
            for (ApplicationContext service : List.of(orders, payments)) {
                String page = "http://127.0.0.1:{port}/actuator/reliableamqp/page";
                String port = service.getEnvironment().getProperty("local.server.port");
                assertThat(RestClient.create().get().uri(page, port).retrieve().body(String.class))
                        .contains("<title>reliable-amqp");
            }
        }
    }

    private static List<String> ids(ApplicationContext service, String query) {
        return service.getBean(JdbcTemplate.class).queryForList(query, String.class);
    }

    private static String[] on(PostgresServer server, String database) {
        server.sql("create database " + database);
        return arguments(
                "spring.profiles.active=postgres",
                "spring.datasource.url=" + server.jdbcUrl().replaceFirst("postgres$", database),
                "spring.datasource.username=" + server.user(),
                "spring.datasource.password=" + server.password());
    }

    private static String[] arguments(String... settings) {
        return Stream.of(RabbitNode.shared().properties(), settings, new String[] {
                    "customers.orders=50", "customers.pause=0", "server.port=0"
                })
                .flatMap(Stream::of)
                .map(setting -> "--" + setting)
                .toArray(String[]::new);
    }
}
