package io.reliableamqp.benchmarks.faults;

import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;

import io.reliableamqp.samples.shop.orders.OrdersApplication;
import io.reliableamqp.samples.shop.payments.PaymentsApplication;
import io.reliableamqp.test.PostgresServer;
import java.io.IOException;
import java.nio.file.Files;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;

/**
 * The orders-and-payments sample, while its broker, each service and its database are killed in turn. Every committed
 * order must have exactly one payment, and no other order may have any.
 */
final class Shop {

    static final Scenario SCENARIO = new Scenario("orders-and-payments", Site::oneNode, true, (site, plan) -> {
        try (PostgresServer database = PostgresServer.start()) {
            return new Shop(site, plan, database).run();
        }
    });

    private static final String PAID = "select count(*) from orders where paid";
    private static final int RESUMED = 100;

    private final Site site;
    private final Plan plan;
    private final PostgresServer database;
    private final Random random;
    private double recovery;

    private Shop(Site site, Plan plan, PostgresServer database) {
        this.site = site;
        this.plan = plan;
        this.database = database;
        this.random = new Random(plan.seed());
    }

    private Result run() throws Exception {
        Files.createDirectories(plan.folder());
        database.sql("create database orders");
        database.sql("create database payments");
        try (Jvm payments = launch(PaymentsApplication.class, "payments", 0)) {
            try (Jvm orders = launch(OrdersApplication.class, "orders", 1_000_000)) {
                awaitPayments(RESUMED);
                site.node().syncQueues();
                killBetweenPayments(site.node()::kill, site.node()::restart);
                killBetweenPayments(orders::kill, orders::startAgain);
                killBetweenPayments(payments::kill, payments::startAgain);
                killBetweenPayments(database::kill, database::restart);
            }
            // The customers end with a last kill. What that leaves in the outbox is for a new instance to send.
            try (Jvm relay = launch(OrdersApplication.class, "orders", 0)) {
                WaitLimit.LONG.until(() -> count("select count(*) from orders where not paid") == 0, () -> count(PAID));
                relay.stop();
                payments.stop();
            }
        }
        return judge();
    }

    private interface Start {
        void run() throws IOException;
    }

    private void killBetweenPayments(Runnable kill, Start start) throws Exception {
        awaitPayments((int) (plan.messages() * random.nextDouble(0.01, 0.03)));
        kill.run();
        start.run();
        long began = System.nanoTime();
        boolean resumed = awaitPayments(RESUMED);
        recovery = Math.max(recovery, resumed ? (System.nanoTime() - began) / 1e9 : Double.POSITIVE_INFINITY);
    }

    private boolean awaitPayments(int more) throws Exception {
        long enough = Math.max(0, count(PAID)) + more;
        return WaitLimit.LONG.until(() -> {
            Thread.sleep(200);
            return count(PAID) >= enough;
        });
    }

    private Jvm launch(Class<?> service, String name, int customers) throws IOException {
        List<String> settings = new ArrayList<>(site.settings());
        settings.addAll(List.of(
                "spring.profiles.active=postgres",
                "spring.datasource.url=" + url(name),
                "spring.datasource.username=" + database.user(),
                "spring.datasource.password=" + database.password(),
                "spring.datasource.hikari.connection-timeout=1000",
                "reliable-amqp.listener.retry-delays=1s",
                "reliable-amqp.listener.max-attempts=100",
                "logging.level.io.reliableamqp.samples=warn",
                "customers.orders=" + customers,
                "customers.pause=2ms"));
        return new Jvm(service, settings, plan.folder().resolve(name + ".log"));
    }

    private Result judge() throws Exception {
        Set<String> orders = Set.copyOf(column("orders", "select id from orders"));
        Map<String, Long> payments =
                column("payments", "select order_id from payments").stream().collect(groupingBy(id -> id, counting()));
        int paid = (int) orders.stream().filter(payments::containsKey).count();
        int twice =
                (int) payments.values().stream().mapToLong(times -> times - 1).sum();
        List<String> broken = new ArrayList<>();
        if (twice > 0) {
            broken.add("an order was paid twice");
        }
        if (payments.size() > paid) {
            broken.add((payments.size() - paid) + " payments have no committed order");
        }
        if (count(PAID) != paid) {
            broken.add("the orders marked as paid are not those with a payment");
        }
        Operator operator = new Operator(site.node());
        int parked = operator.drain("shop.payments.dlq").size()
                + operator.drain("shop.orders.dlq").size();
        return new Result(
                new Audit.Counts(orders.size(), paid, parked, 0, 0, orders.size() - paid, twice),
                recovery,
                Double.NaN,
                List.of(),
                broken);
    }

    /** Negative while the orders' table cannot be read. */
    private long count(String query) {
        try {
            return Long.parseLong(column("orders", query).get(0));
        } catch (SQLException notYet) {
            return -1;
        }
    }

    private List<String> column(String name, String query) throws SQLException {
        try (Connection connection = DriverManager.getConnection(url(name), database.user(), database.password());
                ResultSet rows = connection.createStatement().executeQuery(query)) {
            List<String> values = new ArrayList<>();
            while (rows.next()) {
                values.add(rows.getString(1));
            }
            return values;
        }
    }

    private String url(String name) {
        return "jdbc:postgresql://127.0.0.1:" + database.port() + "/" + name;
    }
}
