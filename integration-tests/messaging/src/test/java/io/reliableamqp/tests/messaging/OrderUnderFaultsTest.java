package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;

@Tag("slow")
class OrderUnderFaultsTest {

    static final int KEYS = 1000;
    static final int MESSAGES = 100_000;

    record Event(int key, int number) {}

    /** What both instances did. */
    static class Ledger {
        final AtomicIntegerArray next = new AtomicIntegerArray(KEYS);
        final AtomicInteger handled = new AtomicInteger();
        final Set<Event> failedOnce = ConcurrentHashMap.newKeySet();
        final List<String> violations = new CopyOnWriteArrayList<>();

        void awaitHandled(int count) {
            eventually(() -> assertThat(handled.get() >= count || !violations.isEmpty())
                    .as("handled %s", handled)
                    .isTrue());
        }
    }

    static class Instance {
        final Ledger ledger;
        final Set<Integer> running = ConcurrentHashMap.newKeySet();
        final AtomicInteger runs = new AtomicInteger();

        Instance(Ledger ledger) {
            this.ledger = ledger;
        }

        @ReliableListener(
                queue = "events",
                orderBy = "payload.key",
                concurrency = 32,
                retryDelays = "5ms",
                maxAttempts = 5)
        void on(Event event) {
            runs.incrementAndGet();
            if (!running.add(event.key)) {
                ledger.violations.add("overlap: " + event);
            }
            try {
                if ((event.key + event.number) % 50 == 0 && ledger.failedOnce.add(event)) {
                    throw new IllegalStateException();
                }
                int expected = ledger.next.compareAndExchange(event.key, event.number, event.number + 1);
                if (expected == event.number) {
                    ledger.handled.incrementAndGet();
                } else if (expected < event.number) {
                    ledger.violations.add("before " + expected + ": " + event);
                }
            } finally {
                running.remove(event.key);
            }
        }
    }

    @Test
    void firstHandlingsAreInOrderThroughFailuresABrokerRestartAndAChangeOfInstance() {
        Ledger ledger = new Ledger();
        List<Instance> instances = List.of(new Instance(ledger), new Instance(ledger));
        try (RabbitNode node = RabbitNode.start()) {
            List<App> apps = instances.stream()
                    .map(instance -> App.on(node)
                            .with("reliable-amqp.listener.auto-startup=false", "reliable-amqp.publisher.timeout=60s")
                            .start(instance))
                    .toList();
            try {
                // Runs of five of a key, so that neighbours really compete.
                IntStream.range(0, MESSAGES)
                        .mapToObj(i -> apps.get(0)
                                .publisher()
                                .publish("", "events", new Event(i / 5 % KEYS, i / (5 * KEYS) * 5 + i % 5)))
                        .toList()
                        .forEach(CompletableFuture::join);
                apps.forEach(app -> app.bean(RabbitListenerEndpointRegistry.class)
                        .getListenerContainer("events")
                        .start());

                ledger.awaitHandled(MESSAGES / 10);
                int active = instances.get(0).runs.get() > 0 ? 0 : 1;
                assertThat(instances.get(1 - active).runs).hasValue(0);
                apps.get(active).close();
                ledger.awaitHandled(ledger.handled.get() + MESSAGES / 10);
                node.kill();
                assertThat(ledger.handled.get()).isLessThan(MESSAGES);
                node.restart();
                ledger.awaitHandled(MESSAGES);
            } finally {
                apps.forEach(App::close);
            }
        }
        assertThat(ledger.violations).isEmpty();
        assertThat(ledger.failedOnce).hasSize(MESSAGES / 50);
    }
}
