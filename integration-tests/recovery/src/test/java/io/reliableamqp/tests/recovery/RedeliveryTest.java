package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RedeliveryTest {

    private final RabbitNode node = RabbitNode.shared();

    record Requeuing(Queue<String> seen) {
        @ReliableListener(queue = "${queue}")
        void on(String id, Acknowledgment acknowledgment) {
            seen.add(id);
            if (id.equals("3")) {
                acknowledgment.requeue();
            } else {
                acknowledgment.ack();
            }
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"quorum", "classic"})
    void aMessageRequeuedWithoutEndIsParkedAsRedelivered(String type) throws Exception {
        String queue = Wire.unique("requeued");
        Requeuing listener = new Requeuing(new ConcurrentLinkedQueue<>());
        try (Wire wire = new Wire(node);
                App app = App.on(node)
                        .with("queue=" + queue, "reliable-amqp.topology.queue-type=" + type)
                        .start(listener)) {
            eventually(() -> assertThat(wire.consumers(queue)).isOne());
            wire.sendAll(queue, Wire.ids(20));

            Delivery parked = wire.take(queue + ".dlq");

            assertThat(Wire.text(parked)).isEqualTo("3");
            assertThat(Wire.header(parked, "reliable-reason")).isEqualTo("redelivered");
            eventually(() -> assertThat(listener.seen()).containsAll(Wire.ids(20)));
            assertThat(listener.seen()).hasSizeLessThanOrEqualTo(19 + 8);
        }
    }

    /** A new listener holds back acks while its prefetch grows, and a cut must not find a suspect's among them. */
    @Test
    void suspectsHandledBeforeOrDuringACutAreHandledOnce() throws Exception {
        Recorder listener = new Recorder();
        String cutting = "6";
        try (Wire wire = new Wire(node);
                TcpProxy proxy = node.proxy()) {
            listener.work = message -> {
                Conditions.work(10);
                if (cutting.equals(message.getMessageProperties().getMessageId())) {
                    proxy.cut();
                    Conditions.work(2000);
                }
            };
            wire.sendAll(wire.queue(listener.queue + ".suspect"), Wire.ids(10));

            try (App app = listener.start(App.on(proxy).with("reliable-amqp.listener.concurrency=1"))) {
                eventually(() -> assertThat(listener.handled).containsAll(Wire.ids(10)));
                assertThat(wire.depth(listener.queue + ".dlq")).isZero();
            }

            assertThat(listener.handled).doesNotHaveDuplicates();
        }
    }

    @Test
    void suspectsLeftBehindOnAnIdleOrderedQueueAreHandledInOrderByTheActiveInstance() throws Exception {
        Recorder active = new Recorder();
        Recorder standby = new Recorder();
        String queue = active.queue;
        String[] settings = {
            "reliable-amqp.listeners.work.queue=" + queue, "reliable-amqp.listeners.work.order-by='one key'"
        };
        try (Wire wire = new Wire(node);
                App first = active.start(App.on(node).with(settings))) {
            eventually(() -> assertThat(wire.consumers(queue)).isOne());
            try (App second = standby.start(App.on(node).with(settings))) {
                wire.sendAll(queue + ".suspect", Wire.ids(20));

                eventually(() -> assertThat(active.handled).containsExactlyElementsOf(Wire.ids(20)));
                assertThat(standby.handled).isEmpty();
            }
        }
    }

    @Test
    void thirtyCleanRestartsOverABacklogParkNothingAndSpendNoAttempts() throws Exception {
        Recorder listener = new Recorder();
        List<String> ids = Wire.ids(1500);
        AtomicBoolean slow = new AtomicBoolean(true);
        Queue<Object> attempts = new ConcurrentLinkedQueue<>();
        listener.work = message -> {
            attempts.add(message.getMessageProperties().getHeaders().getOrDefault("reliable-attempts", 0));
            Conditions.work(slow.get() ? 30 : 0);
        };
        try (Wire wire = new Wire(node)) {
            wire.sendAll(wire.queue(listener.queue), ids);
            int restarts = 0;
            for (; restarts < 30 && listener.handled.size() < ids.size(); restarts++) {
                int before = listener.handled.size();
                try (App running = listener.start(App.on(node).with("reliable-amqp.listener.prefetch=50"))) {
                    eventually(() -> assertThat(listener.handled).hasSizeGreaterThan(before));
                }
            }
            slow.set(false);
            try (App running = listener.start(App.on(node))) {
                eventually(() -> assertThat(listener.handled).containsAll(ids));
            }

            assertThat(restarts).isEqualTo(30);
            assertThat(listener.handled).containsExactlyInAnyOrderElementsOf(ids);
            assertThat(attempts).containsOnly(0);
            assertThat(wire.depth(listener.queue + ".dlq")).isZero();
        }
    }
}
