package io.reliableamqp.samples.orders;

import io.reliableamqp.samples.orders.service.Order;
import io.reliableamqp.samples.orders.service.Warehouse;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** Fails some orders once and some until it is restocked, goes away for a while, and tells the ledger what it did. */
final class FaultyWarehouse extends Warehouse {

    static final String FAILS_ONCE = "teapot";
    static final String SOLD_OUT = "kettle";

    private final Ledger ledger;
    private final Queue<String> turnedAway = new ConcurrentLinkedQueue<>();
    private volatile boolean restocked;
    private volatile Instant back = Instant.MIN;

    FaultyWarehouse(Ledger ledger) {
        this.ledger = ledger;
    }

    @Override
    public void ship(Order order) {
        if (order.article().equals(SOLD_OUT) && !restocked) {
            ledger.failed(order.id());
            throw new OutOfStockException(order);
        }
        if (Instant.now().isBefore(back)) {
            turnedAway.add(order.id());
            throw new AwayException();
        }
        if (order.article().equals(FAILS_ONCE) && ledger.failed(order.id())) {
            throw new IllegalStateException("The warehouse is busy");
        }
        ledger.handled(order.id());
        if (restocked) {
            System.out.println("shipped " + order.id());
        }
    }

    @Override
    public void putBack(Order order) {
        ledger.expired(order.id());
    }

    void leaveFor(Duration time) {
        back = Instant.now().plus(time);
    }

    /** The order of each call that came while it was away. */
    List<String> turnedAway() {
        return List.copyOf(turnedAway);
    }

    void restock() {
        restocked = true;
    }

    static final class OutOfStockException extends RuntimeException {
        OutOfStockException(Order order) {
            super("No " + order.article() + " left for " + order.id());
        }
    }
}
