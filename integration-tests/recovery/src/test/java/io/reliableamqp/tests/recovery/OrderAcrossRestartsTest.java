package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.recovery.KeyedRecorder.ORDERED;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.boot.ApplicationRunner;

class OrderAcrossRestartsTest extends WorkQueue {

    private void sendBacklog() {
        send(0, 1500, id -> "k" + id % 10, 10);
    }

    @Test
    @Tag("slow")
    void orderHoldsWhileASlowHandlerIsRestartedAndGetsFaster() {
        KeyedRecorder listener = new KeyedRecorder(100);
        declareOrdered();
        sendBacklog();
        try (App app = app(ORDERED).start(listener)) {
            listener.awaitMore(50);
        }
        closing(app(ORDERED).start(listener));
        listener.awaitMore(50);
        listener.millis = 33;
        listener.awaitMore(60);
        listener.assertAllInOrder(1500);
    }

    @ParameterizedTest
    @ValueSource(strings = {ORDERED, "concurrency=1"})
    void orderHoldsThroughAPauseACutAndALoweredPrefetch(String setting) {
        KeyedRecorder listener = new KeyedRecorder(10);
        declareOrdered();
        sendBacklog();
        try (App app = app(setting).start(listener)) {
            listener.awaitMore(10);
        }
        TcpProxy proxy = closing(node().proxy());
        App lowered =
                closing(app(setting, "prefetch=40").with(proxy.properties()).start(listener));
        listener.awaitMore(10);
        listenerOf(lowered).stop();
        listenerOf(lowered).start();
        listener.awaitMore(10);
        proxy.cut();
        listener.awaitMore(10);
        listener.assertAllInOrder(1500);
    }

    @Test
    @Tag("slow")
    void orderHoldsWithMoreBodiesThanTheHeapTakes() {
        KeyedRecorder listener = new KeyedRecorder(50);
        declareOrdered();
        send(0, 150, id -> "k" + id % 3, 1_000_000);
        try (App app = app(ORDERED).start(listener)) {
            listener.awaitMore(30);
        }
        closing(app(ORDERED).start(listener));
        listener.assertAllInOrder(150);
    }

    @Test
    void aSuspectQueueThatCannotBeReadCostsNoMessage() {
        KeyedRecorder listener = new KeyedRecorder(0);
        wire.queue(queue, "x-single-active-consumer", true, "x-delivery-limit", 20);
        wire.queue(queue + ".suspect");
        node().ctl("add_user", queue, "secret");
        node().ctl("set_permissions", queue, "^$", ".*", "^" + queue + "$");
        sendBacklog();
        closing(app(ORDERED)
                .with(
                        "spring.rabbitmq.username=" + queue,
                        "spring.rabbitmq.password=secret",
                        "reliable-amqp.topology.mode=verify")
                .start(listener));
        listener.assertAllInOrder(1500);
    }

    @Test
    @Tag("slow")
    void pausesCostNoMessageUnderAPolicyWithALowDeliveryLimit() {
        KeyedRecorder listener = new KeyedRecorder(50);
        node().ctl("set_policy", queue, "^" + queue + "($|\\.)", "{\"delivery-limit\": 5}");
        declareOrdered();
        send(0, 200, id -> "k" + id % 10, 10);
        App app = closing(app(ORDERED).start(listener));
        for (int pause = 0; pause < 12; pause++) {
            listener.awaitMore(1);
            listenerOf(app).stop();
            listenerOf(app).start();
        }
        listener.assertAllInOrder(200);
    }

    static class Failing implements ApplicationRunner {
        @Override
        public void run(org.springframework.boot.ApplicationArguments arguments) {
            throw new IllegalStateException("planned");
        }
    }

    @Test
    @Tag("slow")
    void failingStartsCostNoMessageOfAQueueWithADeliveryLimit() {
        KeyedRecorder listener = new KeyedRecorder(20);
        wire.queue(queue, "x-single-active-consumer", true, "x-delivery-limit", 20);
        sendBacklog();
        for (int start = 0; start < 25; start++) {
            assertThatThrownBy(() -> app(ORDERED).start(listener, new Failing()))
                    .hasStackTraceContaining("planned");
        }
        closing(app(ORDERED).start(listener));
        listener.assertAllInOrder(1500);
    }

