package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.ReliableHandler;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.support.postprocessor.GZipPostProcessor;
import org.springframework.scheduling.concurrent.SimpleAsyncTaskScheduler;

/** Several items in one message, as {@code BatchingRabbitTemplate} sends them. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class SenderBatchTest {

    static class Methods {
        final List<Object> runs = OnSharedBroker.seen();
        final List<Acknowledgment> open = OnSharedBroker.seen();
        final List<CompletableFuture<Void>> stages = OnSharedBroker.seen();
        volatile boolean mended;

        @ReliableListener(queue = "${q}.plain")
        @ReliableListener(queue = "${q}.once", idempotent = true)
        @ReliableListener(queue = "${q}.keyed", idempotentBy = "payload")
        @ReliableListener(queue = "${q}.header", idempotentBy = "headers['key']")
        @ReliableListener(queue = "${q}.ordered", orderBy = "payload.substring(0, 1)")
        String on(String item) {
            runs.add(item);
            if (item.endsWith("!") && !mended) {
                throw new IllegalStateException("refused");
            }
            return "re " + item;
        }

        @ReliableListener(queue = "${q}.lists", batchSize = 2)
        void on(List<Integer> items) {
            runs.add(items);
        }

        @ReliableListener(queue = "${q}.manual")
        void on(String item, Acknowledgment acknowledgment) {
            open.add(acknowledgment);
        }

        @ReliableListener(queue = "${q}.stages")
        CompletableFuture<Void> later(String item) {
            CompletableFuture<Void> stage = new CompletableFuture<>();
            stages.add(stage);
            return stage;
        }
    }

    @ReliableListener(queue = "${q}.typed")
    static class ByType {
        @ReliableHandler(type = "Text")
        void on(String item) {}
    }

    final String queue = Wire.unique("q");
    final Methods methods = new Methods();
    final RabbitNode node = RabbitNode.shared();
    final CachingConnectionFactory sender = new CachingConnectionFactory(node.connectionFactory());
    Wire wire;
    App app;

    @BeforeAll
    void start() throws Exception {
        wire = new Wire(node);
        app = App.on(node)
                .with("q=" + queue, "reliable-amqp.listener.retry-delays=50ms")
                .with("reliable-amqp.topology.companion-queue-type=classic")
                .start(methods, ByType.class, MemoryInbox.class);
    }

    @BeforeEach
    void forget() {
        methods.runs.clear();
        methods.mended = false;
    }

    @AfterAll
    void close() {
        app.close();
        sender.destroy();
        wire.close();
    }

    private void send(String to, String items, MessagePostProcessor... beforePublish) {
        String[] all = items.split(" ", -1);
        try (var scheduler = new SimpleAsyncTaskScheduler()) {
            var template =
                    new BatchingRabbitTemplate(sender, new SimpleBatchingStrategy(all.length, 10_000, 0), scheduler);
            template.setBeforePublishPostProcessors(beforePublish);
            for (String item : all) {
                template.convertAndSend(queue + to, (Object) item, message -> {
                    message.getMessageProperties().setMessageId(item);
                    message.getMessageProperties().setType("Text");
                    message.getMessageProperties().setHeader("key", item);
                    return message;
                });
            }
        }
    }

    private void assertRuns(Object... expected) {
        eventually(() -> assertThat(OnSharedBroker.copy(methods.runs)).containsExactly(expected));
    }

    private void assertParked(String from, String reason, String... error) {
        Delivery parked = wire.take(queue + from + ".dlq");
        assertThat(Wire.header(parked, "reliable-reason")).isEqualTo(reason);
        assertThat(Wire.header(parked, "reliable-error")).contains(error);
    }

    @Test
    void eachItemIsHandledAndAnsweredAlsoWhenTheBatchIsCompressed() {
        String replies = wire.queue(queue + ".replies");

        send(".plain", "a é");
        send(".plain", "c d", new GZipPostProcessor(), message -> {
            message.getMessageProperties().setReplyTo(replies);
            return message;
        });

        assertRuns("a", "é", "c", "d");
        assertThat(wire.take(replies, 2)).map(Wire::text).containsExactly("re c", "re d");
    }

    @Test
    void aFailedItemParksTheWholeBatchAndAReplayHandlesTheRest() {
        send(".plain", "a b! c", new GZipPostProcessor());

        eventually(() -> assertThat(wire.depth(queue + ".plain.dlq")).isOne());
        assertRuns("a", "b!", "a", "b!");
        methods.mended = true;
        app.bean(DeadLetters.class).replay(queue + "-plain");
        assertRuns("a", "b!", "a", "b!", "a", "b!", "c");
    }

    @Test
    void theInboxSkipsTheItemsThatWereHandledAndNoOthers() {
        send(".once", "a b b c! d");
        assertParked(".once", "exhausted", "Item 4 of 5", "refused");
        // The same first item gives another batch the same id.
        send(".once", "a e");
        assertRuns("a", "b", "b", "c!", "c!", "e");

        methods.runs.clear();
        send(".keyed", "a b b");
        send(".keyed", "c a d");
        assertRuns("a", "b", "c", "d");
    }

    @Test
    void anOrderedBatchHoldsItsKeyThroughARetry() {
        send(".ordered", "a1 a2!");
        send(".ordered", "a3 a4");

        assertRuns("a1", "a2!", "a1", "a2!", "a3", "a4");
        assertParked(".ordered", "exhausted", "Item 2 of 2");
    }

    @Test
    void aListIsNeverLongerThanBatchSize() {
        send(".lists", "1 2 3 4 5");

        assertRuns(List.of(1, 2), List.of(3, 4), List.of(5));
    }

    @Test
    void theBatchIsSettledOnlyWhenEveryItemIs() {
        send(".manual", "a b c");
        eventually(() -> assertThat(methods.open).hasSize(3));
        methods.open.get(0).ack();
        methods.open.get(2).ack();
        methods.open.get(1).reject("no");
        assertParked(".manual", "rejected", "Item 2 of 3");

        send(".stages", "a b");
        steadily(Duration.ofMillis(100), () -> assertThat(methods.stages).hasSize(1));
        methods.stages.get(0).complete(null);
        eventually(() -> assertThat(methods.stages).hasSize(2));
        methods.stages.get(1).completeExceptionally(new AmqpRejectAndDontRequeueException("no"));
        assertParked(".stages", "not-retryable", "Item 2 of 2");
    }

    @Test
    void whatCannotBeHandledSafelyIsParkedBeforeAnyItemRuns() {
        send(".lists", "1 x 3");
        assertParked(".lists", "unreadable", "Item 2 of 3");
        send(".ordered", "a1 b1");
        assertParked(".ordered", "unreadable", "different orderBy keys");
        send(".header", "a b");
        assertParked(".header", "unreadable", "from the payload");
        send(".typed", "a b");
        assertParked(".typed", "unreadable", "routingKeys");

        var batch = Wire.withId("m")
                .headers(Map.of("springBatchFormat", "lengthHeader4"))
                .build();
        for (byte[] body :
                List.of(new byte[] {0, 0, 0, 1, 'a', 0, 0, 0, 9}, new byte[2], new byte[0], new byte[400_000])) {
            wire.send("", queue + ".plain", batch, body);
            assertParked(".plain", "unreadable", "batch");
        }
        wire.send("", queue + ".plain", Wire.withId("m").headers(Map.of("springBatchFormat", "other")), "a");
        assertParked(".plain", "unreadable", "lengthHeader4");
        assertThat(methods.runs).isEmpty();
    }
}
