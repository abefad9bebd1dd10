package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.groupingBy;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ReliableHandler;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliableListeners;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.io.UncheckedIOException;
import java.net.ConnectException;
import java.time.Duration;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;

/** {@code pauseOn}, {@code rateLimit} and a handler's request to pause. Without them, the one retry here would park all. */
class WaitingTest extends OnSharedBroker {

    static class Dependency {
        final AtomicInteger calls = new AtomicInteger();
        final List<String> handled = seen();
        final List<Long> times = seen();
        volatile boolean down = true;
        volatile Supplier<RuntimeException> failure = () -> new UncheckedIOException(new ConnectException("refused"));

        void call(List<String> ids) {
            calls.incrementAndGet();
            times.add(System.nanoTime());
            if (down || ids.contains("poison")) {
                throw failure.get();
            }
            handled.addAll(ids);
        }
    }

    record Single(Dependency dependency) {
        @ReliableListener(id = "single", queue = "${q}", concurrency = 8, pauseOn = ConnectException.class)
        void on(String id) {
            dependency.call(List.of(id));
        }
    }

    record Others(Dependency dependency) {
        @ReliableListener(id = "ordered", queue = "${q}.ordered", orderBy = "payload.length()", concurrency = 4)
        @ReliableListener(id = "once", queue = "${q}.once", maxAttempts = 1)
        void on(String id) {
            dependency.call(List.of(id));
        }

        @ReliableListener(id = "batch", queue = "${q}.batch", batchSize = 20)
        void on(List<String> ids) {
            dependency.call(ids);
        }

        @ReliableListener(id = "stage", queue = "${q}.stage", concurrency = 4)
        CompletableFuture<Void> start(String id) {
            return CompletableFuture.runAsync(() -> dependency.call(List.of(id)));
        }

        @ReliableListener(id = "manual", queue = "${q}.manual")
        void on(String id, Acknowledgment acknowledgment) {
            dependency.call(List.of(id));
            acknowledgment.ack();
        }
    }

    @ReliableListener(id = "several", queue = "${q}.several")
    record Several(Dependency dependency) {
        @ReliableHandler(isDefault = true)
        void on(String id) {
            dependency.call(List.of(id));
        }
    }

    private final Dependency dependency = new Dependency();

    @Test
    void anOutageOfManyRetryDelaysParksNothingInAnyKindOfListener() {
        List<String> queues = Stream.of("", ".ordered", ".once", ".batch", ".stage", ".manual", ".several")
                .map(kind -> queue + kind)
                .toList();
        queues.forEach(each -> wire.sendAll(wire.queue(each, "x-delivery-limit", 20), Wire.ids(300)));
        closing(app("reliable-amqp.listener.pause-on=java.net.ConnectException")
                .start(new Single(dependency), new Others(dependency), new Several(dependency)));
        Conditions.work(1500);
        int calls = dependency.calls.get();
        Conditions.work(2000);
        assertThat(dependency.calls.get() - calls).isLessThanOrEqualTo(4 * queues.size());

        dependency.down = false;
        eventually(() -> assertThat(dependency.handled).hasSize(300 * queues.size()));
        assertThat(new HashSet<>(dependency.handled)).hasSize(300);
        queues.forEach(each -> assertThat(wire.depth(each + ".dlq")).as(each).isZero());
    }

    @ParameterizedTest
    @CsvSource({"batch, true", "batch, false", "stage, true", "stage, false", "several, true", "several, false"})
    void aRateLimitAndRequestsToWaitHoldInEachKindOfListener(String kind, boolean pausing) {
        Duration wait = Duration.ofMillis(100);
        dependency.failure =
                () -> pausing ? RetryLaterException.pausingListener(wait) : RetryLaterException.after(wait);
        List<String> ids = Wire.ids(kind.equals("batch") ? 400 : 20);
        wire.queue(queue + "." + kind);
        closing(app("reliable-amqp.listener.rate-limit=20/s", "reliable-amqp.listener.max-attempts=1")
                .start(kind.equals("several") ? new Several(dependency) : new Others(dependency)));
        long beforeTheFirstCall = System.nanoTime();
        wire.sendAll(queue + "." + kind, ids);

        eventually(() -> assertThat(dependency.calls).hasValueGreaterThan(6));
        dependency.down = false;

        eventually(() -> assertThat(copy(dependency.handled)).containsExactlyInAnyOrderElementsOf(ids));
        List<Long> times = copy(dependency.times);
        // A slow machine can only lengthen this. The limiter may make up for 10 ms.
        assertThat(Duration.ofNanos(times.get(times.size() - 1) - beforeTheFirstCall))
                .isGreaterThan(Duration.ofMillis(50L * (times.size() - 1) - 10));
    }

