package io.reliableamqp.samples.orders;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.GetResponse;
import io.reliableamqp.samples.orders.service.OrderDesk;
import io.reliableamqp.samples.orders.service.OrderService;
import io.reliableamqp.samples.orders.service.Reservations;
import io.reliableamqp.samples.orders.service.Warehouse;
import io.reliableamqp.test.RabbitNode;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.support.GenericApplicationContext;

/** Runs the order service on a broker of its own, kills the broker half way, sends the warehouse away, and accounts for every order. */
public final class Demo {

    private static final int ORDERS = 20_000;
    private static final Duration AWAY = Duration.ofSeconds(7);
    private static final String LOG = "samples/order-service/target/demo.log";
    /** How long nothing may happen before what is missing counts as lost. */
    private static final Duration PATIENCE = Duration.ofSeconds(90);

    private final RabbitNode node;
    private final Ledger ledger = new Ledger();
    private final FaultyWarehouse warehouse = new FaultyWarehouse(ledger);

    private Demo(RabbitNode node) {
        this.node = node;
    }

    public static void main(String[] arguments) throws Exception {
        boolean stay = List.of(arguments).equals(List.of("--stay"));
        if (!stay && arguments.length > 0) {
            System.err.println("usage: ./dev demo [--stay]    --stay keeps the service and its page up until Ctrl-C");
            System.exit(2);
        }
        boolean complete;
        try (RabbitNode node = RabbitNode.start()) {
            System.out.println("Started a private RabbitMQ " + node.version());
            complete = new Demo(node).run(stay);
        }
        System.exit(complete ? 0 : 1);
    }

    private boolean run(boolean stay) throws Exception {
        try (ConfigurableApplicationContext service = startService()) {
            String page = "http://127.0.0.1:" + service.getEnvironment().getProperty("local.server.port")
                    + "/actuator/reliableamqp/page";
            System.out.printf("Started the order service. Watch it at %s%nPlacing %,d orders%n", page, ORDERS);
            CompletableFuture<Void> placed = new Customers(
                            service.getBean(OrderDesk.class),
                            service.getBean(Reservations.class),
                            service.getBean(RabbitTemplate.class),
                            ledger)
                    .order(ORDERS);
            watchUntil(() -> ledger.accepted() >= ORDERS / 2 || placed.isDone());
            System.out.printf("kill -9 of the broker, at %,d orders%n", ledger.accepted());
            node.kill();
            node.restart();
            System.out.println("The broker is back");
            watchUntil(() -> ledger.handled() >= ORDERS * 3 / 4);
            System.out.printf(
                    "The warehouse is away for %d s, which is longer than the retries last%n", AWAY.toSeconds());
            warehouse.leaveFor(AWAY);
            watchUntil(placed::isDone);
            placed.join();
            Ledger.Balance balance = settle();
            System.out.println(balance.table());
            long parkedForIt =
                    parked().stream().filter(warehouse.turnedAway()::contains).count();
            System.out.printf(
                    "While it was away the warehouse got %d calls, and %d orders were parked for that.%n",
                    warehouse.turnedAway().size(), parkedForIt);
            if (!balance.lost().isEmpty()) {
                System.out.println("LOST: " + balance.lost().stream().limit(20).toList());
            } else if (stay) {
                warehouse.restock();
                System.out.println(
                        "The warehouse is restocked. Replay the parked orders at " + page + "\nCtrl-C ends it.");
                Thread.currentThread().join();
            } else {
                System.out.println("Nothing was lost. To replay the parked orders in a browser: ./dev demo --stay");
            }
            return balance.lost().isEmpty() && parkedForIt == 0;
        }
    }

    private ConfigurableApplicationContext startService() {
        SpringApplication application = new SpringApplication(OrderService.class);
        application.setMainApplicationClass(OrderService.class);
        application.addInitializers((GenericApplicationContext context) ->
                context.registerBean("faulty", Warehouse.class, () -> warehouse, bean -> bean.setPrimary(true)));
        Stream<String> quiet = Stream.of(
                "server.port=0",
                "shop.pay-within=10s",
                "spring.main.banner-mode=off",
                "logging.threshold.console=off",
                "logging.file.name=" + LOG);
        ConfigurableApplicationContext service = application.run(Stream.concat(Stream.of(node.properties()), quiet)
                .map(setting -> "--" + setting)
                .toArray(String[]::new));
        System.out.println("The service logs to " + LOG);
        // RabbitMQ is late in writing down that a new queue exists, and the kill comes within seconds.
        node.syncQueues();
        return service;
    }

    private Ledger.Balance settle() {
        AtomicReference<Ledger.Balance> latest = new AtomicReference<>();
        watchUntil(() -> {
            Ledger.Balance balance = ledger.balance(parked());
            latest.set(balance);
            return balance.lost().isEmpty();
        });
        return requireNonNull(latest.get());
    }

    /** Shows progress until the condition holds, or until there has been none for too long. */
    private void watchUntil(BooleanSupplier done) {
        String shown = "";
        Instant shownAt = Instant.now();
        while (!done.getAsBoolean() && Instant.now().isBefore(shownAt.plus(PATIENCE))) {
            String progress = "  accepted %,6d   handled %,6d".formatted(ledger.accepted(), ledger.handled());
            if (!progress.equals(shown) && Instant.now().isAfter(shownAt.plusSeconds(1))) {
                System.out.println(progress);
                shown = progress;
                shownAt = Instant.now();
            }
            pause(Duration.ofMillis(ledger.accepted() < ORDERS ? 20 : 1000));
        }
    }

    /** Read with the bare client. Closing the connection puts them back. */
    private List<String> parked() {
        try (Connection connection = node.connectionFactory().newConnection()) {
            Channel channel = connection.createChannel();
            List<String> ids = new ArrayList<>();
            for (GetResponse got = channel.basicGet("orders.dlq", false);
                    got != null;
                    got = channel.basicGet("orders.dlq", false)) {
                ids.add(got.getProps().getMessageId());
            }
            return ids;
        } catch (IOException | TimeoutException e) {
            throw new IllegalStateException("Cannot read orders.dlq", e);
        }
    }

    static void pause(Duration duration) {
        LockSupport.parkNanos(duration.toNanos());
    }
}
