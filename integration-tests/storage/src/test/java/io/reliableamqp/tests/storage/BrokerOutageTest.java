package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.SendOptions;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.TcpProxy;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

@Tag("slow")
class BrokerOutageTest {

    @ParameterizedTest
    @EnumSource(Stack.class)
    void tenThousandTransactionsCommitWhileTheBrokerIsDownAndAllArriveInOrderPerKey(Stack stack) throws Exception {
        try (Site site = new Site(stack)) {
            TcpProxy broker = site.closing(site.node.proxy());
            Shop shop = site.shop(broker.properties());
            shop.order("before:0");
            assertThat(site.arrivals()).hasSize(1);

            try (Fault down = broker.refuse()) {
                broker.cut();
                Threads.together(
                        4,
                        thread -> IntStream.range(0, 2500)
                                .forEach(number ->
                                        shop.commit(() -> shop.send(thread + "-" + number % 25 + ":" + number))));
                assertThat(shop.outbox().backlog().rows()).isEqualTo(10_000);
                // However long the outage, no row is left in a back-off that would outlast it.
                assertThat(site.count("reliable_outbox where attempts > 0 and due_at < " + Long.MAX_VALUE
                                + " and due_at > " + (System.currentTimeMillis() + 20_000)))
                        .isZero();
            }

            List<String> arrived = texts(site.arrivals());
            assertThat(arrived.stream().distinct()).hasSize(10_000);
            Site.assertFirstArrivedInOrder(arrived);
        }
    }

    @Test
    void aScheduledSendCommitsDuringAnOutageRollsBackAndCountsItsTimeFromTheSend() throws Exception {
        try (Site site = new Site(Stack.POSTGRESQL_JDBC)) {
            TcpProxy broker = site.closing(site.node.proxy());
            String scheduled = site.queue + ".scheduled";
            site.wire.bind(site.queue, site.queue, "#");
            Shop shop = site.shop(
                    "spring.rabbitmq.port=" + broker.port(),
                    "reliable-amqp.scheduling.enabled=true",
                    "reliable-amqp.scheduling.queue=" + scheduled);
            SendOptions later = SendOptions.after(Duration.ofMinutes(5));
            shop.transactions.executeWithoutResult(status -> {
                shop.rabbit.convertAndSend("", site.queue, "rolled back", later);
                status.setRollbackOnly();
            });

            try (Fault down = broker.refuse()) {
                broker.cut();
                shop.commit(() -> {
                    shop.rabbit.convertAndSend(site.queue, "key", "soon", SendOptions.after(Duration.ofMillis(500)));
                    shop.rabbit.convertAndSend(site.queue, "key", "later", later);
                });
                steadily(
                        Duration.ofSeconds(1),
                        () -> assertThat(site.count("reliable_outbox")).isEqualTo(2));
            }

            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo("soon");
            // Less than its five minutes are left.
            eventually(
                    () -> assertThat(site.wire.depth(scheduled + ".retry.30s")).isOne());
            assertThat(site.wire.depth(scheduled + ".retry.5m")).isZero();
        }
    }

    @Test
    void aRowStaysUntilItsConfirmComesAndIsNotSentAgainMerelyForBeingSlow() throws Exception {
        try (Site site = new Site(Stack.POSTGRESQL_JDBC)) {
            TcpProxy broker = site.closing(site.node.proxy());
            Shop shop = site.shop("spring.rabbitmq.port=" + broker.port(), "reliable-amqp.publisher.timeout=2m");

            try (Fault silent = broker.stall()) {
                shop.order("k:0");
                shop.order("k:1");
                eventually(() -> assertThat(site.count("reliable_outbox where due_at > 0"))
                        .isPositive());
                assertThat(site.count("reliable_outbox")).isEqualTo(2);
            }

            assertThat(texts(site.arrivals())).containsExactly("k:0", "k:1");
        }
    }

    @Test
    void aBacklogForAFullQueueLeavesRoomForOtherRowsAndForDirectSends() throws Exception {
        try (Site site = new Site(Stack.POSTGRESQL_JDBC)) {
            String full = site.wire.queue(
                    Wire.unique("q"), "x-queue-type", "classic", "x-max-length", 0, "x-overflow", "reject-publish");
            Shop shop = site.shop("reliable-amqp.publisher.timeout=10m");
            // More than the publisher may have unconfirmed.
            shop.commit(() -> IntStream.range(0, 5000).forEach(number -> shop.send("", full, "waits")));
            shop.order("row");

            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo("row");
            shop.send("direct");
            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo("direct");

            // So that the shutdown need not wait for the open sends.
            site.wire.call(channel -> channel.queueDelete(full));
        }
    }

    @Test
    void aFullQueueHoldsUpOnlyTheKeysThatGoToIt() throws Exception {
        try (Site site = new Site(Stack.POSTGRESQL_JDBC)) {
            String full = site.wire.queue(
                    Wire.unique("q"), "x-queue-type", "classic", "x-max-length", 1, "x-overflow", "reject-publish");
            Shop shop = site.shop("reliable-amqp.publisher.timeout=10m");
            shop.commit(() -> IntStream.range(0, 3).forEach(number -> shop.send("", full, "full:" + number)));
            eventually(() -> assertThat(site.wire.depth(full)).isOne());

            shop.order("other:0");

            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo("other:0");
            assertThat(texts(site.wire.take(full, 3))).containsExactly("full:0", "full:1", "full:2");
        }
    }
}
