package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Wire.ids;
import static io.reliableamqp.tests.support.Wire.idsOf;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.DeadLetters;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.AmqpException;
import org.springframework.core.task.SimpleAsyncTaskExecutor;

/** Health and replay on a node that is harmed. */
@Tag("slow")
class BrokerTroubleTest extends Scenario {

    @AutoClose
    private static final RabbitNode NODE = RabbitNode.start();

    private Http http;

    @Override
    protected RabbitNode node() {
        return NODE;
    }

    private void watch(App.Builder app, Object... beans) {
        http = Http.of(closing(app.with(WEB)
                .with(
                        "management.endpoint.health.show-details=always",
                        "management.endpoint.reliableamqp.access=unrestricted")
                .start(beans)));
    }

    private void awaitUp() {
        eventually(() -> assertThat(
                        http.get("/health/reliableAmqp").json().path("status").asString())
                .isEqualTo("UP"));
    }

    private void awaitDown(String... words) {
        eventually(() -> {
            Http.Answer health = http.get("/health/reliableAmqp");
            assertThat(health.status()).isEqualTo(503);
            assertThat(health.json().at("/details/problems").toString()).contains(words);
        });
        assertThat(http.get("/health/liveness").status()).isEqualTo(200);
    }

    @Test
    void anAlarmIsDownEvenInAnApplicationThatHasNeverSent() {
        watch(app());
        awaitUp();

        try (Fault alarm = NODE.memoryAlarm()) {
            awaitDown("rabbitConnectionFactory", "alarm", "memory");
            assertThat(http.get("/prometheus").text())
                    .contains("reliable_amqp_blocked{broker=\"rabbitConnectionFactory\"} 1.0");
        }

        awaitUp();
    }

    /** RabbitMQ's stock alert fires at one unroutable message in five minutes. */
    @Test
    void healthChecksCountAsNoUnroutableMessage() {
        long unroutable = brokerCount("messages_unroutable_dropped_total");
        long received = brokerCount("messages_received_total");

        watch(app());
        eventually(() -> {
            awaitUp();
            assertThat(brokerCount("messages_received_total")).isGreaterThan(received + 1);
        });

        assertThat(brokerCount("messages_unroutable_dropped_total")).isEqualTo(unroutable);
    }

    private static long brokerCount(String counter) {
        String sum = "lists:sum([maps:get(%s, Each, 0) || Each <- maps:values(rabbit_global_counters:overview())]).";
        return Long.parseLong(NODE.ctl("eval", sum.formatted(counter)).strip());
    }

    @Test
    void aListenerThatCannotConsumeIsDownThoughTheConnectionIsFineAndAPausedOneIsNot() throws Exception {
        wire.queue(queue);
        watch(app().with("reliable-amqp.topology.mode=verify"), worker);
        awaitUp();

        wire.call(channel -> channel.queueDelete(queue));
        awaitDown("Listener 'work'", "NOT_FOUND");
        assertThat(http.get("/health/rabbit").status()).isEqualTo(200);

        http.post("pause", "{'listener': 'work'}");
        assertThat(http.get("/health/reliableAmqp").text()).contains("\"UP\"", "PAUSED");
        http.post("resume", "{'listener': 'work'}");
        awaitDown("Listener 'work'");

        wire.queue(queue);
        awaitUp();
    }

    /** The publisher's timeout outlasts the test's patience, so health cannot have waited for it. */
    @Test
    void copiesThatCannotBeConfirmedAreDownAndParkedMessagesAreNot() {
        wire.queue(dlq, "x-queue-type", "classic", "x-max-length", 1, "x-overflow", "reject-publish");
        watch(app().with("reliable-amqp.publisher.timeout=3m"), worker);
        wire.sendAll(queue, List.of("state1", "state2"));

        awaitDown(dlq, "rejects it");

        wire.take(dlq);
        awaitUp();
        eventually(() -> assertThat(http.get("/health/reliableAmqp").text()).contains("\"parked\":1", "\"UP\""));
    }

    @Test
    void killingTheConnectionsOrTheBrokerInMidReplayLosesNothing() throws Exception {
        TcpProxy proxy = closing(NODE.proxy());
        DeadLetters letters = closing(app(proxy)
                        .with("reliable-amqp.listener.auto-startup=false")
                        .start(worker))
                .bean(DeadLetters.class);
        wire.sendAll(dlq, ids(12_000));
        NODE.syncQueues();

        // All that the broker sees of an application's kill -9.
        proxy.cutAfter(200_000);
        assertThatThrownBy(() -> letters.replay("work"))
                .isInstanceOf(AmqpException.class)
                .hasMessageContaining("none is lost");
        eventually(() -> assertThatCode(() -> letters.peek("work", 1)).doesNotThrowAnyException());

        int before = wire.depth(queue);
        proxy.delay(Duration.ofMillis(200));
        var replay = CompletableFuture.supplyAsync(() -> letters.replay("work"), new SimpleAsyncTaskExecutor());
        eventually(() -> assertThat(wire.depth(queue)).isGreaterThan(before + 100));
        NODE.kill();
        proxy.delay(Duration.ZERO);
        NODE.restart();
        assertThatThrownBy(replay::join).hasCauseInstanceOf(AmqpException.class);

        wire = closing(new Wire(NODE));
        Set<String> moved = new HashSet<>();
        eventually(() -> {
            assertThatCode(() -> letters.replay("work")).doesNotThrowAnyException();
            moved.addAll(idsOf(wire.drain(queue)));
            assertThat(moved.size()).isEqualTo(12_000);
        });
    }

    @Test
    void aQueueThatIsSlowToAnswerIsNotTakenForEmpty() {
        watch(app().with(PAUSED), worker);
        park("m", 30, "shop.Timeout");
        String parked = dlq + "\",\"depth\":30";
        eventually(() -> assertThat(http.get("/reliableamqp").text()).contains(parked));
        String process = "'%2F_" + dlq + "'";
        NODE.ctl("eval", "sys:suspend(" + process + ").");
        assertThat(wire.depth(dlq)).isZero();

        var summary = CompletableFuture.supplyAsync(
                () -> http.get("/reliableamqp/summary?listener=work"), new SimpleAsyncTaskExecutor());
        steadily(
                Duration.ofSeconds(1),
                () -> assertThat(http.get("/reliableamqp").text()).contains(parked));
        NODE.ctl("eval", "sys:resume(" + process + ").");

        assertThat(summary.join().text()).contains("\"parked\":30,\"count\":30");
    }
}
