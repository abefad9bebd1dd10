package io.reliableamqp.samples.orders;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.samples.orders.service.Order;
import io.reliableamqp.samples.orders.service.OrderDesk;
import io.reliableamqp.samples.orders.service.Reservations;
import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.core.task.SimpleAsyncTaskExecutor;

/**
 * Places the orders from many threads. Of each 1,000, 20 fail once, 2 are sold out and 1 is unreadable. Another 20 are
 * only reserved, and half of those are never paid.
 */
record Customers(OrderDesk desk, Reservations reservations, RabbitTemplate rabbit, Ledger ledger) {

    private static final int THREADS = 16;
    private static final Duration PATIENCE = Duration.ofMinutes(2);

    CompletableFuture<Void> order(int count) {
        SimpleAsyncTaskExecutor threads = new SimpleAsyncTaskExecutor("customer-");
        return CompletableFuture.allOf(IntStream.rangeClosed(1, THREADS)
                .mapToObj(first -> CompletableFuture.runAsync(
                        () -> IntStream.iterate(first, number -> number <= count, number -> number + THREADS)
                                .forEach(this::insist),
                        threads))
                .toArray(CompletableFuture<?>[]::new));
    }

    /** A send fails if the broker stays away for longer than the publisher's timeout. The customer comes back. */
    private void insist(int number) {
        String id = "order-" + number;
        Instant limit = Instant.now().plus(PATIENCE);
        while (true) {
            try {
                if (number % 50 == 25) {
                    reserve(new Order("reservation-" + number, "mug", 1), number % 100 == 25);
                }
                place(id, number);
                ledger.accepted(id);
                return;
            } catch (UnconfirmedException e) {
                if (Instant.now().isAfter(limit)) {
                    throw e;
                }
                Demo.pause(Duration.ofMillis(500));
            }
        }
    }

    private void reserve(Order order, boolean pays) {
        reservations.reserve(order);
        if (pays) {
            reservations.pay(order);
        } else {
            ledger.leftUnpaid(order.id());
        }
    }

    private void place(String id, int number) {
        if (number % 1000 == 333) {
            rabbit.send(
                    "shop",
                    "order.placed",
                    MessageBuilder.withBody(("<order id='" + id + "'/>").getBytes(UTF_8))
                            .setContentType("application/json")
                            .setMessageId(id)
                            .build());
        } else if (number % 500 == 77) {
            desk.place(new Order(id, FaultyWarehouse.SOLD_OUT, 1));
        } else {
            desk.place(new Order(id, number % 50 == 0 ? FaultyWarehouse.FAILS_ONCE : "mug", 1 + number % 4));
        }
    }
}
