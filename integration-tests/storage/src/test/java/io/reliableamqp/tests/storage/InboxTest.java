package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ListenerSpec;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliableListeners;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiConsumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.dao.DataAccessException;
import org.springframework.messaging.handler.annotation.SendTo;

/** Two instances, with the outbox off. Each takes the listener "twins" from a queue of its own. */
@ParameterizedClass
@EnumSource(Stack.class)
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class InboxTest {

    record Charge(String reference, String text) {}

    /** What the handlers do besides saving, by message, given the number of the run. */
    static class Script {
        final Map<String, BiConsumer<Shop, Integer>> steps = new ConcurrentHashMap<>();
        final Map<String, AtomicInteger> runs = new ConcurrentHashMap<>();
    }

    static class Handlers {

        private final Shop shop;
        private final Script script;

        Handlers(Shop shop, Script script) {
            this.shop = shop;
            this.script = script;
        }

        @ReliableListener(id = "twins", queue = "${q}.${instance}", idempotent = true)
        void on(String text) {
            shop.save(text);
            int run = script.runs
                    .computeIfAbsent(text, key -> new AtomicInteger())
                    .incrementAndGet();
            script.steps.getOrDefault(text, (unused, number) -> {}).accept(shop, run);
        }

        @ReliableListener(
                id = "waiting",
                queue = "${q}.waiting.${instance}",
                idempotent = true,
                maxAttempts = 1,
                pauseOn = UncheckedIOException.class)
        void waiting(String text) {
            on(text);
        }

        @ReliableListener(id = "replying", queue = "${q}.replying", idempotent = true)
        @SendTo("amq.topic/${q}")
        String reply(String text) {
            on(text);
            return "re " + text;
        }

        @ReliableListener(id = "by", queue = "${q}.by", idempotentBy = "payload.reference")
        void on(Charge charge, Acknowledgment acknowledgment) {
            on(charge.text());
            if (charge.text().equals("requeued") && script.runs.get("requeued").get() == 1) {
                acknowledgment.requeue();
            } else {
                acknowledgment.ack();
            }
        }
    }

    @Parameter
    Stack stack;

    private Site site;
    private Script script;
    private List<App> instances;
    private String queue;

    @BeforeParameterizedClassInvocation
    void start() throws Exception {
        site = new Site(stack);
        script = new Script();
        queue = site.queue + ".a";
        site.wire.bind(site.queue, "amq.topic", site.queue);
        instances = List.of(
                site.start(List.of(Handlers.class, script), "instance=a"),
                site.start(
                        List.of(Handlers.class, script),
                        "instance=b",
                        "reliable-amqp.listeners.by.auto-startup=false",
                        "reliable-amqp.listeners.replying.auto-startup=false"));
    }

    @AfterParameterizedClassInvocation
    void stop() throws Exception {
        site.close();
    }

    @Test
    void twoInstancesGivenTheSameIdAtTheSameMomentCommitOneHandling() {
        race("same", () -> {});

        assertThat(script.runs.get("same")).hasValue(1);
        assertThat(site.entries("same")).isOne();
    }

    @Test
    void whatIsWrittenWhileADependencyIsDownIsRolledBackAndNotTakenForDone() {
        script.steps.put("waits", (shop, run) -> {
            if (run == 4) {
                throw RetryLaterException.pausingListener(Duration.ZERO);
            } else if (run < 4) {
                throw new UncheckedIOException(new IOException());
            }
        });
        send(site.queue + ".waiting.a", "waits");

        eventually(() -> assertThat(site.entries("waits")).isOne());
        assertThat(script.runs.get("waits")).hasValue(5);
    }

    @Test
    void aRenamedListenerOnARenamedQueueKeepsItsKeysUnderItsInboxName() {
        send(queue, "before renaming");
        awaitHandled(queue);
        App app = instances.get(0);
        String renamed = site.queue + ".renamed";
        try (var registration = app.bean(ReliableListeners.class)
                .register(ListenerSpec.queue(renamed).inboxName("twins"), String.class, app.bean(Shop.class)::save)) {
            send(renamed, "before renaming");
            awaitHandled(renamed);
        }

        assertThat(site.entries("before renaming")).isOne();
    }

    @Test
    void duplicatesUseNoTurnOfARateLimit() {
        send(queue, "known");
        awaitHandled(queue);
        App app = instances.get(0);
        String limited = site.queue + ".limited";
        ListenerSpec spec = ListenerSpec.queue(limited).inboxName("twins").rateLimit("1/h");

        try (var registration =
                app.bean(ReliableListeners.class).register(spec, String.class, app.bean(Shop.class)::save)) {
            site.wire.sendAll(limited, List.of("known", "known", "known"));
            awaitHandled(limited);
        }

        assertThat(site.entries("known")).isOne();
    }

    @Test
    void whenTheFirstOfTwoRacersFailsTheOtherHandlesIt() {
        race("first fails", () -> {
            throw new IllegalStateException();
        });

        assertThat(script.runs.get("first fails")).hasValue(2);
        assertThat(site.entries("first fails")).isOne();
    }

    /** The first handling stays open until the other instance is inside its insert. */
    private void race(String id, Runnable endOfFirst) {
        script.steps.put(id, (shop, run) -> {
            if (run == 1) {
                eventually(() -> assertThat(site.waitingInboxInserts()).isPositive());
                endOfFirst.run();
            }
        });
        send(queue, id);
        send(site.queue + ".b", id);
        awaitHandled(queue);
        awaitHandled(site.queue + ".b");
    }

    @Test
    void theSameIdToTwoListenersIsHandledByBothAndRepliedToOnce() {
        Stream.of(queue, queue, site.queue + ".replying", site.queue + ".replying")
                .forEach(to -> send(to, "both"));
        awaitHandled(queue);
        awaitHandled(site.queue + ".replying");

        assertThat(site.entries("both")).isEqualTo(2);
        assertThat(Site.texts(site.wire.drain(site.queue))).containsOnlyOnce("re both");
    }

    @Test
    void aFailedAttemptAndAReplayedDeadLetterRunAgain() {
        script.steps.put("fails", (shop, run) -> assertThat(run).isGreaterThan(2));
        send(queue, "fails");
        Delivery parked = site.wire.take(queue + ".dlq");
        assertThat(site.entries("fails")).isZero();

        site.wire.send("", queue, parked.getProperties(), parked.getBody());

        eventually(() -> assertThat(site.entries("fails")).isOne());
        assertThat(script.runs.get("fails")).hasValue(3);
    }

    @Test
    void theHandlersOwnDuplicateKeyErrorIsAFailure() {
        site.sql.update("insert into entry values ('taken', 'other')");
        script.steps.put("collides", (shop, run) -> shop.save("taken", "collides"));

        assertParkedWithoutEffect("collides");
    }

    @Test
    void aTransactionMarkedRollbackOnlyIsAFailureAndSendsNothing() {
        script.steps.put("doomed", (shop, run) -> {
            shop.send("from the doomed");
            shop.transactions.executeWithoutResult(status -> status.setRollbackOnly());
        });

        assertParkedWithoutEffect("doomed");
        assertThat(Site.texts(site.wire.drain(site.queue))).doesNotContain("from the doomed");
    }

    @Test
    void aSendThatFailsRollsTheRecordBack() {
        script.steps.put("unsent", (shop, run) -> shop.send("amq.topic", "nobody", "x"));

        assertParkedWithoutEffect("unsent");
    }

    @Test
    void aSendWhoseFutureIsDroppedAndFailsRollsTheRecordBack() {
        script.steps.put("dropped", (shop, run) -> {
            var unused = shop.context.getBean(ReliablePublisher.class).publishNow("amq.topic", "nobody", "x");
        });

        assertParkedWithoutEffect("dropped");
    }

    /** On PostgreSQL such an error dooms the transaction, and its commit then rolls back without a word. */
    @Test
    void aHandlerThatSwallowsADatabaseErrorIsCommittedOrParkedButNeverLost() {
        script.steps.put("swallows", (shop, run) -> {
            try {
                shop.context
                        .getBean(org.springframework.jdbc.core.JdbcTemplate.class)
                        .execute("select * from missing");
            } catch (DataAccessException expected) {
                // The handler goes on.
            }
        });
        if (stack.engine == Engine.POSTGRESQL) {
            assertParkedWithoutEffect("swallows");
        } else {
            send(queue, "swallows");
            eventually(() -> assertThat(site.entries("swallows")).isOne());
        }
    }

    @Test
    void aMessageWithNoKeyIsParked() {
        site.wire.send("", queue, Wire.withId(null).contentType("text/plain"), "no id");

        assertThat(Wire.header(site.wire.take(queue + ".dlq"), "reliable-error"))
                .contains("no key");
        assertThat(script.runs).doesNotContainKey("no id");
    }

    @Test
    void payloadKeysStayDistinctWhateverTheirLengthScriptCaseOrTrailingSpace() {
        List<String> keys =
                List.of("k", "K", "k ", "é", "e", "注文", "😀", "😁", "x".repeat(5000) + "1", "x".repeat(5000) + "2");
        Stream.concat(keys.stream(), keys.stream()).forEach(key -> charge(key, "keyed"));
        charge("last", "after the keyed");

        eventually(() -> assertThat(site.entries("after the keyed")).isOne());
        assertThat(site.entries("keyed")).isEqualTo(keys.size());
    }

    @Test
    void aRequeuedMessageLeavesNoRecord() {
        charge("again", "requeued");

        eventually(() -> assertThat(site.entries("requeued")).isOne());
        assertThat(script.runs.get("requeued")).hasValue(2);
    }

    private void charge(String reference, String text) {
        instances.get(0).template().convertAndSend(site.queue + ".by", new Charge(reference, text));
    }

    private void assertParkedWithoutEffect(String id) {
        send(queue, id);
        assertThat(Wire.text(site.wire.take(queue + ".dlq"))).isEqualTo(id);
        assertThat(script.runs.get(id)).hasValue(2);
        assertThat(site.entries(id)).isZero();
    }

    private void send(String to, String id) {
        site.wire.sendAll(to, List.of(id));
    }

    /** A listener takes one message at a time, so when a later one is through, the earlier ones are too. */
    private void awaitHandled(String from) {
        String marker = Wire.unique("marker");
        send(from, marker);
        eventually(() -> assertThat(site.entries(marker)).isOne());
    }
}
