package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.micrometer.core.instrument.MeterRegistry;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;

/** Health is UP only while a listener gets on, or can say what it waits for. */
class ListenerHealthTest extends Scenario {

    private static String detail(App app, String name) {
        return String.valueOf(Boot.health(app).getDetails().get(name));
    }

    @Test
    void aListenerThatWaitsForItsDependencyIsUpAndSaysWhy() {
        App app = closing(app().with("reliable-amqp.listener.pause-on=java.lang.IllegalStateException")
                .start(worker));
        LogLines log = closing(new LogLines());
        var gauge = app.bean(MeterRegistry.class)
                .get("reliable.amqp.listener.waiting")
                .gauge();
        wire.sendAll(queue, List.of("state secret"));

        eventually(() -> assertThat(detail(app, "listeners"))
                .contains("WAITING", "cause=java.lang.IllegalStateException at", "nextTry=2")
                .doesNotContain("secret"));
        assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP");
        assertThat(gauge.value()).isOne();

        worker.repaired = true;
        eventually(() -> assertThat(detail(app, "listeners")).contains("state=UP"));
        assertThat(gauge.value()).isZero();
        assertThat(log.with("Listener 'work' waits")).hasSize(1);
    }

    /** A socket's read ignores an interrupt. */
    static class Deaf implements AutoCloseable {
        final ServerSocket silent = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        final Queue<String> handled = new ConcurrentLinkedQueue<>();

        Deaf() throws IOException {}

        @ReliableListener(id = "work", queue = "${q}", maxAttempts = 1)
        void on(String id) throws IOException {
            if (id.startsWith("stuck")) {
                try (Socket socket = new Socket(silent.getInetAddress(), silent.getLocalPort())) {
                    int unused = socket.getInputStream().read();
                }
            }
            handled.add(id);
        }

        @Override
        public void close() throws IOException {
            silent.close();
        }
    }

    @Test
    void aHandlerThatIgnoresItsInterruptGivesUpItsPlace() throws IOException {
        Deaf deaf = new Deaf();
        App app = closing(app().with("reliable-amqp.listener.ack-timeout=1s").start(deaf));
        closing(deaf);
        wire.sendAll(queue, List.of("stuck", "next"));

        eventually(() -> assertThat(deaf.handled).containsExactly("next"));
        assertThat(Wire.idsOf(wire.take(dlq, 1))).containsExactly("stuck");
        eventually(() -> assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP"));
    }

    @Test
    @Tag("slow")
    void tooManySuchHandlersAreDownUntilTheyReturn() throws IOException {
        Deaf deaf = new Deaf();
        App app = closing(app().with("reliable-amqp.listener.ack-timeout=1s", "reliable-amqp.listener.concurrency=16")
                .start(deaf));
        closing(deaf);
        wire.sendAll(queue, Wire.ids(40).stream().map(id -> "stuck" + id).toList());
        wire.sendAll(queue, List.of("next"));

        eventually(() -> assertThat(detail(app, "problems")).contains("ignore the interrupt"));
        assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("DOWN");
        assertThat(wire.take(dlq, 32)).hasSize(32);
        assertThat(deaf.handled).isEmpty();

        deaf.close();
        eventually(() -> assertThat(deaf.handled).contains("next"));
        eventually(() -> assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP"));
    }

    @Test
    void aDeliveryLimitThatCanCostMessagesIsNamedWithItsRemedy() {
        wire.queue(queue);
        wire.queue(queue + "-limited", "x-delivery-limit", 7, "x-max-length", 1000);
        App byDefault = closing(app().start(worker));
        App limited = closing(app().with("q=" + queue + "-limited").start(new Worker()));
        App ours = closing(app().with("q=" + queue + "-ours").start(new Worker()));

        eventually(() -> assertThat(detail(limited, "warnings")).contains("x-delivery-limit 7"));
        eventually(
                () -> assertThat(Boot.health(byDefault).getStatus().getCode()).isEqualTo("UP"));
        assertThat(detail(byDefault, "warnings").contains("policy with \"delivery-limit\": 2147483647"))
                .isEqualTo(!node().version().startsWith("3."));
        assertThat(detail(ours, "warnings")).isEqualTo("[]");
    }

    @Test
    @Tag("slow")
    void retriesThatTheBrokerHoldsBackAreShown() {
        wire.queue(queue, "x-max-length", 5, "x-overflow", "reject-publish", "x-delivery-limit", Integer.MAX_VALUE);
        App app = closing(app().with("reliable-amqp.listener.retry-delays=5s").start(worker));
        var container = app.bean(RabbitListenerEndpointRegistry.class).getListenerContainer("work");
        wire.sendAll(queue, List.of("state1", "state2", "state3"));
        awaitDepth(queue + ".retry.5s", 3);
        container.stop();
        wire.call(channel -> {
            channel.confirmSelect();
            for (boolean taken = true; taken; taken = channel.waitForConfirms(10_000)) {
                channel.basicPublish("", queue, Wire.withId("filler").build(), new byte[] {'f'});
            }
            return true;
        });
        awaitDepth(queue + ".retry.5s", 0);
        worker.repaired = true;
        Conditions.work(1000);
        container.start();

        eventually(() -> assertThat(detail(app, "warnings"))
                .contains("3 retries are overdue", "dead_letter_worker_publisher_confirm_timeout"));
        assertThat(worker.ids()).containsOnly("filler");
    }

    @Test
    @Tag("slow")
    void anIdleListenerWhoseConnectionIsSilentIsDownBeforeAHeartbeatTells() {
        TcpProxy network = closing(node().proxy());
        App app = closing(app(network).start(worker));
        var up = app.bean(MeterRegistry.class).get("reliable.amqp.listener.up").gauge();
        eventually(() -> assertThat(wire.consumers(queue)).isOne());
        eventually(() -> assertThat(up.value()).isOne());

        try (var silence = network.stall()) {
            eventually(() -> assertThat(up.value()).isZero());
            assertThat(detail(app, "problems")).contains("the broker does not answer");
        }

        eventually(() -> assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP"));
    }

    @Test
    @Tag("slow")
    void aBacklogThatNeverArrivesIsDownUntilItDoes() {
        App app =
                closing(app().with("reliable-amqp.topology.queue-type=classic").start(worker));
        eventually(() -> assertThat(wire.consumers(queue)).isOne());
        // The broker's channel stops, while its connection and the queue go on.
        node().ctl("eval", """
                {ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"%s">>)),
                [Consumer] = rabbit_amqqueue:consumers(Queue),
                persistent_term:put(stalled, element(1, Consumer)),
                ok = sys:suspend(element(1, Consumer)).""".formatted(queue));
        closing((AutoCloseable) () -> node().ctl("eval", "catch sys:resume(persistent_term:get(stalled))."));
        wire.sendAll(queue, Wire.ids(20));

        eventually(() -> assertThat(detail(app, "problems")).contains("has finished nothing"));
        eventually(() -> assertThat(worker.handled).hasSizeGreaterThanOrEqualTo(19));
        eventually(() -> assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP"));
    }
}
