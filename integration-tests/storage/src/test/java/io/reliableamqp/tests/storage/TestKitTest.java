package io.reliableamqp.tests.storage;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.ReliableAmqpTest;
import io.reliableamqp.test.Traffic;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.test.annotation.DirtiesContext;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

/** A test whose properties name a broker and a database that somebody else uses too. */
@SpringBootTest(classes = {TestKitTest.Application.class, Shop.class})
@ReliableAmqpTest(strictRouting = true)
@DirtiesContext
class TestKitTest {

    private static Site site;

    @EnableAutoConfiguration
    static class Application {
        @ReliableListener(id = "failing", queue = "${q}.in", maxAttempts = 1, idempotent = true)
        void on(String body) {
            throw new IllegalStateException();
        }

        @ReliableListener(id = "stopped", queue = "${q}")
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

        for (String setting : site.settings(
                Site.OUTBOX,
                "spring.rabbitmq.addresses=127.0.0.1:" + site.node.port(),
                "reliable-amqp.topology.queues[0].name=" + site.queue + ".unheard",
                "reliable-amqp.listeners.stopped.auto-startup=false")) {
            String[] parts = setting.split("=", 2);
            registry.add(parts[0], () -> parts[1]);
        }
    }

    @RepeatedTest(2)
    void eachTestSeesOnlyItsOwnRowsAndDeadLetters(@Autowired Shop shop, @Autowired Traffic traffic) {
        shop.commit(() -> shop.send("", site.queue + ".in", "bad"));

        assertThat(traffic.parked("failing")).extracting(DeadLetter::reason).containsExactly("exhausted");

        shop.commit(() -> List.of("k:1", "k:2").forEach(text -> shop.send("amq.topic", "left", text)));
    }

    @Test
    void aRowThatIsRefusedFailsTheWaitWithItsExchangeAndError(@Autowired Shop shop, @Autowired Traffic traffic) {
        shop.commit(() -> shop.send("billing", "due", "text"));

        assertThatThrownBy(traffic::awaitIdle).hasMessageContainingAll("the outbox has rows", "billing", "due");
    }

    @AfterAll
    static void whatWasThereBeforeIsStillThere() throws Exception {
        try (Site closing = site) {
            assertThat(site.sql.queryForList("select routing_key from reliable_outbox", String.class))
                    .containsExactlyInAnyOrder("nobody", site.queue);
            assertThat(site.count("reliable_inbox")).isOne();
            assertThat(Wire.idsOf(site.wire.drain(site.queue + ".unheard"))).containsExactly("unheard");
            assertThat(Wire.idsOf(site.wire.drain(site.queue))).containsExactly("waiting");
            Conditions.eventually(
                    () -> assertThat(site.wire.depth(site.queue + ".in.dlq")).isEqualTo(3));
        }
    }
}
