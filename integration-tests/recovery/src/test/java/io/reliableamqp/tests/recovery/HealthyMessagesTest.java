package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.context.Lifecycle;

/** Whatever happens around a message that does not fail, it is not parked. */
class HealthyMessagesTest extends WorkQueue {

    static class OneWorker implements AutoCloseable {
        final Queue<String> done = new ConcurrentLinkedQueue<>();
        final ExecutorService worker = Executors.newSingleThreadExecutor();

        @ReliableListener(id = "work", queue = "${queue}")
        void on(String id, Acknowledgment acknowledgment) {
            worker.execute(() -> {
                Conditions.work(50);
                done.add(id);
                acknowledgment.ack();
            });
        }

        @Override
        public void close() {
            worker.shutdownNow();
        }
    }

    @Test
    @Tag("slow")
    void aMethodThatHandsItsMessagesToOneWorkerTakesNoMoreThanThatCanDo() {
        OneWorker first = new OneWorker();
        OneWorker second = new OneWorker();
        wire.sendAll(wire.queue(queue), Wire.ids(400));
        App late = closing(
                app("ack-timeout=5s", "max-attempts=1", "auto-startup=false").start(second));
        closing(app("ack-timeout=5s", "max-attempts=1").start(first));
        eventually(() -> assertThat(first.done).hasSizeGreaterThan(40));
        listenerOf(late).start();

        eventually(() -> assertThat(first.done.size() + second.done.size()).isGreaterThanOrEqualTo(400));
        assertThat(wire.depth(dlq)).as("parked").isZero();
        assertThat(Stream.concat(first.done.stream(), second.done.stream()))
                .containsExactlyInAnyOrderElementsOf(Wire.ids(400));
        assertThat(second.done).hasSizeGreaterThan(120);
    }

    @Test
    @Tag("slow")
    void aSlowHandlerOutlivesACutEverySecond() {
        KeyedRecorder listener = new KeyedRecorder(5000);
        TcpProxy proxy = closing(node().proxy());
        App app = closing(app("concurrency=2").with(proxy.properties()).start(listener));
        send(0, 100, id -> "k" + id, 10);
        for (int cut = 0; cut < 20; cut++) {
            Conditions.work(1000);
            proxy.cut();
        }
        listener.millis = 0;

        eventually(() -> assertThat(listener.handled.size() + wire.depth(dlq)).isGreaterThanOrEqualTo(100));
        app.close();
        assertThat(wire.depth(dlq)).as("parked").isZero();
        assertThat(listener.handled).hasSize(100);
    }

    static class Closing {
        final CountDownLatch begun = new CountDownLatch(4);
        final Set<String> handled = ConcurrentHashMap.newKeySet();
        volatile App app;

        @ReliableListener(id = "work", queue = "${queue}", concurrency = 4)
        void on(String id) throws InterruptedException {
            begun.countDown();
            begun.await();
            if (id.equals("0")) {
                app.close();
            }
            Conditions.work(500);
            handled.add(id);
        }
    }

    @Test
    void aHandlerThatClosesTheApplicationInterruptsNoHandler() {
        Closing listener = new Closing();
        listener.app = closing(app().start(listener));
        wire.sendAll(queue, Wire.ids(4));
        eventually(() -> assertThat(listener.handled).hasSize(4));
    }

    @Test
    void aMessageThatEqualsOneHandledDuringACutIsStillRun() {
        Recorder listener = new Recorder();
        TcpProxy proxy = closing(node().proxy());
        AtomicReference<Fault> refusal = new AtomicReference<>();
        listener.work = message -> {
            if (refusal.get() == null) {
                refusal.set(proxy.refuse());
                proxy.cut();
                Conditions.work(500);
            }
        };
        closing(listener.start(App.on(proxy)));
        wire.sendAll(listener.queue, List.of("lamp"));
        eventually(() -> assertThat(listener.handled).hasSize(1));
        // Another consumer takes that message, and gives back the next, which has the same id and body.
        wire.take(listener.queue);
        wire.sendAll(listener.queue, List.of("lamp"));
        wire.call(channel -> channel.basicGet(listener.queue, false));
        refusal.get().close();
        eventually(() -> assertThat(listener.handled).containsExactly("lamp", "lamp"));
    }

    static class Pausing {
        final AtomicInteger pauses = new AtomicInteger();
        final Set<String> handled = ConcurrentHashMap.newKeySet();
        volatile Lifecycle container;

        @ReliableListener(id = "work", queue = "${queue}")
        void on(String id, Acknowledgment acknowledgment) {
            if (pauses.get() < 12) {
                container.stop();
                acknowledgment.requeue();
                pauses.incrementAndGet();
            } else {
                handled.add(id);
                acknowledgment.ack();
            }
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"quorum", "classic"})
    void aHandlerMayPauseItsOwnListenerAndRequeueAgainAndAgain(String type) {
        Pausing listener = new Pausing();
        App app =
                closing(app().with("reliable-amqp.topology.queue-type=" + type).start(listener));
        listener.container = listenerOf(app);
        wire.sendAll(queue, Wire.ids(20));
        // A stop that waited for its own caller would take 27 s each time.
        assertThat(CompletableFuture.runAsync(
                        () -> {
                            for (int round = 1; round <= 12; round++) {
                                int paused = round;
                                eventually(() -> assertThat(listener.pauses).hasValue(paused));
                                eventually(
                                        () -> assertThat(wire.consumers(queue)).isZero());
                                listener.container.start();
                            }
                        },
                        task -> new Thread(task).start()))
                .succeedsWithin(Duration.ofSeconds(60));

        eventually(() -> assertThat(listener.handled).hasSize(20));
        assertThat(wire.depth(dlq)).as("parked").isZero();
    }
}