    @Test
    void poisonThatFailsTheSameWayIsParkedWhileOthersSucceed() {
        dependency.down = false;
        start(new Single(dependency));
        wire.sendAll(queue, List.of("poison"));
        AtomicInteger sent = new AtomicInteger();
        eventually(() -> {
            wire.sendAll(queue, List.of("healthy" + sent.incrementAndGet()));
            assertThat(wire.depth(dlq)).isOne();
        });

        var parked = wire.take(dlq);
        assertThat(parked.getProperties().getMessageId()).isEqualTo("poison");
        assertThat(Wire.header(parked, "reliable-reason")).isEqualTo("exhausted");
        assertThat(Wire.header(parked, "reliable-attempts")).isEqualTo("2");
        eventually(() -> assertThat(dependency.handled).hasSize(sent.get()));
    }

    /** Takes 25 calls in each second, and answers the rest with the time that is left of it. */
    static class LimitedApi {
        final AtomicInteger calls = new AtomicInteger();
        final List<String> handled = seen();
        private long secondEnds = System.nanoTime();
        private int left;

        @ReliableListener(id = "work", queue = "${q}", concurrency = 16, rateLimit = "100/s")
        synchronized void on(String id) {
            calls.incrementAndGet();
            long now = System.nanoTime();
            if (now >= secondEnds) {
                secondEnds = now + 1_000_000_000;
                left = 25;
            }
            if (left-- <= 0) {
                throw RetryLaterException.pausingListener(Duration.ofNanos(secondEnds - now));
            }
            handled.add(id);
        }
    }

    @Test
    void anApiThatAnswersWithRetryAfterGetsFewCallsMoreThanThereAreMessages() {
        LimitedApi api = new LimitedApi();
        wire.sendAll(wire.queue(queue), Wire.ids(100));
        start(api);

        eventually(() -> assertThat(copy(api.handled)).containsExactlyInAnyOrderElementsOf(Wire.ids(100)));
        assertThat(api.calls).hasValueLessThanOrEqualTo(150);
        assertThat(wire.depth(dlq)).isZero();
    }

    static class Reluctant {
        final List<String> handled = seen();
        final Set<String> asked = ConcurrentHashMap.newKeySet();
        volatile Function<String, RetryLaterException> firstTime;

        @ReliableListener(id = "work", queue = "${q}", orderBy = "payload.charAt(0)", concurrency = 4)
        void on(String id) {
            RetryLaterException wait = asked.add(id) ? firstTime.apply(id) : null;
            if (wait != null) {
                throw wait;
            }
            handled.add(id);
        }
    }

    @Test
    @Tag("slow")
    void morePausesThanTheDeliveryLimitAllowsReturnsKeepEveryMessageAndItsOrder() {
        Reluctant listener = new Reluctant();
        listener.firstTime = id -> RetryLaterException.pausingListener(Duration.ZERO);
        List<String> ids = Wire.ids(60).stream().map(id -> "a" + id).toList();
        wire.sendAll(wire.queue(queue, "x-delivery-limit", 20), ids);
        start(listener);

        eventually(() -> assertThat(copy(listener.handled)).isEqualTo(ids));
    }

    @Test
    @Tag("slow")
    void keysThatWaitAndFillThePrefetchHideNoOthers() {
        Reluctant listener = new Reluctant();
        listener.firstTime = id -> id.equals("a0") ? RetryLaterException.after(Duration.ofDays(1)) : null;
        List<String> waiting = Wire.ids(2100).stream().map(id -> "a" + id).toList();
        wire.sendAll(wire.queue(queue, "x-delivery-limit", 20), waiting);
        wire.sendAll(queue, List.of("b1", "b2"));
        wire.sendAll(wire.queue(queue + ".ordered"), Collections.nCopies(1100, "poison"));
        wire.sendAll(queue + ".ordered", List.of("healthy"));
        dependency.down = false;

        App app = closing(app("reliable-amqp.listener.pause-on=java.net.ConnectException")
                .start(listener, new Others(dependency)));

        eventually(() -> assertThat(copy(dependency.handled)).containsExactly("healthy"));
        eventually(() -> assertThat(copy(listener.handled)).containsExactly("b1", "b2"));
        app.bean(ReliableListeners.class).pause("work");
        app.bean(ReliableListeners.class).resume("work");
        eventually(() -> assertThat(copy(listener.handled).stream().skip(2)).containsExactlyElementsOf(waiting));
    }

    static class Postponing {
        final AtomicInteger calls = new AtomicInteger();
        final List<Integer> handled = seen();
        volatile boolean ready;

        @ReliableListener(
                id = "work",
                queue = "${q}",
                orderBy = "payload.charAt(payload.length() - 1)",
                concurrency = 4)
        void on(String id) {
            if (!ready) {
                calls.incrementAndGet();
                throw RetryLaterException.after(Duration.ofDays(1));
            }
            handled.add(Integer.valueOf(id));
        }
    }

