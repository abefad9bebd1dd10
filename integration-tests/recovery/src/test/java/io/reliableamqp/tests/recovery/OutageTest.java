package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Deadlines in each state in which the broker takes no messages. No state ends before the deadline has been kept. */
@Tag("slow")
class OutageTest {

    private static final Duration TIMEOUT = Duration.ofSeconds(1);
    private static final Duration SHUTDOWN = Duration.ofSeconds(12);

    private static RabbitNode node;

    private final Recorder listener = new Recorder();

    enum State {
        UNREACHABLE,
        STALLED,
        REPLIES_DROPPED,
        FROZEN,
        MEMORY_ALARM,
        DISK_ALARM;

        Fault begin(TcpProxy proxy) {
            return switch (this) {
                case UNREACHABLE -> {
                    Fault refusing = proxy.refuse();
                    proxy.cut();
                    yield refusing;
                }
                case STALLED -> proxy.stall();
                case REPLIES_DROPPED -> proxy.dropReplies();
                case FROZEN -> node.freeze();
                case MEMORY_ALARM -> node.memoryAlarm();
                case DISK_ALARM -> node.diskAlarm();
            };
        }
    }

    @BeforeAll
    static void startNode() {
        node = RabbitNode.start();
    }

    @AfterAll
    static void closeNode() {
        node.close();
    }

    private App start(TcpProxy proxy) {
        App app = listener.start(App.on(proxy)
                .with(
                        "reliable-amqp.publisher.timeout=" + TIMEOUT,
                        "spring.lifecycle.timeout-per-shutdown-phase=" + SHUTDOWN));
        listener.awaitRoundTrip(app);
        return app;
    }

    /** More than every buffer on the way holds, so that the socket's write is stuck. Gives how long each one took. */
    private List<CompletableFuture<Duration>> flood(App app) {
        byte[] body = new byte[1024 * 1024];
        return IntStream.range(0, 24)
                .mapToObj(i -> {
                    long began = System.nanoTime();
                    return app.publisher().publish("", listener.queue, body).handle((sent, failure) -> {
                        assertThat(failure).isInstanceOf(UnconfirmedException.class);
                        return Duration.ofNanos(System.nanoTime() - began);
                    });
                })
                .toList();
    }

    @ParameterizedTest
    @EnumSource
    void sendsEndAtTheirDeadlineThenFailAtOnceAndResumeAfterwards(State state) {
        try (TcpProxy proxy = node.proxy();
                App app = start(proxy)) {
            try (Fault fault = state.begin(proxy)) {
                flood(app).forEach(took -> assertThat(took.join()).isLessThan(TIMEOUT.plusSeconds(1)));

                eventually(() -> {
                    long began = System.nanoTime();
                    assertThatThrownBy(() -> app.template().convertAndSend(listener.queue, "turned away"))
                            .isInstanceOf(UnconfirmedException.class);
                    assertThat(Duration.ofNanos(System.nanoTime() - began)).isLessThan(TIMEOUT.dividedBy(2));
                });
            }
            listener.awaitRoundTrip(app);
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"UNREACHABLE", "STALLED", "FROZEN", "MEMORY_ALARM"})
    void shutdownFinishesWithinItsTimeout(State state) {
        try (TcpProxy proxy = node.proxy()) {
            App app = start(proxy);
            try (Fault fault = state.begin(proxy)) {
                List<CompletableFuture<Duration>> sends = flood(app);

                assertThat(CompletableFuture.runAsync(app::close)).succeedsWithin(SHUTDOWN);

                sends.forEach(send -> assertThat(send).succeedsWithin(SHUTDOWN));
            }
        }
    }

    @Test
    void aListenerDrainsUnderAnAlarmWhileTheCopiesOfItsFailuresCannotBeSent() throws Exception {
        List<String> ids = Wire.ids(1000);
        listener.work = message -> {
            if (message.getMessageProperties().getMessageId().endsWith("99")
                    && message.getMessageProperties().getHeader("reliable-attempts") == null) {
                throw new IllegalStateException("planned");
            }
        };
        try (Wire wire = new Wire(node)) {
            wire.sendAll(wire.queue(listener.queue), ids);
        }
        try (Fault alarm = node.memoryAlarm();
                App app = listener.start(App.on(node))) {
            eventually(() -> assertThat(listener.handled).hasSize(990));
            alarm.close();
            eventually(() -> assertThat(listener.handled).containsAll(ids));
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"", "'one key'"})
    void aListenerDrainsUnderAnAlarmInOrderEvenWhatWasDeliveredBefore(String orderBy) throws Exception {
        List<String> ids = Wire.ids(200);
        try (Wire wire = new Wire(node)) {
            wire.call(channel -> channel.queueDeclare(listener.queue, true, false, false, null));
            wire.sendAll(listener.queue, ids);
            wire.call(channel -> {
                for (int i = 0; i < 20; i++) {
                    channel.basicGet(listener.queue, false);
                }
                return true;
            });
            eventually(() -> assertThat(wire.depth(listener.queue)).isEqualTo(ids.size()));
        }
        try (Fault alarm = node.memoryAlarm();
                App app = listener.start(App.on(node)
                        .with(
                                "reliable-amqp.listeners.work.order-by=" + orderBy,
                                "reliable-amqp.publisher.timeout=" + TIMEOUT))) {
            eventually(() -> assertThat(listener.handled).containsExactlyElementsOf(ids));
        }
    }
}