    @ParameterizedTest
    @CsvSource({"quorum, 3", "classic, 1"})
    @Tag("slow")
    void restartsLeaveAnOrderedListenerItsConcurrency(String type, int restarts) {
        KeyedRecorder listener = new KeyedRecorder(200);
        wire.queue(queue, "x-single-active-consumer", true, "x-queue-type", type);
        send(0, 2500, id -> "k" + id % 500, 10);
        for (int restart = 0; restart < restarts; restart++) {
            try (App app = app(ORDERED, "concurrency=32").start(listener)) {
                listener.awaitMore(32);
            }
        }
        closing(app(ORDERED, "concurrency=32").start(listener));
        listener.awaitMore(1);
        listener.mostAtOnce.set(0);
        listener.awaitMore(300);
        assertThat(listener.mostAtOnce).hasValue(32);
        listener.assertAllInOrder(2500);
    }

    @Test
    void aKeyThatAlwaysFailsHoldsUpNoOtherAfterRestarts() {
        KeyedRecorder listener = new KeyedRecorder(0);
        declareOrdered();
        send(0, 1, id -> "bad", 10);
        for (int restart = 0; restart < 4; restart++) {
            int runs = listener.runs.get();
            try (App app = app(ORDERED).start(listener)) {
                eventually(() -> assertThat(listener.runs).hasValueGreaterThan(runs));
            }
        }
        send(1, 201, id -> "k" + id % 20, 10);
        closing(app(ORDERED).start(listener));
        listener.assertAllInOrder(200);
        assertThat(wire.depth(dlq)).isZero();
    }

    @Test
    @Tag("slow")
    void aFailingKeyThatFillsThePrefetchHoldsUpOthersForOneRunOfTheDelays() {
        KeyedRecorder listener = new KeyedRecorder(0);
        declareOrdered();
        send(0, 1300, id -> id < 1100 ? "bad" : "k" + id % 20, 10);
        closing(app(ORDERED, "retry-delays=1s,2s").start(listener));
        listener.assertAllInOrder(200);
        eventually(() -> assertThat(wire.depth(dlq)).isEqualTo(1100));
    }

    @Test
    @Tag("slow")
    void healthyKeysBehindTwoPrefetchesOfSeveralFailingOnesAreReached() {
        KeyedRecorder listener = new KeyedRecorder(0);
        declareOrdered();
        send(0, 2200, id -> id < 2000 ? "bad" + id % 3 : "k" + id % 20, 10);
        closing(app(ORDERED, "retry-delays=1s,2s").start(listener));
        listener.assertAllInOrder(200);
    }

    @Test
    @Tag("slow")
    void handlersGoOnWhileAFullPrefetchOfOneKeyIsMoved() {
        KeyedRecorder listener = new KeyedRecorder(20);
        declareOrdered();
        send(0, 1500, id -> "one", 10);
        App app = closing(app(ORDERED).start(listener));
        for (int pause = 0; pause < 4; pause++) {
            listener.awaitMore(5);
            listenerOf(app).stop();
            listenerOf(app).start();
        }
        listener.awaitMore(5);
        // Each move lets one more into the prefetch, so the queue is empty before half of them are moved.
        assertThat(wire.depth(queue)).as("not yet delivered").isPositive();
        listener.assertAllInOrder(1500);
    }

    @ParameterizedTest
    @CsvSource({"quorum, declare", "classic, declare", "quorum, verify"})
    void twoInstancesTakeTurnsOnAnExistingQueueWithASingleActiveConsumer(String type, String mode) {
        KeyedRecorder listener = new KeyedRecorder(2);
        wire.queue(queue, "x-single-active-consumer", true, "x-queue-type", type, "x-max-length", 100_000);
        wire.queue(queue + ".suspect");
        App first = closing(app().with("reliable-amqp.topology.mode=" + mode).start(listener));
        closing(app().with("reliable-amqp.topology.mode=" + mode).start(listener));

        send(0, 600, id -> "one", 10);
        listener.awaitMore(200);
        first.close();
        listener.awaitMore(Math.min(100, 600 - listener.handled.size()));
        listener.assertAllInOrder(600);
        assertThat(listener.mostAtOnce).hasValue(1);
    }
}
