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
import io.reliableamqp.DeadLetters.Cause;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.DeadLetters.Summary;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.Wire;
import java.net.ConnectException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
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
        return start(PAUSED);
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
            rival.basicConsume(dlq, false, Map.of("x-priority", 10), (tag, delivery) -> {}, tag -> {});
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

    @ParameterizedTest
    @ValueSource(strings = {"quorum", "classic"})
    @Tag("slow")
    void twoInstancesLookingAtOnceEachSeeTheWholeQueueAndAddNothing(String type) {
        wire.queue(dlq, "x-queue-type", type);
        List<DeadLetters> instances = List.of(startPaused(), startPaused());
        wire.sendAll(dlq, ids(150));
        awaitDepth(dlq, 150);

        var lookers = instances.stream()
                .map(each -> CompletableFuture.runAsync(
                        () -> {
                            for (int look = 0; look < 15; look++) {
                                assertThat(idsIn(each.peek("work", 1000)))
                                        .containsExactlyInAnyOrderElementsOf(ids(150));
                            }
                        },
                        new SimpleAsyncTaskExecutor()))
                .toList();
        lookers.forEach(CompletableFuture::join);

        assertThat(idsOf(wire.drain(dlq))).containsExactlyInAnyOrderElementsOf(ids(150));
    }

    @Test
    void aSummaryCountsTheWholeQueueAndItsSelectionsTakeNothingThatIsParkedLater() {
        DeadLetters letters = startPaused();
        List<String> first = park("a", 150, "shop.Timeout");
        park("b", 900, "bank.Timeout");

        Summary summary = letters.summarize("work", Selection.all());
        List<String> later = park("later", 10, "bank.Timeout");

        assertThat(summary.count()).isEqualTo(1050);
        assertThat(summary.causes())
                .extracting(Cause::exception, Cause::count, Cause::first, Cause::last)
                .containsExactly(
                        tuple("bank.Timeout", 900, NOON, NOON.plusSeconds(899)),
                        tuple("shop.Timeout", 150, NOON, NOON.plusSeconds(149)));
        Selection commonest = summary.causes().get(0).selection();
        assertThat(idsIn(letters.peek("work", commonest.page(898, 20)))).containsExactly("b898", "b899");
        assertThat(letters.discard("work", commonest.page(0, 10))).isEqualTo(10);
        assertThat(letters.discard("work", commonest)).isEqualTo(890);
        assertThat(idsOf(wire.drain(dlq)))
                .isEqualTo(Stream.concat(first.stream(), later.stream()).toList());
    }

    @Test
    void ofMessagesThatShareAnIdExactlyTheChosenOnesGoEvenAfterARenewal() {
        DeadLetters letters = startPaused();
        Map<String, Object> nested = Map.of("table", Map.of("bytes", List.of(new byte[] {1, 2})));
        Stream.of("one", "twin", "three", "twin")
                .forEach(body -> wire.send("", dlq, withId("same").headers(nested), body));
        awaitDepth(dlq, 4);
        List<DeadLetter> shown = letters.peek("work", 4);
        ids(12).forEach(look -> letters.peek("work", 4));

        assertThat(letters.discard("work", Selection.of(shown.subList(2, 4)))).isEqualTo(2);

        assertThat(wire.drain(dlq)).extracting(Wire::text).containsExactly("one", "twin");
    }

    @Test
    void aPacedReplayLetsOthersLookAndStopsWhenAskedWithEveryMessageInOnePlace() {
        DeadLetters letters = startPaused();
        List<String> parked = park("m", 5000, "shop.Timeout");
        AtomicBoolean goOn = new AtomicBoolean(true);
        AtomicInteger reported = new AtomicInteger();
        DeadLetters watched = letters.watchedBy(progress -> {
            reported.set(progress.selected());
            return goOn.get();
        });
        long began = System.nanoTime();
        var replay = CompletableFuture.supplyAsync(
                () -> watched.replay("work", Selection.all(), 50), new SimpleAsyncTaskExecutor());

        eventually(() -> assertThat(reported).hasValueGreaterThan(20));
        int left = letters.summarize("work", Selection.all()).count();
        eventually(() -> assertThat(reported).hasValueGreaterThan(5000 - left + 20));
        goOn.set(false);

        int count = replay.join();
        assertThat((double) count).isLessThan(50 * (System.nanoTime() - began) / 1e9 + 1);
        assertThat(idsOf(wire.drain(queue))).isEqualTo(parked.subList(0, count));
        assertThatThrownBy(() -> watched.summarize("work", Selection.all())).isInstanceOf(CancellationException.class);
        assertThat(idsOf(wire.drain(dlq))).isEqualTo(parked.subList(count, 5000));
    }

    @Test
    void aPacedReplayDoesNotTakeWhatFailsAgain() {
        DeadLetters letters = start("reliable-amqp.listener.max-attempts=1");
        park("state", 60, "shop.Timeout");
        var replay = CompletableFuture.supplyAsync(
                () -> letters.replay("work", Selection.all(), 100), new SimpleAsyncTaskExecutor());

        // Each look ends one of its stints.
        eventually(() -> {
            letters.peek("work", 1);
            assertThat(replay).isDone();
        });

        assertThat(replay.join()).isEqualTo(60);
        eventually(() -> assertThat(letters.summarize("work", Selection.all()).causes())
                .extracting(Cause::exception, Cause::count)
                .containsExactly(tuple(IllegalStateException.class.getName(), 60)));
    }

    @Test
    void aCallWaitsForWhatAnotherConsumerHoldsInsteadOfAnsweringZero() {
        DeadLetters letters = startPaused();
        park("m", 3, "shop.Timeout");
        AtomicInteger waits = new AtomicInteger();
        DeadLetters watched = letters.watchedBy(progress -> progress.parked() >= 0 || waits.incrementAndGet() > 0);

        var replay = wire.call(rival -> {
            rival.basicConsume(dlq, false, (tag, delivery) -> {}, tag -> {});
            var waiting = CompletableFuture.supplyAsync(
                    () -> watched.replay("work", Selection.all().withIds(List.of("m1"))),
                    new SimpleAsyncTaskExecutor());
            eventually(() -> assertThat(waits).hasValueGreaterThan(3));
            return waiting;
        });

        assertThat(replay.join()).isOne();
    }

    @Test
    @Tag("slow")
    void aReplayThatKeepsFailingUsesUpNoMessage() {
        wire.queue(dlq, "x-delivery-limit", 20);
        wire.queue(queue, "x-queue-type", "classic", "x-max-length", 0, "x-overflow", "reject-publish");
        DeadLetters letters = start(PAUSED, "reliable-amqp.publisher.timeout=500ms");
        List<String> parked = park("m", 3, "shop.Timeout");

        ids(25).forEach(attempt ->
                assertThatThrownBy(() -> letters.replay("work")).hasMessageContaining("none is lost"));

        assertThat(idsOf(wire.drain(dlq))).containsAll(parked);
    }

    @Test
    @Tag("slow")
    void whileRenewalsAreRefusedTooNoKindOfCallUsesUpAMessage() {
        wire.queue(dlq, "x-overflow", "reject-publish", "x-delivery-limit", 20);
        wire.queue(queue, "x-queue-type", "classic", "x-max-length", 0, "x-overflow", "reject-publish");
        DeadLetters letters = start(PAUSED, "reliable-amqp.publisher.timeout=300ms");
        List<String> parked = park("m", 100, "shop.Timeout");
        RabbitNode.shared().ctl("set_policy", dlq, "^" + dlq + "$", "{\"max-length\":1}");

        ids(36).forEach(attempt -> assertThatThrownBy(() -> letters.replay("work")));
        Throwable discard =
                catchThrowable(() -> letters.discard("work", Selection.all().withReason("other")));
        Throwable peek = catchThrowable(() -> letters.peek("work", 1));

        RabbitNode.shared().ctl("clear_policy", dlq);
        eventually(
                () -> assertThat(catchThrowable(() -> letters.peek("work", 1))).isNull());
        assertThat(idsOf(wire.drain(dlq))).containsAll(parked);
        assertThat(discard).hasMessageContaining("max-length");
        assertThat(peek).hasMessageContaining("max-length");
    }

    @Test
    void aReaderThatKeepsThrowingUsesUpNoMessage() {
        wire.queue(dlq, "x-delivery-limit", 20);
        DeadLetters letters = startPaused();
        List<String> parked = park("m", 3, "shop.Timeout");

        ids(25).forEach(look -> assertThatThrownBy(() -> letters.forEach("work", Selection.all(), letter -> {
                    throw new ArithmeticException();
                }))
                .hasCauseInstanceOf(ArithmeticException.class));

        assertThat(idsOf(wire.drain(dlq))).isEqualTo(parked);
    }

    @Test
    void aDeepStackKeepsItsRootCauseAndWhatIsCutIsMarked() {
        DeadLetters letters = closing(
                        app().with("reliable-amqp.listener.max-attempts=1").start(new DeepWorker()))
                .bean(DeadLetters.class);
        wire.sendAll(queue, List.of("m"));
        awaitDepth(dlq, 1);

        DeadLetter letter = letters.peek("work", 1).get(0);

        assertThat(letter.stack())
                .contains("DeepWorker.descend", "…", "Caused by: java.net.ConnectException: the root")
                .hasSizeLessThanOrEqualTo(8192);
        assertThat(letter.error()).startsWith("long long").endsWith("…");
    }

    static class DeepWorker {
        @ReliableListener(id = "work", queue = "${q}")
        void on(String body) {
            descend(300);
        }

        private static void descend(int frames) {
            if (frames > 0) {
                descend(frames - 1);
            } else {
                throw new IllegalStateException("long ".repeat(300), new ConnectException("the root"));
            }
        }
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
