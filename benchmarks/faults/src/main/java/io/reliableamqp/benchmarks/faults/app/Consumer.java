package io.reliableamqp.benchmarks.faults.app;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.benchmarks.faults.app.Ledger.Entry;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.io.UncheckedIOException;
import java.net.ConnectException;
import java.time.Duration;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.messaging.handler.annotation.Header;

/** One handler, behind either library's annotation. The ledger says which messages misbehave. */
public final class Consumer {

    public static final int ATTEMPTS = 3;
    public static final Duration SLOW_HANDLING = Duration.ofSeconds(12);

    private Consumer() {}

    public record Reliable(Ledger ledger) {
        @ReliableListener(id = "work", queue = "${name}", exchange = "${name}", routingKeys = Application.ROUTING_KEY)
        public void on(Message message) throws InterruptedException {
            handle(message, ledger);
        }
    }

    /** Counts each time that it finds its key in another handler, unless that one's process was killed. */
    public record Spread(Ledger ledger) {
        @ReliableListener(
                queue = "#{'${queues}'.split(',')}",
                exchange = "${name}.hash",
                exchangeType = "x-consistent-hash",
                routingKeys = "1",
                orderBy = "headers['key']")
        public void on(Message message, @Header("key") int key) throws InterruptedException {
            int process = (int) ProcessHandle.current().pid();
            int holder = ledger.hold(key, process);
            if (holder > 0
                    && holder != ledger.get(Total.KILLED_PROCESS)
                    && ProcessHandle.of(holder).isPresent()) {
                ledger.increment(Total.OVERLAPS);
            }
            try {
                handle(message, ledger);
            } finally {
                ledger.hold(key, -process);
            }
        }
    }

    public record Plain(Ledger ledger) {
        @RabbitListener(queues = "${name}")
        public void on(Message message) throws InterruptedException {
            handle(message, ledger);
        }
    }

    private static void handle(Message message, Ledger ledger) throws InterruptedException {
        int id = Integer.parseInt(message.getMessageProperties().getMessageId());
        int killer = ledger.get(Total.KILLER_ID);
        if (id == killer) {
            Runtime.getRuntime().halt(1);
        }
        if (ledger.get(Total.DEPENDENCY_IS_DOWN) > 0) {
            ledger.increment(Total.REFUSED_CALLS);
            throw new UncheckedIOException(new ConnectException("planned"));
        }
        if (id == ledger.get(Total.SLOW_ID)) {
            ledger.set(Total.SLOW_ID, 0);
            Thread.sleep(SLOW_HANDLING.toMillis());
        }
        int millis = ledger.get(Total.HANDLER_MILLIS);
        if (millis > 0) {
            Thread.sleep(millis);
        }
        // Beside a killer nothing else fails, so that whatever is parked was parked because of it.
        if (killer == 0 && (ledger.alwaysFails(id) || (ledger.failsOnce(id) && ledger.get(id, Entry.FAILED) == 0))) {
            ledger.failed(id);
            throw new PlannedFailure();
        }
        ledger.handled(id);
    }

    private static final class PlannedFailure extends RuntimeException {
        PlannedFailure() {
            super("planned", null, false, false);
        }
    }
}
