package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.util.HashSet;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Tag("slow")
class RequeueUnderAnAlarmTest extends WorkQueue {
    private static RabbitNode node;

    @BeforeAll
    static void startNode() {
        node = RabbitNode.start();
    }

    @AfterAll
    static void closeNode() {
        node.close();
    }

    @Override
    protected RabbitNode node() {
        return node;
    }

    static class Requeuing {
        final AtomicInteger calls = new AtomicInteger();
        final Set<String> handled = ConcurrentHashMap.newKeySet();
        volatile boolean requeues = true;

        @ReliableListener(id = "work", queue = "${queue}")
        void on(String id, Acknowledgment acknowledgment) {
            calls.incrementAndGet();
            if (requeues) {
                acknowledgment.requeue();
            } else {
                handled.add(id);
                acknowledgment.ack();
            }
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {20, Integer.MAX_VALUE})
    void nothingIsLostAndNothingSpins(int deliveryLimit) {
        Requeuing listener = new Requeuing();
        wire.sendAll(wire.queue(queue, "x-delivery-limit", deliveryLimit), Wire.ids(200));
        App app = closing(app("auto-startup=false")
                .with("reliable-amqp.publisher.timeout=1s")
                .start(listener));
        try (Fault alarm = node.memoryAlarm()) {
            assertThatThrownBy(() -> app.template().convertAndSend(dlq, "blocked"))
                    .hasMessageContaining("alarm");
            listenerOf(app).start();
            eventually(() -> assertThat(listener.calls).hasValueGreaterThan(5));
            Conditions.work(4000);
            assertThat(listener.calls).hasValueLessThanOrEqualTo(200 * 8);
            listener.requeues = false;
        }

        Set<String> parked = new HashSet<>();
        eventually(() -> {
            parked.addAll(Wire.idsOf(wire.drain(dlq)));
            assertThat(Stream.concat(listener.handled.stream(), parked.stream()))
                    .containsAll(Wire.ids(200));
        });
    }
}
