package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Conditions.work;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class OrderTest extends OnSharedBroker {

    record Event(String key, int number) {}

    static class Keyed {
        final List<String> runs = seen();
        final CountDownLatch slow = new CountDownLatch(1);

        @ReliableListener(
                queue = "${q}",
                orderBy = "payload.key",
                concurrency = 2,
                retryDelays = "200ms",
                maxAttempts = 3)
        void on(Event event) throws InterruptedException {
            runs.add(event.key + event.number);
            if (event.key.equals("slow")) {
                slow.await();
            } else if (event.number < 0) {
                throw new IllegalStateException();
            }
        }
    }

    final Keyed keyed = new Keyed();

    @Test
    void aSlowKeyHoldsUpOnlyItself() {
        App app = start(keyed);

        for (int i = 0; i < 20; i++) {
            app.template().convertAndSend(queue, new Event("slow", i));
        }
        for (int i = 0; i < 100; i++) {
            app.template().convertAndSend(queue, new Event("key" + i, 0));
        }

        eventually(() -> assertThat(copy(keyed.runs)).hasSize(101));
        // Long enough for the slowness to be measured, which must not make the other keys wait either.
        for (int i = 0; i < 16; i++) {
            app.template().convertAndSend(queue, new Event("later", i));
            int runs = 102 + i;
            steadily(Duration.ofMillis(250), () -> assertThat(copy(keyed.runs)).hasSize(runs));
        }
        keyed.slow.countDown();
        eventually(() -> assertThat(copy(keyed.runs))
                .filteredOn(run -> run.startsWith("slow"))
                .isEqualTo(Wire.ids(20).stream().map(i -> "slow" + i).toList()));
    }

    @Test
    void aFailingMessageKeepsItsKeyWaitingUntilItIsParked() {
        App app = start(keyed);

        Stream.of(new Event("a", -1), new Event("a", 2), new Event("b", 1))
                .forEach(event -> app.template().convertAndSend(queue, event));

        assertThat(Wire.header(wire.take(dlq), "reliable-attempts")).isEqualTo("3");
        eventually(() -> assertThat(copy(keyed.runs))
                .contains("b1")
                .filteredOn(run -> run.startsWith("a"))
                .containsExactly("a-1", "a-1", "a-1", "a2"));
        assertAllSettled(app);
    }

    @Test
    void aMessageWithNoKeyIsParkedAsUnreadable() {
        App app = start(keyed);

        app.template().convertAndSend(queue, new Event(null, 1));
        app.template().convertAndSend(queue, "{oops");

        assertThat(wire.take(dlq, 2))
                .extracting(each -> Wire.header(each, "reliable-reason"))
                .containsOnly("unreadable");
        assertThat(keyed.runs).isEmpty();
    }

    @Test
    void aStopDoesNotWaitForARetryInPlaceAndKeepsItsOrder() {
        App app = closing(
                app("reliable-amqp.listeners." + queue + ".retry-delays=5m").start(keyed));
        Stream.of(new Event("a", -1), new Event("a", 2), new Event("b", 1))
                .forEach(event -> app.template().convertAndSend(queue, event));
        eventually(() -> assertThat(copy(keyed.runs)).containsExactlyInAnyOrder("a-1", "b1"));

        app.close();

        assertThat(wire.take(queue, 2))
                .extracting(Wire::text)
                .containsExactly("{\"key\":\"a\",\"number\":-1}", "{\"key\":\"a\",\"number\":2}");
        assertThat(keyed.runs).hasSize(2);
    }

    static class ByHeader {
        final List<String> runs = seen();

        @ReliableListener(queue = "${q}", orderBy = "headers['tenant']", concurrency = 8)
        void on(String id) {
            work(id.hashCode() % 3);
            runs.add(id);
        }
    }

    @Test
    void orderHoldsOnAClassicQueueThroughCutConnections() {
        ByHeader listener = new ByHeader();
        TcpProxy proxy = closing(node.proxy());
        closing(app("reliable-amqp.topology.queue-type=classic")
                .with(proxy.properties())
                .start(listener));
        Wire.ids(600).forEach(id -> wire.send("", queue, Wire.withId(id).headers(Map.of("tenant", "t")), id));

        for (int cut = 0; cut < 3; cut++) {
            int reached = Math.min(600, listener.runs.size() + 60);
            eventually(() -> assertThat(listener.runs.size()).isGreaterThanOrEqualTo(reached));
            proxy.cut();
        }

        eventually(() -> assertThat(new HashSet<>(copy(listener.runs))).hasSize(600));
        assertThat(copy(listener.runs).stream().distinct().toList()).isEqualTo(Wire.ids(600));
    }
}
