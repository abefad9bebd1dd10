package io.reliableamqp.tests.operating;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.ids;
import static io.reliableamqp.tests.support.Wire.idsOf;
import static io.reliableamqp.tests.support.Wire.withId;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.tuple;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.core.task.SimpleAsyncTaskExecutor;

class DeadLettersTest extends Scenario {

    private DeadLetters start(String... settings) {
        return closing(app().with(settings).start(worker)).bean(DeadLetters.class);
    }

    private DeadLetters startPaused() {
        return start("reliable-amqp.listener.auto-startup=false");
    }

    private static List<String> idsIn(List<DeadLetter> letters) {
        return letters.stream().map(DeadLetter::id).toList();
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aHundredPeeksLoseNothingAndKeepTheOrder(boolean existedWithTheDefaultLimit) {
        if (existedWithTheDefaultLimit) {
            wire.queue(dlq);
        }
        DeadLetters letters = startPaused();
        wire.sendAll(dlq, ids(40));
        awaitDepth(dlq, 40);

        for (int peek = 0; peek < 100; peek++) {
            int limit = List.of(3, 3, 25, 3, 100).get(peek % 5);
            assertThat(idsIn(letters.peek("work", limit))).as("peek %d", peek).isEqualTo(ids(Math.min(limit, 40)));
        }

        assertThat(idsOf(wire.drain(dlq))).isEqualTo(ids(40));
    }

    @Test
    @Timeout(90)
    void aReplayWhoseDeliveriesStopEndsWithTheCauseAndLosesOrRepeatsNothing() {
        wire.sendAll(wire.queue(dlq, "x-single-active-consumer", true), ids(5000));
        TcpProxy proxy = closing(node().proxy());
        DeadLetters letters = closing(app(proxy)
                        .with("reliable-amqp.listener.auto-startup=false")
                        .start(worker))
                .bean(DeadLetters.class);
        proxy.delay(Duration.ofMillis(200));
        var replay = CompletableFuture.supplyAsync(() -> letters.replay("work"), new SimpleAsyncTaskExecutor());
        eventually(() -> assertThat(wire.depth(queue)).isPositive());

        wire.call(rival -> {
            rival.basicQos(1);
            rival.basicConsume(dlq, false, (tag, delivery) -> {}, tag -> {});
            return assertThatThrownBy(replay::get).hasMessageContainingAll(dlq, "delivers none");
        });

        proxy.delay(Duration.ZERO);
        eventually(() -> assertThat(wire.consumers(dlq)).isZero());
        letters.replay("work");
        assertThat(idsOf(wire.drain(queue)).stream().sorted())
                .containsExactlyElementsOf(ids(5000).stream().sorted().toList());
    }

    @Test
    void aReplayedMessageReturnsToItsOwnQueueOnlyWithItsIdAndAllItsAttempts() {
        DeadLetters letters = start();
        String exchange = Wire.unique("x");
        String other = wire.queue(Wire.unique("other"));
        wire.bind(queue, exchange, "#");
        wire.bind(other, exchange, "#");
        wire.send(exchange, "a.key", withId("m").headers(Map.of("tenant", "t1")), "state");
        awaitDepth(dlq, 1);
        DeadLetter first = letters.peek("work", 10).get(0);
        assertThat(first)
                .extracting("id", "reason", "exception", "error", "attempts", "exchange", "routingKey")
                .containsExactly(
                        "m", "exhausted", "java.lang.IllegalStateException", "cannot do state", 2, exchange, "a.key");
        assertThat(first.stack()).contains("Worker.on");
        assertThat(first.message().getMessageProperties().getHeaders()).containsExactly(Map.entry("tenant", "t1"));

        assertThat(letters.replay("work")).isEqualTo(1);
        awaitDepth(dlq, 1);
        DeadLetter again = letters.peek("work", 10).get(0);
        assertThat(again.attempts()).isEqualTo(2);
        assertThat(again.failedAt()).isAfter(first.failedAt());

        worker.repaired = true;
        assertThat(letters.replay("work")).isEqualTo(1);
        eventually(() -> assertThat(worker.ids()).containsExactly("m"));
        var handled = worker.handled.peek().getMessageProperties();
        assertThat(handled.getReceivedExchange() + "/" + handled.getReceivedRoutingKey())
                .isEqualTo(exchange + "/a.key");
        assertThat(handled.getHeaders()).containsEntry("tenant", "t1").doesNotContainKey("reliable-error");
        assertThat(wire.depth(other)).isEqualTo(1);
        assertThat(wire.depth(dlq)).isZero();
    }

    @Test
    void aSelectionTakesWhatItNamesEvenWithoutAnIdAndLeavesTheRestInOrder() {
        DeadLetters letters = start("reliable-amqp.listener.max-attempts=1");
        wire.sendAll(queue, List.of("state1", "argument1", "state2", "argument2", "state3", "argument3"));
        wire.send("", queue, withId(null), "state without id");
        wire.send("", queue, withId(null), "state without id too");
        awaitDepth(dlq, 8);
        worker.repaired = true;
        String nameless = letters.peek("work", 8).get(7).id();
        // Enough looks for every message to be renewed.
        ids(12).forEach(look -> assertThat(letters.peek("work", 8).get(7).id()).isEqualTo(nameless));

        assertThat(letters.discard("work", Selection.all().withIds(List.of()))).isZero();
        assertThat(letters.discard("work", Selection.all().withLimit(0))).isZero();
        assertThat(letters.discard("work", Selection.all().withReason("unreadable")))
                .isZero();
        assertThat(letters.discard("work", Selection.all().withIds(List.of("state2", nameless))))
                .isEqualTo(2);
        assertThat(letters.replay(
                        "work",
                        Selection.all()
                                .withException(IllegalArgumentException.class)
                                .withLimit(2)))
                .isEqualTo(2);

        eventually(() -> assertThat(worker.ids()).containsExactly("argument1", "argument2"));
        assertThat(wire.drain(dlq))
                .extracting(Wire::text)
                .containsExactly("state1", "state3", "argument3", "state without id");
        assertThatIllegalArgumentException()
                .isThrownBy(() -> letters.replay("wrok"))
                .withMessageContaining("[work]");
    }

    @Test
    void aSelectionReachesPastThousandsThatItLeaves() {
        DeadLetters letters = startPaused();
        wire.sendAll(dlq, ids(6000));
        awaitDepth(dlq, 6000);
        List<String> odd =
                ids(6000).stream().filter(id -> Integer.parseInt(id) % 2 == 1).toList();
        List<String> even =
                ids(6000).stream().filter(id -> Integer.parseInt(id) % 2 == 0).toList();

        assertThat(letters.replay("work", Selection.all().withIds(odd))).isEqualTo(3000);

        assertThat(idsOf(wire.drain(queue))).isEqualTo(odd);
        assertThat(idsOf(wire.drain(dlq))).isEqualTo(even);
    }

    @Test
    void largeDeadLettersBehindSmallOnesAreEachSeenOnce() {
        DeadLetters letters = startPaused();
        wire.sendAll(dlq, ids(21));
        List<String> large = ids(10).stream().map(id -> "large" + id).toList();
        large.forEach(id -> wire.send("", dlq, withId(id).build(), new byte[6_000_000]));
        awaitDepth(dlq, 31);

        assertThat(letters.replay("work", Selection.all().withIds(List.of("3", "large0", "large9"))))
                .isEqualTo(3);

        assertThat(idsOf(wire.drain(queue))).containsExactly("3", "large0", "large9");
        assertThat(idsOf(wire.drain(dlq))).hasSize(28).doesNotHaveDuplicates().doesNotContain("3", "large0", "large9");
    }

    @Test
    void peeksAtAQueueThatRefusesRenewalsStopBeforeTheyUseUpItsMessages() {
        wire.queue(dlq, "x-overflow", "reject-publish", "x-delivery-limit", 20);
        DeadLetters letters =
                start("reliable-amqp.listener.auto-startup=false", "reliable-amqp.publisher.timeout=100ms");
        wire.sendAll(dlq, ids(3000));
        awaitDepth(dlq, 3000);
        RabbitNode.shared().ctl("set_policy", dlq, "^" + dlq + "$", "{\"max-length\":1}");

        List<Throwable> refusals = ids(30).stream()
                .map(look -> catchThrowable(() -> letters.peek("work", 5)))
                .filter(Objects::nonNull)
                .toList();

        assertThat(refusals).isNotEmpty();
        assertThat(idsOf(wire.drain(dlq))).containsAll(ids(3000));
    }

    @Test
    void aReplayStopsAtTheDepthThatItBeganWith() {
        DeadLetters letters = start("reliable-amqp.listener.max-attempts=1");
        List<String> failing = ids(200).stream().map(id -> "state" + id).toList();
        wire.sendAll(dlq, failing);
        awaitDepth(dlq, 200);

        assertThat(letters.replay("work")).isEqualTo(200);

        assertThat(idsOf(wire.take(dlq, 200))).containsExactlyInAnyOrderElementsOf(failing);
    }

    @Test
    void twoInstancesReplayingAtOnceMoveEachMessageOnce() {
        List<DeadLetters> instances = List.of(startPaused(), startPaused());
        wire.sendAll(dlq, ids(4000));
        awaitDepth(dlq, 4000);

        var replays = instances.stream()
                .map(each -> CompletableFuture.supplyAsync(() -> each.replay("work"), new SimpleAsyncTaskExecutor()))
                .toList();

        assertThat(replays.stream().mapToInt(CompletableFuture::join).sum()).isEqualTo(4000);
        assertThat(idsOf(wire.drain(queue)).stream().sorted())
                .isEqualTo(ids(4000).stream().sorted().toList());
        assertThat(wire.depth(dlq)).isZero();
    }

    @Test
    void whatTheBrokerOrAStrangerPutThereShowsASensibleReasonForGood() {
        wire.queue(queue, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", dlq);
        DeadLetters letters = startPaused();
        String exchange = Wire.unique("x");
        wire.bind(queue, exchange, "#");
        wire.send(exchange, "a.key", withId("late").expiration("1"), "too late");
        awaitDepth(dlq, 1);
        wire.send("", dlq, withId("odd").headers(Map.of("reliable-failed-at", 7, "reliable-attempts", "x")), "");
        awaitDepth(dlq, 2);

        for (int look = 0; look < 12; look++) {
            List<DeadLetter> parked = letters.peek("work", 10);
            assertThat(parked)
                    .extracting(DeadLetter::reason, DeadLetter::exchange, DeadLetter::routingKey)
                    .containsExactly(tuple("broker-expired", exchange, "a.key"), tuple("unknown", "", dlq));
            assertThat(parked.get(0).failedAt()).isNotNull();
            assertThat(new String(parked.get(0).message().getBody(), UTF_8)).isEqualTo("too late");
        }
    }
}
