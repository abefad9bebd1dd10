package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.work;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.ChildJvm;
import io.reliableamqp.tests.support.Wire;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.messaging.handler.annotation.Header;

@Tag("slow")
class PrefetchTest extends OnSharedBroker {

    static class Changing {
        final List<String> handled = seen();
        final CountDownLatch fastAgain = new CountDownLatch(1);

        @ReliableListener(queue = "${q}")
        void on(String id) throws InterruptedException {
            if (id.equals("slow")) {
                fastAgain.await();
            }
            handled.add(id);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"quorum", "classic"})
    void aListenerThatTurnsSlowGivesBackWhatItHoldsWithoutLosingRepeatingOrReordering(String type) {
        Changing listener = new Changing();
        App app = closing(app("reliable-amqp.topology.queue-type=" + type).start(listener));
        List<String> ids = new ArrayList<>(Wire.ids(5600));
        ids.add(5000, "slow");

        wire.sendAll(queue, ids);

        eventually(() -> assertThat(listener.handled.size()).isEqualTo(5000));
        // A fast listener takes hundreds at a time.
        eventually(() -> assertThat(wire.depth(queue)).isLessThan(500));
        eventually(() ->
                assertThat(wire.depth(queue) + wire.depth(queue + ".suspect")).isGreaterThan(590));
        listener.fastAgain.countDown();
        eventually(() -> assertThat(listener.handled.size()).isEqualTo(ids.size()));
        assertAllSettled(app);
        assertThat(listener.handled.size()).isEqualTo(ids.size());
        assertThat(IntStream.range(0, ids.size())
                        .filter(i -> !listener.handled.get(i).equals(ids.get(i)))
                        .findFirst())
                .isEmpty();
    }

    /** RabbitMQ 3 puts what was on its way to a cancelled consumer at the back of such a queue. */
    @RepeatedTest(8)
    void growingKeepsTheOrderOfAnExistingQueueWithNoDeliveryLimit() {
        wire.sendAll(wire.queue(queue), Wire.ids(1500));
        Changing listener = new Changing();

        start(listener);

        eventually(() -> assertThat(listener.handled.size()).isEqualTo(1500));
        assertThat(IntStream.range(0, 1500)
                        .filter(i -> !listener.handled.get(i).equals(Integer.toString(i)))
                        .findFirst())
                .isEmpty();
    }

    @Test
    void anExistingAutoDeleteQueueSurvivesAFastListener() {
        wire.call(channel -> channel.queueDeclare(queue, true, false, true, Map.of()));
        wire.sendAll(queue, Wire.ids(3000));
        Changing listener = new Changing();

        start(listener);

        eventually(() -> assertThat(listener.handled.size()).isEqualTo(3000));
    }

    /** Runs in a JVM of its own, and ends it with status 0 once all large messages are handled. */
    static class SmallHeap {
        final Set<String> large = ConcurrentHashMap.newKeySet();

        @ReliableListener(queue = "${q}")
        void on(byte[] body, @Header(AmqpHeaders.MESSAGE_ID) String id) {
            if (body.length > 1000) {
                work(100);
                large.add(id);
            }
            if (large.size() == 60) {
                Runtime.getRuntime().halt(0);
            }
        }

        public static void main(String[] settings) {
            new App.Builder().with(settings).start(new SmallHeap());
        }
    }

    @Test
    void tenMegabyteMessagesRunInA512MegabyteHeapEvenAfterSmallOnes(@TempDir Path folder) throws Exception {
        wire.queue(queue);
        wire.sendAll(queue, Wire.ids(5000));
        for (String id : Wire.ids(60)) {
            wire.send("", queue, Wire.withId(id).build(), new byte[10_000_000]);
        }

        ChildJvm.assertSucceeds(
                Path.of(System.getProperty("java.home")),
                List.of("-Xmx512m", "-XX:+ExitOnOutOfMemoryError"),
                SmallHeap.class,
                node,
                folder,
                "q=" + queue);
        wire.call(channel -> channel.queueDelete(queue));
    }
}