    @Test
    @Tag("slow")
    void pastItsLimitAnOrderedListenerTakesNoMoreAndKeepsTheOrder() {
        Postponing listener = new Postponing();
        wire.sendAll(wire.queue(queue, "x-delivery-limit", 20), Wire.ids(13_000));
        ReliableListeners listeners = start(listener).bean(ReliableListeners.class);

        eventually(() -> assertThat(wire.depth(queue)).isEqualTo(3000));

        // Every fourth return moves a prefetch. The next channel is past the limit, and takes one message in place of
        // 1,000.
        int channels = 0;
        for (int before = 3000; wire.depth(queue) < before + 900; channels++) {
            assertThat(channels).isLessThan(10);
            before = wire.depth(queue);
            replaceChannel(listeners, listener);
        }
        int left = wire.depth(queue);
        replaceChannel(listeners, listener);
        assertThat(wire.depth(queue)).isGreaterThanOrEqualTo(left);
        listeners.pause("work");
        listener.ready = true;
        listeners.resume("work");

        eventually(() -> assertThat(new HashSet<>(copy(listener.handled))).hasSize(13_000));
        assertThat(copy(listener.handled).stream().distinct().collect(groupingBy(id -> id % 10)))
                .allSatisfy((key, ids) -> assertThat(ids).isSorted());
    }

    /** As happens after each {@code ack-timeout}. */
    private void replaceChannel(ReliableListeners listeners, Postponing listener) {
        listeners.pause("work");
        int calls = listener.calls.get();
        listeners.resume("work");
        eventually(() -> assertThat(listener.calls).hasValueGreaterThanOrEqualTo(calls + 10));
        eventually(() -> {
            int depth = wire.depth(queue);
            Conditions.work(500);
            assertThat(List.of(wire.depth(queue), wire.depth(queue + ".suspect")))
                    .containsExactly(depth, 0);
        });
    }

    @Test
    void pausingAndResumingEndsAWaitThatAHandlerAskedFor() {
        Reluctant listener = new Reluctant();
        listener.firstTime = id -> RetryLaterException.pausingListener(Duration.ofDays(1));
        ReliableListeners listeners = start(listener).bean(ReliableListeners.class);
        wire.sendAll(queue, List.of("a"));
        eventually(() -> assertThat(listener.asked).hasSize(1));
        listeners.pause("work");
        listeners.resume("work");

        eventually(() -> assertThat(copy(listener.handled)).containsExactly("a"));
    }

    @Test
    void underOrderByAPostponedMessageHoldsUpItsKeyAlone() {
        Reluctant listener = new Reluctant();
        listener.firstTime = id -> id.equals("a1") ? RetryLaterException.after(Duration.ofSeconds(1)) : null;
        closing(app("reliable-amqp.listener.max-attempts=1").start(listener));
        long sent = System.nanoTime();
        wire.sendAll(queue, List.of("a1", "a2", "b1"));

        eventually(() -> assertThat(copy(listener.handled)).containsExactly("b1", "a1", "a2"));
        assertThat(Duration.ofNanos(System.nanoTime() - sent)).isGreaterThan(Duration.ofSeconds(1));
    }

    static class Counting {
        final List<Long> starts = seen();

        @ReliableListener(id = "work", queue = "${q}", concurrency = 32, rateLimit = "${rate}")
        void on(String id) {
            starts.add(System.nanoTime());
        }
    }

    @Test
    void aRateLimitedListenerLeavesTheBacklogToOtherInstances() {
        Counting slow = new Counting();
        Counting fast = new Counting();
        wire.sendAll(wire.queue(queue), Wire.ids(100));
        closing(app("rate=1 per Hour").start(slow));
        eventually(() -> assertThat(slow.starts).hasSize(1));
        closing(app("rate=").start(fast));

        eventually(() -> assertThat(fast.starts).hasSize(98));
        assertThat(slow.starts).hasSize(1);
    }

    @Test
    void eachItemOfASendersBatchCountsAgainstTheRateLimitHoweverLongThatTakes() {
        Counting listener = new Counting();
        App app = closing(
                app("rate=1200/min", "reliable-amqp.listener.ack-timeout=800ms").start(listener));
        long sent = System.nanoTime();
        sendAsOneBatch(app, 20);

        eventually(() -> assertThat(listener.starts).hasSize(20));
        assertThat(Duration.ofNanos(listener.starts.get(19) - sent)).isGreaterThan(Duration.ofMillis(900));
        assertAllSettled(app);
        assertThat(listener.starts).hasSize(20);
        assertThat(wire.depth(dlq)).isZero();
    }

    @Test
    void aSendersBatchThatIsLargerThanAQuotaGoesOnWhereItWasPaused() {
        LimitedApi api = new LimitedApi();
        sendAsOneBatch(start(api), 30);

        eventually(() -> assertThat(copy(api.handled)).isEqualTo(Wire.ids(30)));
    }

    private void sendAsOneBatch(App app, int items) {
        SimpleBatchingStrategy batching = new SimpleBatchingStrategy(items + 1, 10_000, 0);
        Wire.ids(items).forEach(id -> batching.addToBatch("", queue, new Message(id.getBytes(UTF_8))));
        batching.releaseBatches().forEach(batch -> app.template().send(queue, Boot.message(batch)));
    }

    @ParameterizedTest
    @ValueSource(strings = {"10", "10/ms", "0.5/s"})
    void whatIsNoRateStopsStartUp(String rate) {
        assertThatThrownBy(() -> app("rate=" + rate).start(new Counting()))
                .hasStackTraceContaining("'" + rate + "' for rate-limit of listener 'work'");
    }
}
