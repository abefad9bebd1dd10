package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Conditions.work;
import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Test;

class AcknowledgmentTest extends OnSharedBroker {

    record Received(String id, Acknowledgment acknowledgment) {}

    static class Manual {
        final BlockingQueue<Received> received = new LinkedBlockingQueue<>();

        @ReliableListener(queue = "${q}")
        void on(String id, Acknowledgment acknowledgment) {
            received.add(new Received(id, acknowledgment));
        }

        Received next() throws InterruptedException {
            return requireNonNull(received.poll(90, SECONDS));
        }
    }

    final Manual manual = new Manual();

    @Test
    void onlyTheFirstCallCountsAndNoneCoversANeighbour() throws Exception {
        App app = start(manual);
        wire.sendAll(queue, List.of("requeued", "rejected", "acked"));
        Received requeued = manual.next();
        Received rejected = manual.next();
        Received acked = manual.next();

        acked.acknowledgment.ack();
        acked.acknowledgment.ack();
        acked.acknowledgment.reject("too late");
        rejected.acknowledgment.reject("not a scan");
        rejected.acknowledgment.requeue();
        Delivery parked = wire.take(dlq);
        requeued.acknowledgment.requeue();
        requeued.acknowledgment.ack();

        Received again = manual.next();
        again.acknowledgment.ack();
        assertThat(again.id).isEqualTo("requeued");
        assertThat(List.of(
                        Wire.text(parked),
                        Wire.header(parked, "reliable-reason"),
                        Wire.header(parked, "reliable-error")))
                .containsExactly("rejected", "rejected", "not a scan");
        assertAllSettled(app);
        assertThat(manual.received).isEmpty();
        assertThat(wire.depth(dlq)).isZero();
    }

    @Test
    void anAckFromBeforeAReconnectSettlesNothingOnTheNewChannel() throws Exception {
        TcpProxy proxy = closing(node.proxy());
        App app = closing(app().with(proxy.properties()).start(manual));
        wire.sendAll(queue, List.of("a"));
        Received stale = manual.next();

        proxy.cut();
        Received fresh = manual.next();
        stale.acknowledgment.ack();
        fresh.acknowledgment.requeue();

        Received last = manual.next();
        assertThat(last.id).isEqualTo("a");
        last.acknowledgment.ack();
        assertAllSettled(app);
    }

    @Test
    void oneSlowMessageDoesNotStallTheAcksBehindItNorIsCoveredByThem() throws Exception {
        TcpProxy proxy = closing(node.proxy());
        App app = closing(app("reliable-amqp.listener.prefetch=10")
                .with(proxy.properties())
                .start(manual));
        wire.sendAll(queue, Wire.ids(200));
        Received slow = manual.next();

        for (int i = 1; i < 200; i++) {
            manual.next().acknowledgment.ack();
        }
        proxy.cut();

        Received again = manual.next();
        assertThat(again.id).isEqualTo(slow.id);
        again.acknowledgment.ack();
        // The last few acks may have been cut off too.
        wire.sendAll(queue, List.of("end"));
        for (Received next = again; !next.id.equals("end"); next.acknowledgment.ack()) {
            next = manual.next();
        }
        assertAllSettled(app);
    }

    @Test
    void aListenerHoldsNoMoreThanItsPrefetch() {
        closing(app("reliable-amqp.listener.prefetch=7", "reliable-amqp.listener.concurrency=3")
                .start(manual));

        wire.sendAll(queue, Wire.ids(50));

        steadily(
                Duration.ofMillis(500),
                () -> assertThat(List.of(manual.received.size(), wire.depth(queue)))
                        .containsExactly(7, 43));
        eventually(() -> {
            for (Received next = manual.received.poll(); next != null; next = manual.received.poll()) {
                next.acknowledgment.ack();
            }
            assertThat(wire.depth(queue)).isZero();
        });
        steadily(Duration.ofMillis(200), () -> {
            manual.received.forEach(each -> each.acknowledgment.ack());
            assertThat(wire.depth(queue)).isZero();
        });
    }

    @Test
    void aMessageThatIsNeverSettledFailsAtTheAckTimeout() throws Exception {
        App app = closing(app("reliable-amqp.listener.ack-timeout=200ms").start(manual));

        wire.sendAll(queue, List.of("forgotten"));

        Delivery parked = wire.take(dlq);
        assertThat(Wire.header(parked, "reliable-error")).contains("ack-timeout");
        assertThat(manual.received).hasSize(2);
        manual.next().acknowledgment.ack();
        assertAllSettled(app);
    }

    static class Early {
        final List<String> steps = seen();

        @ReliableListener(queue = "${q}")
        void on(String id, Acknowledgment acknowledgment) {
            acknowledgment.ack();
            steps.add("acked");
            work(300);
            steps.add("finished");
        }
    }

    @Test
    void aStopWaitsForAHandlerThatHasAcknowledgedAlready() {
        Early early = new Early();
        App app = start(early);
        wire.sendAll(queue, List.of("a"));
        eventually(() -> assertThat(copy(early.steps)).contains("acked"));

        app.close();

        assertThat(early.steps).containsExactly("acked", "finished");
    }

    static class Stuck {
        final List<String> handled = seen();

        @ReliableListener(queue = "${q}", maxAttempts = 1)
        void on(String id) throws InterruptedException {
            if (id.equals("stuck")) {
                new CountDownLatch(1).await();
            }
            handled.add(id);
        }
    }

    @Test
    void aStuckHandlerIsInterruptedAtTheAckTimeoutAndItsCopyShowsWhere() {
        Stuck stuck = new Stuck();
        App app = closing(app("reliable-amqp.listener.ack-timeout=1s").start(stuck));

        wire.sendAll(queue, List.of("stuck", "next"));

        assertThat(Wire.header(wire.take(dlq), "reliable-stack")).contains("TimeoutException", "Stuck.on");
        eventually(() -> assertThat(copy(stuck.handled)).containsExactly("next"));
        assertAllSettled(app);
        assertThat(wire.depth(dlq)).isZero();
    }
}
