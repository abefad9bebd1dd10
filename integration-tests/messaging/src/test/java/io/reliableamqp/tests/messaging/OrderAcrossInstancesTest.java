package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.work;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.context.ApplicationContext;
import org.springframework.context.ApplicationContextAware;
import org.springframework.context.SmartLifecycle;
import org.springframework.messaging.handler.annotation.Header;

@Tag("slow")
class OrderAcrossInstancesTest extends OnSharedBroker {

    private static final int KEYS = 500;

    private final String hashType = hashType();
    private final AtomicIntegerArray next = new AtomicIntegerArray(KEYS);
    private final Set<Integer> running = ConcurrentHashMap.newKeySet();
    private final List<String> violations = seen();
    private final AtomicInteger handled = new AtomicInteger();
    private int sent;

    record Event(int key, int number) {}

    class Instance {
        final Set<String> queues = ConcurrentHashMap.newKeySet();

        @ReliableListener(
                queue = "#{'${queues}'.split(',')}",
                exchange = "${x}",
                exchangeType = "${hash}",
                routingKeys = "1",
                orderBy = "payload.key",
                concurrency = 2)
        void on(Event event, @Header(AmqpHeaders.CONSUMER_QUEUE) String from) {
            queues.add(from);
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

    /** Judged by where a further message of every key is handled. */
    private void awaitShares(App sender, int share, Instance... instances) {
        eventually(() -> {
            awaitHandled();
            Stream.of(instances).forEach(each -> each.queues.clear());
            send(sender, 1);
            awaitHandled();
            assertThat(instances).allSatisfy(each -> assertThat(each.queues).hasSize(share));
        });
    }

    @Test
    void queuesSpreadEvenlyAndMoveWithEachMessageHandledOnceInOrderAndNoKeyInTwoHandlers() {
        App sender = closing(app().start());
        Instance first = new Instance();
        Instance second = new Instance();
        Instance third = new Instance();
        App firstApp = closing(onQueues(6).start(first));

        send(sender, 16);
        App secondApp = closing(onQueues(6).start(second));
        awaitShares(sender, 3, first, second);

        send(sender, 16);
        closing(onQueues(6).start(third));
        awaitShares(sender, 2, first, second, third);

        send(sender, 4);
        firstApp.close();
        awaitShares(sender, 3, second, third);

        send(sender, 4);
        secondApp.bean(Listeners.class).all().forEach(each -> each.stop().join());
        awaitShares(sender, 6, third);
        eventually(() -> assertThat(wire.consumers(queue + ".00.instances")).isOne());

        // The queue that counts the instances is made again, and counts them again.
        wire.call(channel -> channel.queueDelete(queue + ".00.instances"));
        secondApp.bean(Listeners.class).all().forEach(each -> each.start().join());
        awaitShares(sender, 3, second, third);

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
}
