package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Timer;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.amqp.ImmediateRequeueAmqpException;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Two instances with the outbox on. What is expected holds however the messages fall into lists. */
@Tag("slow")
@ParameterizedClass
@EnumSource(Stack.class)
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class BatchInboxTest {

    static class Script implements TransactionExecutionListener {
        final AtomicInteger rollbacks = new AtomicInteger();
        volatile Consumer<List<String>> step = list -> {};

        @Override
        public void beforeRollback(TransactionExecution transaction) {
            rollbacks.incrementAndGet();
        }
    }

    record Handlers(Shop shop, Script script) {
        @ReliableListener(
                id = "lists",
                queue = "${q}.lists.${instance}",
                idempotent = true,
                batchSize = 6,
                maxAttempts = 1,
                pauseOn = UncheckedIOException.class)
        @ReliableListener(
                id = "racing",
                queue = "${q}.racing.${instance}",
                idempotentBy = "payload",
                batchSize = 6,
                concurrency = 2,
                maxAttempts = 1)
        void on(List<String> list) {
            assertThat(list).isNotEmpty();
            list.forEach(shop::save);
            list.forEach(shop::send);
            script.step.accept(list);
        }
    }

    @Parameter
    Stack stack;

    private Site site;
    private Script script;
    private List<App> instances;
    private String queue;
    private long settledBefore;

    @BeforeParameterizedClassInvocation
    void start() throws Exception {
        site = new Site(stack);
        script = new Script();
        queue = site.queue + ".lists.a";
        instances = Stream.of("a", "b")
                .map(name -> site.start(List.of(Handlers.class, script), Site.OUTBOX, "instance=" + name))
                .toList();
    }

    @AfterParameterizedClassInvocation
    void stop() throws Exception {
        site.close();
    }

    @BeforeEach
    void reset() {
        script.step = list -> {};
        site.sql.update("delete from entry");
        settledBefore = outcomes("handled", "duplicate", "parked");
    }

    @Test
    void duplicatesAreLeftOutAndCountedWithinAListAndAcrossLists() {
        long before = outcomes("duplicate");
        List<List<String>> lists = new CopyOnWriteArrayList<>();
        script.step = lists::add;

        site.wire.sendAll(queue, List.of("c a c b a d  b e a f c e  a b c d e f".split(" +", -1)));

        assertEffects(18, "a", "b", "c", "d", "e", "f");
        assertThat(lists.stream().flatMap(List::stream)).containsExactly("c", "a", "b", "d", "e", "f");
        assertThat(outcomes("duplicate") - before).isEqualTo(12);
    }

    @Test
    void aRecordOfFormat1CountsAndAnotherServicesDoesNot() throws Exception {
        record("old", "lists");
        record("theirs", "lists@000000000000000");

        site.wire.sendAll(queue, List.of("old", "theirs", "new", "theirs", "old", "new", "theirs", "old"));

        assertEffects(8, "theirs", "new");
    }

    private void record(String id, String writer) throws Exception {
        byte[] hash = MessageDigest.getInstance("SHA-256").digest(("lists\0" + id).getBytes(UTF_8));
        site.sql.update("insert into reliable_inbox values (?, ?, ?)", hash, writer, System.currentTimeMillis());
    }

    /** It is too long for its column, which JPA finds only at the commit. */
    @Test
    void aBadItemParksAloneAndDoesNotHideALaterMessageWithItsKey() {
        String bad = "x".repeat(100);
        site.wire.call(channel -> {
            channel.confirmSelect();
            for (String text : List.of("g", bad, "h", "mended", "g", "i")) {
                String id = text.equals(bad) ? "mended" : text;
                channel.basicPublish(
                        "", queue, Wire.withId(id).contentType("text/plain").build(), text.getBytes(UTF_8));
            }
            return channel.waitForConfirms();
        });

        assertEffects(6, "g", "h", "i", "mended");
        assertThat(Wire.text(site.wire.take(queue + ".dlq"))).isEqualTo(bad);
    }

    @Test
    void waitingSpendsNoAttemptAndLeavesNoRecord() {
        AtomicInteger calls = new AtomicInteger();
        script.step = list -> {
            int call = calls.incrementAndGet();
            if (call == 1) {
                throw RetryLaterException.pausingListener(Duration.ZERO);
            } else if (call == 2) {
                throw RetryLaterException.after(Duration.ZERO);
            } else if (call <= 5) {
                throw new UncheckedIOException(new IOException());
            }
        };

        site.wire.sendAll(queue, List.of("j", "k", "j", "l", "m", "n"));

        assertEffects(6, "j", "k", "l", "m", "n");
    }

    @Test
    void aMethodThatAlwaysRequeuesHasNoDuplicateParked() throws Exception {
        record("done", "lists");
        script.step = list -> {
            throw new ImmediateRequeueAmqpException("again");
        };

        site.wire.sendAll(queue, List.of("done", "never"));

        assertEffects(2);
        assertThat(Wire.text(site.wire.take(queue + ".dlq"))).isEqualTo("never");
        assertThat(site.wire.depth(queue + ".dlq")).isZero();
    }

    @Test
    void aHookThatFailsAfterTheCommitParksWhatTheMethodHadAndNoDuplicate() {
        script.step =
                list -> TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                    @Override
                    public void afterCommit() {
                        throw new IllegalStateException("the hook");
                    }
                });

        site.wire.sendAll(queue, List.of("o", "p", "o", "q", "p", "r"));

        assertEffects(6, "o", "p", "q", "r");
        List<Delivery> parked = site.wire.take(queue + ".dlq", 4);
        assertThat(texts(parked)).containsExactlyInAnyOrder("o", "p", "q", "r");
        assertThat(parked)
                .allSatisfy(
                        each -> assertThat(Wire.header(each, "reliable-error")).contains("is committed", "the hook"));
    }

    /** A third transaction has the key in the middle, so each instance has begun before either can finish. */
    @Test
    void twoInstancesWithTheSameKeysInOppositeOrdersNeitherDeadlockNorRepeatOne() {
        CompletableFuture<Void> held = new CompletableFuture<>();
        script.step = list -> {
            if (held.complete(null)) {
                eventually(() -> assertThat(site.waitingInboxInserts()).isGreaterThanOrEqualTo(2));
            }
        };
        int rollbacks = script.rollbacks.get();
        sendAsOneList("a", "3");
        held.join();

        sendAsOneList("a", "1", "2", "3", "4", "5", "A");
        sendAsOneList("b", "5", "4", "3", "2", "1", "B");

        assertEffects(3, "1", "2", "3", "4", "5", "A", "B");
        // H2 gives up a wait after two seconds, and the inbox then begins again.
        if (stack.engine != Engine.H2) {
            assertThat(script.rollbacks).hasValue(rollbacks);
        }
    }

    private void sendAsOneList(String instance, String... letters) {
        site.wire.send(
                "",
                site.queue + ".racing." + instance,
                Wire.withId("list").contentType("text/plain").headers(Map.of("springBatchFormat", "lengthHeader4")),
                Stream.of(letters).map(letter -> "\0\0\0\1" + letter).collect(joining()));
    }

    private void assertEffects(int messages, String... once) {
        eventually(() -> assertThat(outcomes("handled", "duplicate", "parked") - settledBefore)
                .isEqualTo(messages));
        assertThat(site.sql.queryForList("select text from entry", String.class))
                .containsExactlyInAnyOrder(once);
        assertThat(texts(site.arrivals())).containsExactlyInAnyOrder(once);
    }

    private long outcomes(String... names) {
        return instances.stream()
                .flatMap(app -> app.bean(MeterRegistry.class).find("reliable.amqp.handlings").timers().stream())
                .filter(timer -> List.of(names).contains(timer.getId().getTag("outcome")))
                .mapToLong(Timer::count)
                .sum();
    }
}
