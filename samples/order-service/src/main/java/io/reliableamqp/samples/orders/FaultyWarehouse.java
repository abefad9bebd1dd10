package io.reliableamqp.samples.orders;

import io.reliableamqp.samples.orders.service.Order;
import io.reliableamqp.samples.orders.service.Warehouse;

/** Fails some orders once and some until it is restocked, and tells the ledger what it did. */
final class FaultyWarehouse extends Warehouse {

    static final String FAILS_ONCE = "teapot";
    static final String SOLD_OUT = "kettle";

    private final Ledger ledger;
    private volatile boolean restocked;

    FaultyWarehouse(Ledger ledger) {
        this.ledger = ledger;
    }

    @Override
    public void ship(Order order) {
        if (order.article().equals(SOLD_OUT) && !restocked) {
            ledger.failed(order.id());
            throw new OutOfStockException(order);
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

    void restock() {
        restocked = true;
    }

    static final class OutOfStockException extends RuntimeException {
        OutOfStockException(Order order) {
            super("No " + order.article() + " left for " + order.id());
        }
    }
}
