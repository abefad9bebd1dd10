package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.work;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;

class InstancesTest extends OnSharedBroker {

    static class Worker {
        final List<String> begun = seen();
        final List<String> handled = seen();
        volatile long millis;
        volatile CountDownLatch gate = new CountDownLatch(0);

        Worker(long millis) {
            this.millis = millis;
        }

        @ReliableListener(queue = "${q}")
        void on(String id) throws InterruptedException {
            begun.add(id);
            gate.await();
            work(millis);
            handled.add(id);
        }
    }

    static List<String> handledBy(Worker... workers) {
        return Stream.of(workers)
                .flatMap(worker -> copy(worker.handled).stream())
                .toList();
    }

    @Test
    void threeConsumersShareEvenlyAndFinishTheMessageOfOneThatIsKilled() {
        Worker first = new Worker(40);
        Worker second = new Worker(40);
        Worker doomed = new Worker(40);
        start(first);
        start(second);
        TcpProxy proxy = closing(node.proxy());
        closing(app().with(proxy.properties()).start(doomed));

        wire.sendAll(queue, Wire.ids(150));
        eventually(() -> assertThat(handledBy(first, second, doomed)).hasSize(150));
        assertThat(List.of(first, second, doomed))
                .allSatisfy(worker -> assertThat(worker.handled.size()).isBetween(35, 65));

        doomed.gate = new CountDownLatch(1);
        List<String> more = new ArrayList<>();
        eventually(() -> {
            more.add("more" + more.size());
            wire.sendAll(queue, more.subList(more.size() - 1, more.size()));
            assertThat(copy(doomed.begun)).containsAnyElementsOf(more);
        });
        proxy.close();

        eventually(() -> assertThat(handledBy(first, second)).containsAll(more));
        doomed.gate.countDown();
    }

    @ParameterizedTest
    @ValueSource(strings = {"quorum", "classic"})
    void closingMidStreamHandlesNothingTwiceAndLosesNothing(String type) {
        Worker worker = new Worker(20);
        App.Builder builder = app("reliable-amqp.listener.concurrency=64", "reliable-amqp.topology.queue-type=" + type);
        App app = closing(builder.start(worker));
        wire.sendAll(queue, Wire.ids(3000));

        for (int restart = 1; restart <= 3; restart++) {
            int reached = worker.handled.size() + 200;
            eventually(() -> assertThat(worker.handled.size()).isGreaterThanOrEqualTo(Math.min(reached, 3000)));
            app.close();
            assertThat(worker.begun).hasSameSizeAs(worker.handled);
            app = closing(app("reliable-amqp.listener.concurrency=64").start(worker));
        }

        eventually(() -> assertThat(new HashSet<>(copy(worker.handled))).hasSize(3000));
        assertAllSettled(app);
        assertThat(worker.handled.size()).isEqualTo(3000);
    }

    @Test
    void theRegistryStopsAndStartsAListenerById() {
        Worker worker = new Worker(0);
        App app = closing(
                app("reliable-amqp.listeners." + queue + ".auto-startup=false").start(worker));
        var container = app.bean(RabbitListenerEndpointRegistry.class).getListenerContainer(queue);
        wire.sendAll(queue, List.of("a"));
        assertThat(container.isRunning()).isFalse();
        assertThat(wire.consumers(queue)).isZero();

        container.start();
        eventually(() -> assertThat(copy(worker.handled)).containsExactly("a"));
        container.stop();

        eventually(() -> assertThat(wire.consumers(queue)).isZero());
    }

    @Test
    void anInstanceThatJoinsTwoSecondsLateGetsItsShareOfSlowJobs() {
        Worker early = new Worker(200);
        Worker late = new Worker(200);
        start(early);
        App second = closing(app("reliable-amqp.listener.auto-startup=false").start(late));

        wire.sendAll(queue, Wire.ids(200));
        eventually(() -> assertThat(early.handled.size()).isGreaterThanOrEqualTo(10));
        second.bean(RabbitListenerEndpointRegistry.class)
                .getListenerContainer(queue)
                .start();

        eventually(() -> assertThat(handledBy(early, late)).hasSize(200));
        assertThat(late.handled.size()).isGreaterThanOrEqualTo(70);
    }
}
