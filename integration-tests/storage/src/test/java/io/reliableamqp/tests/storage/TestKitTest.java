package io.reliableamqp.tests.storage;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.test.annotation.Commit;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;
import org.springframework.test.context.transaction.AfterTransaction;
import org.springframework.transaction.annotation.Transactional;

/** A test whose properties name a broker and a database that somebody else uses too. */
@SpringBootTest(classes = {TestKitTest.Application.class, Shop.class})
@ReliableAmqpTest(strictRouting = true)
@DirtiesContext
class TestKitTest {

    private static Site site;

    @Autowired
    Traffic traffic;

    @EnableAutoConfiguration
    static class Application {
        @ReliableListener(id = "failing", queue = "${q}.in", maxAttempts = 1, idempotent = true)
        void on(String body) {
            throw new IllegalStateException();
        }

        @ReliableListener(id = "stopped", queue = "${q}")
        @ReliableListener(id = "empty", queue = "${q}.expired")
        void never(String body) {}
    }

    @DynamicPropertySource
    static void connect(DynamicPropertyRegistry registry) throws Exception {
        site = new Site(Stack.H2_JDBC);
        Shop earlier = site.start(List.of(TablesTest.Pinned.class), Site.OUTBOX).bean(Shop.class);
        earlier.commit(() -> earlier.send("amq.topic", "nobody", "stuck"));
        Conditions.eventually(() -> assertThat(earlier.outbox().stuck(1)).hasSize(1));
        earlier.outbox().stop();
        earlier.order("unsent");
        earlier.context.close();
        site.sql.update("insert into reliable_inbox values (?, 'expired', 1)", (Object) new byte[32]);
        site.wire.queue(site.queue + ".in.dlq", "x-queue-type", "quorum", "x-delivery-limit", Integer.MAX_VALUE);
        site.wire.sendAll(site.queue + ".in.dlq", List.of("parked earlier"));
        site.wire.sendAll(site.queue, List.of("waiting"));
        site.wire.sendAll(site.wire.queue(site.queue + ".unheard"), List.of("unheard"));
        site.wire.queue(
                site.queue + ".old",
                "x-dead-letter-exchange",
                "",
                "x-dead-letter-routing-key",
                site.queue + ".expired");
        site.wire.queue(site.queue + ".expired", "x-queue-type", "classic");
        site.wire.sendAll(site.queue + ".old", List.of("old"));

        for (String setting : site.settings(
                Site.OUTBOX,
                "spring.rabbitmq.addresses=127.0.0.1:" + site.node.port(),
                "reliable-amqp.topology.queues[0].name=" + site.queue + ".unheard",
                "reliable-amqp.topology.queues[1].name=" + site.queue + ".old",
                "reliable-amqp.listeners.empty.auto-startup=false",
                "reliable-amqp.listeners.stopped.auto-startup=false")) {
            String[] parts = setting.split("=", 2);
            registry.add(parts[0], () -> parts[1]);
        }
    }

    @RepeatedTest(2)
    void eachTestSeesOnlyItsOwnRowsAndDeadLetters(@Autowired Shop shop) {
        shop.commit(() -> shop.send("", site.queue + ".in", "bad"));

        assertThat(traffic.parked("failing")).extracting(DeadLetter::reason).containsExactly("exhausted");

        shop.commit(() -> List.of("k:1", "k:2").forEach(text -> shop.send("amq.topic", "left", text)));
    }

    @Test
    void aRowThatIsRefusedFailsTheWaitWithItsExchangeAndError(@Autowired Shop shop) {
        shop.commit(() -> shop.send("billing", "due", "text"));

        assertThatThrownBy(traffic::awaitIdle).hasMessageContainingAll("the outbox has rows", "billing", "due");
    }

    @Test
    void anOldMessageMayBeDeadLetteredIntoAListenersEmptyQueue() {
        site.wire.call(channel -> {
            channel.basicReject(
                    channel.basicGet(site.queue + ".old", false).getEnvelope().getDeliveryTag(), false);
            return channel.basicGet(site.queue + ".old", false);
        });

        Conditions.eventually(
                () -> assertThat(site.wire.depth(site.queue + ".expired")).isOne());
    }

    @Test
    void timeDoesNotPassForMessagesThatWereThereBefore() {
        assertThatThrownBy(() -> traffic.advance(Duration.ofDays(1)))
                .hasMessageContainingAll(site.queue + ".unheard", "virtual host");
    }

    @RepeatedTest(2)
    @Transactional
    @Commit
    void whatATestCommitsAtItsEndDoesNotReachTheNext(@Autowired Shop shop) {
        assertThat(traffic.sent("")).isEmpty();

        shop.send("", site.queue + ".in", "committed");
    }

    @AfterTransaction
    void whatWasCommittedCanStillBeSeen() {
        assertThat(traffic.sent("", String.class)).containsExactly("committed");
    }

    @AfterAll
    static void whatWasThereBeforeIsStillThere() throws Exception {
        try (Site closing = site) {
            assertThat(site.sql.queryForList("select routing_key from reliable_outbox", String.class))
                    .containsExactlyInAnyOrder("nobody", site.queue);
            assertThat(site.count("reliable_inbox")).isOne();
            assertThat(Wire.idsOf(site.wire.drain(site.queue + ".unheard"))).containsExactly("unheard");
            assertThat(Wire.idsOf(site.wire.drain(site.queue))).containsExactly("waiting");
            assertThat(site.wire.depth(site.queue + ".expired")).isOne();
            Conditions.eventually(
                    () -> assertThat(site.wire.depth(site.queue + ".in.dlq")).isEqualTo(5));
        }
    }
}
