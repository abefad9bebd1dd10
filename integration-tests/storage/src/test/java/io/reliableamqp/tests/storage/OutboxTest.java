package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.Outbox;
import io.reliableamqp.RefusedException;
import io.reliableamqp.tests.support.Wire;
import java.math.BigDecimal;
import java.time.Duration;
import java.time.Instant;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.dao.DataIntegrityViolationException;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Each test leaves the outbox and the queue empty, so that one application serves them all. */
@ParameterizedClass
@EnumSource(Stack.class)
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class OutboxTest {

    @Parameter
    Stack stack;

    private Site site;
    private Shop shop;

    @BeforeParameterizedClassInvocation
    void start() throws Exception {
        site = new Site(stack);
        shop = site.shop("reliable-amqp.publisher.allow-unroutable=optional.*");
    }

    @AfterParameterizedClassInvocation
    void stop() throws Exception {
        site.close();
    }

    @Test
    void aSendCommitsOrRollsBackWithTheData() {
        shop.transactions.executeWithoutResult(status -> {
            shop.save("undone");
            shop.send("undone");
            status.setRollbackOnly();
        });
        shop.commit(() -> shop.save("taken", "first"));
        assertThatThrownBy(() -> shop.commit(() -> {
                    shop.send("violates");
                    shop.save("taken", "violates");
                }))
                .isInstanceOf(DataIntegrityViolationException.class);
        shop.order("kept");

        assertThat(texts(site.arrivals())).containsExactly("kept");
        assertThat(site.entries("kept")).isOne();
        assertThat(site.entries("undone")).isZero();
    }

    @Test
    void aCommitThatFailsAfterTheRowWasWrittenSendsNothing() {
        beforeNextCommit(() -> {
            throw new IllegalStateException("no commit");
        });
        assertThatThrownBy(() -> shop.order("failed")).hasMessage("no commit");

        assertThat(site.arrivals()).isEmpty();
    }

    @Test
    void aTransactionWithAnEarlierIdThatCommitsLaterIsNotSkipped() {
        CompletableFuture<Void> written = new CompletableFuture<>();
        CompletableFuture<Void> overtaken = new CompletableFuture<>();
        beforeNextCommit(() -> {
            written.complete(null);
            overtaken.join();
        });
        CompletableFuture<Void> slow = Threads.aside(() -> shop.order("k:1"));
        written.join();
        try {
            shop.order("k:2");
            assertThat(texts(site.arrivals())).containsExactly("k:2");
        } finally {
            overtaken.complete(null);
        }
        slow.join();

        assertThat(texts(site.arrivals())).containsExactly("k:1");
    }

    @Test
    void aBinaryBodyAndEveryHeaderTypeArriveAsIfSentDirectly() {
        byte[] body = new byte[300_000];
        new Random(1).nextBytes(body);
        Message message = MessageBuilder.withBody(body)
                .setMessageId("é😀")
                .setCorrelationId("c")
                .setPriority(3)
                .setTimestamp(Date.from(Instant.ofEpochMilli(1_000_000)))
                .copyHeaders(Map.of(
                        "text",
                        "ü😀\0",
                        "bytes",
                        new byte[] {0, -1},
                        "flag",
                        true,
                        "time",
                        Date.from(Instant.ofEpochMilli(5000))))
                .copyHeaders(
                        Map.of("byte", (byte) 1, "short", (short) 2, "int", 3, "long", 4L, "float", 5f, "double", 6d))
                .copyHeaders(
                        Map.of("decimal", new BigDecimal("7.50"), "list", List.of(1, "a"), "table", Map.of("n", 1L)))
                .setHeader("nothing", null)
                .setHeader("long-text", "x".repeat(100_000))
                .setHeader("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
                .build();

        shop.rabbit.send("", site.queue, message);
        shop.commit(() -> shop.rabbit.send("", site.queue, message));

        List<Delivery> both = site.arrivals();
        BasicProperties stored = both.get(1).getProperties();
        assertThat(stored.getHeaders()).containsKeys("nothing", "traceparent").containsEntry("short", (short) 2);
        assertThat(stored).usingRecursiveComparison().isEqualTo(both.get(0).getProperties());
        assertThat(both.get(1).getBody()).isEqualTo(body);
    }

    @Test
    void aMessageThatCanNeverBeEncodedIsRefusedAtTheSend() {
        Message huge = MessageBuilder.withBody("x".getBytes(UTF_8))
                .setHeader("h", "x".repeat(200_000))
                .build();

        shop.commit(() -> {
            assertThatThrownBy(() -> shop.rabbit.send("", site.queue, huge)).isInstanceOf(RefusedException.class);
            assertThatThrownBy(() -> shop.send("", "k".repeat(256), "x")).isInstanceOf(RefusedException.class);
        });

        assertThat(site.arrivals()).isEmpty();
    }

    @Test
    void aRowForAnExchangeThatMayHaveNoSubscriberIsNotStuck() {
        shop.commit(() -> shop.send("optional.events", "any", "x"));

        assertThat(site.arrivals()).isEmpty();
    }

    @Test
    void aRowThatCannotBeSentBacksOffKeepsItsErrorHoldsUpOnlyItsKeyAndGoesOutOnceMended() {
        String missing = Wire.unique("x");
        String unbound = Wire.unique("key");
        shop.commit(() -> {
            shop.send(missing, "any", "a:0");
            shop.send("amq.topic", unbound, "b:0");
            IntStream.range(1, 40).forEach(number -> List.of("a:", "b:", "c:").forEach(key -> shop.send(key + number)));
        });
        shop.order("a:40");
        shop.order("no key");

        eventually(() -> assertThat(shop.outbox().backlog().rows()).isEqualTo(81));
        List<String> unhindered = texts(site.wire.drain(site.queue));
        assertThat(unhindered).hasSize(40).allMatch(text -> text.startsWith("c:") || text.equals("no key"));
        eventually(() -> assertThat(shop.outbox().stuck(10))
                .satisfiesExactlyInAnyOrder(
                        row -> assertThat(row.error()).contains("NOT_FOUND", missing),
                        row -> assertThat(row.error()).contains("NO_ROUTE", unbound)));
        Duration age = shop.outbox().backlog().oldestAge();
        assertThat(shop.outbox().stuck(10))
                .allSatisfy(row -> assertThat(row.attempts()).isBetween(1, (int) age.toSeconds() + 2));

        site.wire.bind(site.queue, missing, "#");
        site.wire.bind(site.queue, "amq.topic", unbound);

        List<String> rest = texts(site.arrivals());
        assertThat(rest).hasSize(81).doesNotHaveDuplicates();
        Site.assertFirstArrivedInOrder(rest);
    }

    @Test
    void stuckRowsKeepTheirPagesWhateverTheirNextAttempts() {
        String missing = Wire.unique("x");
        shop.commit(() -> IntStream.range(0, 5).forEach(key -> shop.send(missing, "any", "k" + key + ":0")));
        Outbox outbox = shop.outbox();
        eventually(() -> assertThat(outbox.countStuck()).isEqualTo(5));
        outbox.stop();
        site.sql.update("update reliable_outbox set due_at = 9000000000000 - id");
        List<Long> ids = site.sql.queryForList("select id from reliable_outbox order by id", Long.class);

        List<List<Long>> pages = IntStream.of(0, 2, 4, 6)
                .mapToObj(offset -> outbox.stuck(offset, 2).stream()
                        .map(Outbox.StuckRow::id)
                        .toList())
                .toList();

        outbox.discard(ids);
        outbox.start();
        assertThat(pages).containsExactly(ids.subList(0, 2), ids.subList(2, 4), ids.subList(4, 5), List.of());
    }

    @Test
    void aStuckRowCanBeRetriedAtOnceOrDiscardedWhichLetsItsKeyGoOn() {
        String missing = Wire.unique("x");
        shop.commit(() -> {
            shop.send(missing, "any", "d:0");
            shop.send("d:1");
        });
        Outbox outbox = shop.outbox();
        eventually(() -> assertThat(outbox.stuck(10)).hasSize(1));
        long id = outbox.stuck(10).get(0).id();
        outbox.stop();
        String backOffForAges = "update reliable_outbox set attempts = 50, due_at = 9000000000000 where id = " + id;

        site.sql.update(backOffForAges);
        assertThat(outbox.retryAll()).isOne();
        site.sql.update(backOffForAges);
        assertThat(outbox.retry(List.of(id, id + 1))).isOne();
        outbox.start();
        eventually(() -> assertThat(outbox.stuck(1).get(0).attempts()).isEqualTo(51));

        assertThat(outbox.discard(List.of(id, -1L))).isOne();
        assertThat(texts(site.arrivals())).containsExactly("d:1");
        assertThat(outbox.backlog()).isEqualTo(new Outbox.Backlog(0, Duration.ZERO));
    }

    @Test
    void aTransactionThatAHookMarksRollbackOnlyCommitsNeitherDataNorSend() {
        assertThatThrownBy(() -> shop.transactions.executeWithoutResult(status -> {
                    shop.order("marked");
                    TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                        @Override
                        public void beforeCommit(boolean readOnly) {
                            status.setRollbackOnly();
                        }
                    });
                }))
                .hasMessageContaining("rollback-only");

        assertThat(site.entries("marked")).isZero();
        assertThat(site.arrivals()).isEmpty();
    }

    /** Runs once, after the outbox has written its rows. */
    private void beforeNextCommit(Runnable action) {
        CompletableFuture<Void> used = new CompletableFuture<>();
        shop.context.getBean(AbstractPlatformTransactionManager.class).addListener(new TransactionExecutionListener() {
            @Override
            public void beforeCommit(TransactionExecution transaction) {
                if (used.complete(null)) {
                    action.run();
                }
            }
        });
    }
}
