package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.core.Message;

class RetryLaterTest extends OnSharedBroker {

    /** A body is the delay that its message asks for, once. */
    static class Waiting {
        final Map<String, Instant> due = new ConcurrentHashMap<>();
        final Map<String, Duration> late = new ConcurrentHashMap<>();
        final List<Message> handled = seen();
        volatile CompletableFuture<Void> gate = CompletableFuture.completedFuture(null);

        @ReliableListener(queue = "${q}")
        void on(String delay, Message message) {
            gate.join();
            Duration asked = Duration.parse(delay);
            Instant time = due.putIfAbsent(delay, Instant.now().plus(asked));
            if (time == null) {
                throw new AmqpRejectAndDontRequeueException(RetryLaterException.after(asked));
            }
            handled.add(message);
            late.putIfAbsent(delay, Duration.between(time, Instant.now()));
        }
    }

    final Waiting waiting = new Waiting();

    @ParameterizedTest
    @ValueSource(strings = {"retry-delays=100ms,700ms", "retry-delays=1h", "max-attempts=1"})
    void aMessageWaitsAsLongAsItAsksWhateverTheRetryDelaysAndSpendsNoAttempt(String setting) {
        App app = closing(app("reliable-amqp.listener." + setting).start(waiting));

        wire.sendAll(queue, List.of("PT1H", "PT1.6S", "PT0S"));

        eventually(() -> assertThat(waiting.late).containsKeys("PT1.6S", "PT0S"));
        assertThat(waiting.late)
                .hasSize(2)
                .allSatisfy((delay, late) -> assertThat(late).isBetween(Duration.ZERO, Duration.ofSeconds(10)));
        assertThat(copy(waiting.handled))
                .extracting(message -> message.getMessageProperties().<Integer>getHeader("reliable-attempts"))
                .containsExactly(0, 0);
        assertThat(wire.depth(dlq)).isZero();

        String other = wire.queue(unique("other"));
        app.template().send(other, waiting.handled.get(0));
        assertThat(wire.take(other).getProperties().getHeaders()).doesNotContainKey("reliable-due");
    }

    @Test
    @Tag("slow")
    void aWaitWithoutARetryQueueOutlivesTheApplication() {
        App first = closing(app("reliable-amqp.listener.max-attempts=1").start(waiting));
        wire.sendAll(queue, List.of("PT1H"));
        eventually(() -> assertThat(waiting.due).hasSize(1));
        first.close();

        App second = closing(app("reliable-amqp.listener.max-attempts=1").start(waiting));

        steadily(Duration.ofSeconds(3), () -> assertThat(waiting.late).isEmpty());
        second.close();
        eventually(() -> assertThat(wire.depth(queue)).isOne());
    }

    @Test
    @Tag("slow")
    void aWaitWithoutARetryQueueNeedsNoRoomInAFullWorkQueue() {
        wire.queue(queue, "x-queue-type", "classic", "x-max-length", 2, "x-overflow", "reject-publish");
        closing(app(
                        "reliable-amqp.listener.max-attempts=1",
                        "reliable-amqp.listener.prefetch=1",
                        "reliable-amqp.publisher.timeout=500ms")
                .start(waiting));
        waiting.gate = new CompletableFuture<>();
        wire.sendAll(queue, List.of("PT3S"));
        eventually(() -> assertThat(wire.depth(queue)).isZero());
        wire.sendAll(queue, List.of("PT0.1S", "PT0.2S"));

        waiting.gate.complete(null);

        eventually(() -> assertThat(waiting.late).hasSize(3));
        assertThat(waiting.late.values()).noneMatch(Duration::isNegative);
    }

    @Test
    void theRetryQueueThatPauseOnAddsServesAWaitToo() {
        closing(app(
                        "reliable-amqp.listener.max-attempts=1",
                        "reliable-amqp.listeners." + queue + ".pause-on=java.net.ConnectException")
                .start(waiting));

        wire.sendAll(queue, List.of("PT1H"));

        eventually(() -> assertThat(wire.depth(queue + ".retry.1s")).isOne());
    }

    static class Batches {
        final List<Instant> runs = seen();

        @ReliableListener(queue = "${q}", batchSize = 3, retryDelays = "200ms")
        void on(List<String> batch) {
            batch.forEach(each -> runs.add(Instant.now()));
            throw runs.size() <= 3 ? RetryLaterException.after(Duration.ofSeconds(1)) : new IllegalStateException();
        }
    }

    @Test
    void aWholeBatchWaitsAndLaterFailuresCountFromTheStart() {
        Batches batches = new Batches();
        wire.queue(queue, "x-delivery-limit", Integer.MAX_VALUE);
        wire.sendAll(queue, Wire.ids(3));

        start(batches);

        List<Delivery> parked = wire.take(dlq, 3);
        assertThat(batches.runs.get(3)).isAfter(batches.runs.get(0).plusSeconds(1));
        assertThat(parked)
                .allSatisfy(each -> assertThat(each.getProperties().getHeaders())
                        .containsEntry("reliable-attempts", 2)
                        .doesNotContainKey("reliable-due"));
    }
}
