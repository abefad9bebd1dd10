package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.support.Tracing;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.slf4j.MDC;

/** What goes wrong in one listener stays there. */
class ListenerIsolationTest extends WorkQueue {

    static class Careless {
        final ThreadLocal<String> plain = new ThreadLocal<>();
        final ThreadLocal<String> inheritable = new InheritableThreadLocal<>();
        final Queue<String> seen = new ConcurrentLinkedQueue<>();
        final AtomicInteger left = new AtomicInteger();

        @ReliableListener(id = "work", queue = "${queue}")
        void leave(String id) {
            plain.set("secret");
            inheritable.set("secret");
            MDC.put("user", "secret");
            left.incrementAndGet();
        }

        @ReliableListener(queue = "${queue}.other")
        void look(String id) {
            seen.add(plain.get() + " " + inheritable.get() + " " + MDC.get("user"));
        }
    }

    @Test
    void whatOneListenerLeavesInAThreadLocalNoOtherSees() {
        Careless listeners = new Careless();
        closing(app().start(listeners));
        for (int round = 1; round <= 20; round++) {
            int count = round;
            wire.sendAll(queue, List.of("a"));
            eventually(() -> assertThat(listeners.left).hasValue(count));
            wire.sendAll(queue + ".other", List.of("b"));
            eventually(() -> assertThat(listeners.seen).hasSize(count));
        }
        assertThat(listeners.seen).containsOnly("null null null");
    }

    @Test
    void aSlowCallOnTheSharedControlThreadWithholdsNoAck() {
        KeyedRecorder listener = new KeyedRecorder(0);
        App app = closing(app().start(listener));
        eventually(() -> assertThat(wire.consumers(queue)).isOne());
        CompletableFuture<Void> answer = new CompletableFuture<>();
        closing((AutoCloseable) () -> answer.complete(null));
        app.bean(Listeners.class).get("work").broker().control().execute(answer::join);

        send(0, 3000, id -> "k" + id, 10);
        listener.assertAllInOrder(3000);
    }

    static class Throwing implements Tracing {
        @Override
        public Trace attempt(
                String queue, String exchange, String key, com.rabbitmq.client.AMQP.BasicProperties properties) {
            throw new IllegalStateException("planned");
        }
    }

    @Test
    void aTracerThatThrowsCostsNoMessage() {
        KeyedRecorder listener = new KeyedRecorder(0);
        closing(app("max-attempts=1").start(listener, new Throwing()));
        send(0, 21, id -> id == 0 ? "bad" : "k", 10);

        listener.assertAllInOrder(20);
        assertThat(Wire.idsOf(wire.take(dlq, 1))).containsExactly("0");
    }
}
