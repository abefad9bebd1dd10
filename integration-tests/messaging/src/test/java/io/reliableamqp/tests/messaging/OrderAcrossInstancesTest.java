package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Conditions.work;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Channel;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationContextAware;
import org.springframework.context.SmartLifecycle;

/** On RabbitMQ 4.0 a queue passes to the consumer of the highest priority. Elsewhere it stays with the first. */
@Tag("slow")
class OrderAcrossInstancesTest extends OnSharedBroker {

    private static final int KEYS = 500;

    private final boolean spreads = node.version().startsWith("4.0.");
    private final String hashType = hashType();
    private final AtomicIntegerArray next = new AtomicIntegerArray(KEYS);
    private final Set<Integer> running = ConcurrentHashMap.newKeySet();
    private final List<String> violations = seen();
    private final AtomicInteger handled = new AtomicInteger();
    private int sent;

    record Event(int key, int number) {}

    class Instance {
        final AtomicInteger runs = new AtomicInteger();

        @ReliableListener(
                queue = "#{'${queues}'.split(',')}",
                exchange = "${x}",
                exchangeType = "${hash}",
                routingKeys = "1",
                orderBy = "payload.key",
                concurrency = 2)
        void on(Event event) {
            runs.incrementAndGet();
            if (!running.add(event.key)) {
                violations.add("overlap: " + event);
            }
            work(5);
            if (next.getAndIncrement(event.key) != event.number) {
                violations.add("twice or out of order: " + event);
            }
            running.remove(event.key);
            handled.incrementAndGet();
        }
    }

    private String hashType() {
        if (!node.version().matches("3\\..*|4\\.[012]\\..*")) {
            return "x-modulus-hash";
        }
        node.enablePlugin("rabbitmq_consistent_hash_exchange");
        return "x-consistent-hash";
    }

    private App.Builder onQueues(int count) {
        return app(
                "hash=" + hashType,
                "queues="
                        + IntStream.range(0, count)
                                .mapToObj(i -> "%s.%02d".formatted(queue, i))
                                .collect(joining(",")));
    }

    private App subscribed(Instance instance) {
        return awaitSubscriptions(closing(onQueues(24).start(instance)));
    }

    private static App awaitSubscriptions(App app) {
        eventually(() -> assertThat(app.bean(Listeners.class).all())
                .allMatch(each -> each.status().problem() == null));
        return app;
    }

    private void send(App sender, int perKey) {
        IntStream.range(sent, sent + perKey * KEYS)
                .mapToObj(
                        i -> sender.publisher().publish(exchange, "account-" + i % KEYS, new Event(i % KEYS, i / KEYS)))
                .toList()
                .forEach(CompletableFuture::join);
        sent += perKey * KEYS;
    }

    private void awaitHandled() {
        eventually(() -> assertThat(handled.get()).isGreaterThanOrEqualTo(sent));
    }

    @Test
    void queuesSpreadAndMoveWithEachMessageHandledOnceInOrderAndNoKeyInTwoHandlers() {
        App sender = closing(app().start());
        App first = subscribed(new Instance());
        Instance second = new Instance();

        send(sender, 20);
        App secondApp = subscribed(second);
        send(sender, 4);
        awaitHandled();
        send(sender, 1);
        awaitHandled();
        // One instance draws the higher priority for all 24 queues once in 16 million runs.
        assertThat(second.runs.get() > 0).isEqualTo(spreads);

        send(sender, 10);
        closing(onQueues(24).start(new Instance()));
        send(sender, 10);
        first.close();
        send(sender, 4);
        secondApp.close();
        awaitHandled();
        assertThat(copy(violations)).isEmpty();
        assertThat(handled).hasValue(sent);
    }

    /** Subscribes to one queue and sends, before the other listeners start. */
    class EarlySender implements SmartLifecycle, ApplicationContextAware {
        private Runnable resume = () -> {};

        @Override
        public void setApplicationContext(ApplicationContext context) {
            resume = () ->
                    context.getBean(Listeners.class).get(queue + "-00").start().join();
        }

        @Override
        public void start() {
            resume.run();
            IntStream.range(0, 100)
                    .forEach(key -> wire.send(
                            exchange,
                            "account-" + key,
                            Wire.withId("id").contentType("application/json"),
                            "{\"key\":%d,\"number\":0}".formatted(key)));
            eventually(() -> assertThat(wire.depth(queue + ".01")).isPositive());
        }

        @Override
        public int getPhase() {
            return 0;
        }

        @Override
        public void stop() {}

        @Override
        public boolean isRunning() {
            return false;
        }
    }

    @Test
    void theFirstListenerBindsAllQueuesSoThatNoKeyMovesLater() {
        closing(onQueues(2).start(new Instance(), new EarlySender()));
        eventually(() -> assertThat(handled).hasValue(100));
    }

    private String declareOrdered(String name) {
        return wire.queue(name, "x-single-active-consumer", true, "x-delivery-limit", Integer.MAX_VALUE);
    }

    static class Gated {
        final List<String> begun = seen();
        final Semaphore gate = new Semaphore(0);

        @ReliableListener(queue = "#{'${queues}'.split(',')}", orderBy = "'one key'")
        void on(String id) throws InterruptedException {
            begun.add(id);
            gate.acquire();
        }
    }

    private List<String> consume(Channel channel, String from) throws IOException {
        List<String> received = seen();
        channel.basicConsume(from, false, (tag, delivery) -> received.add(Wire.text(delivery)), tag -> {});
        return received;
    }

    @Test
    void aQueueStaysWithTheInstanceThatRunsItsSuspectAndThenPassesOn() {
        String first = declareOrdered(queue + ".00");
        wire.sendAll(first, List.of("suspect"));
        for (int returns = 0; returns < 3; returns++) {
            wire.call(channel -> {
                List<String> received = consume(channel, first);
                eventually(() -> assertThat(received).isNotEmpty());
                return true;
            });
        }
        Gated instance = new Gated();
        closing(onQueues(2).start(instance));
        eventually(() -> assertThat(copy(instance.begun)).containsExactly("suspect"));

        // With no priority, as an instance of 0.1.0 has, it outranks the listener.
        wire.call(channel -> {
            List<String> ofRival = consume(channel, first);
            wire.sendAll(first, List.of("next"));
            steadily(Duration.ofSeconds(1), () -> assertThat(ofRival).isEmpty());
            instance.gate.release(Integer.MAX_VALUE);
            eventually(() -> assertThat(copy(instance.begun)).containsExactly("suspect", "next"));
            if (spreads) {
                eventually(() -> {
                    wire.sendAll(first, List.of("later"));
                    assertThat(ofRival).isNotEmpty();
                });
            }
            return true;
        });
    }
}
