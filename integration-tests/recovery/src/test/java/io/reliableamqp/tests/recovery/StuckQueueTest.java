package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatNoException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.PublishException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.test.RabbitCluster;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.DefaultTransactionStatus;
import org.springframework.transaction.support.TransactionTemplate;

/** One queue that takes nothing costs its senders one timeout, and the senders to other queues nothing. */
@Tag("slow")
@Isolated
class StuckQueueTest {

    private static final Duration TIMEOUT = Duration.ofSeconds(4);

    private static Duration timeOf(Runnable work) {
        long began = System.nanoTime();
        work.run();
        return Duration.ofNanos(System.nanoTime() - began);
    }

    /** Transactions that hold sends and nothing else. */
    static class NoDatabase extends AbstractPlatformTransactionManager {
        @Override
        protected Object doGetTransaction() {
            return this;
        }

        @Override
        protected void doBegin(Object transaction, TransactionDefinition definition) {}

        @Override
        protected void doCommit(DefaultTransactionStatus status) {}

        @Override
        protected void doRollback(DefaultTransactionStatus status) {}
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aLargeTransactionToAFullQueueHasOneDeadlineAndHoldsUpNoOtherQueue(boolean keyPerMessage) throws Exception {
        RabbitNode node = RabbitNode.shared();
        NoDatabase transactions = new NoDatabase();
        try (Wire wire = new Wire(node);
                App app = App.on(node)
                        .with("reliable-amqp.publisher.timeout=" + TIMEOUT)
                        .start(transactions)) {
            String healthy = wire.queue(Wire.unique("healthy"), "x-queue-type", "classic");
            String full = wire.queue(
                    Wire.unique("full"), "x-queue-type", "classic", "x-max-length", 0, "x-overflow", "reject-publish");
            wire.bind(full, "shop" + full, "full.#");
            wire.bind(healthy, "shop" + full, "healthy");
            AtomicLong commitBegan = new AtomicLong();

            CompletableFuture<Duration> commit = CompletableFuture.supplyAsync(() -> {
                assertThatThrownBy(() -> new TransactionTemplate(transactions).executeWithoutResult(status -> {
                            for (String id : Wire.ids(20_000)) {
                                app.template().convertAndSend("shop" + full, keyPerMessage ? "full." + id : "full", id);
                            }
                            commitBegan.set(System.nanoTime());
                        }))
                        .isInstanceOf(PublishException.class);
                return Duration.ofNanos(System.nanoTime() - commitBegan.get());
            });
            List<Duration> waits = new ArrayList<>();
            eventually(() -> {
                waits.add(timeOf(() -> app.template().convertAndSend("shop" + full, "healthy", "beside it")));
                assertThat(commit).isDone();
            });

            assertThat(commit.join()).isLessThan(TIMEOUT.plusSeconds(3));
            assertThat(Collections.max(waits)).isLessThan(Duration.ofSeconds(2));
            assertThat(wire.depth(healthy)).isEqualTo(waits.size());
        }
    }

    private static App sender(RabbitNode node, String mode) {
        return App.on(node)
                .with("reliable-amqp.publisher.timeout=" + TIMEOUT, "reliable-amqp.publisher.mode=" + mode)
                .start();
    }

    /** A channel's first send to such a queue blocks the channel, and a flood blocks the whole connection. */
    @Test
    void withoutAMajoritySendsFailAtOnceAfterTheFirstAndResumeWithIt() throws Exception {
        try (RabbitCluster cluster = RabbitCluster.start()) {
            RabbitNode survivor = cluster.nodes().get(0);
            try (Wire wire = new Wire(survivor);
                    App confirming = sender(survivor, "confirm");
                    App committing = sender(survivor, "transaction");
                    App newcomer = sender(survivor, "confirm");
                    App flooding = sender(survivor, "confirm")) {
                wire.queue("replicated");
                wire.queue("local", "x-queue-type", "classic");
                List<App> apps = List.of(confirming, committing, newcomer, flooding);
                apps.forEach(
                        app -> app.template().convertAndSend(app.equals(newcomer) ? "local" : "replicated", "before"));
                cluster.nodes().subList(1, 3).forEach(RabbitNode::stop);

                CompletableFuture<?> flood = Wire.ids(2000).stream()
                        .map(id -> flooding.publisher()
                                .publish("", "replicated", id)
                                .exceptionally(failure -> null))
                        .reduce((earlier, later) -> later)
                        .orElseThrow();
                List<CompletableFuture<Void>> firstSends = apps.stream()
                        .map(app -> app.publisher().publish("", "replicated", "first"))
                        .toList();
                firstSends.forEach(
                        send -> assertThatThrownBy(send::join).hasCauseInstanceOf(UnconfirmedException.class));
                flood.join();
                // The flooded connection is cut as dead, so it takes one more timeout to find the cause.
                eventually(() -> assertThatNoException()
                        .isThrownBy(() -> flooding.template().convertAndSend("local", "back")));
                assertUnconfirmed(flooding);

                for (App app : apps) {
                    for (int i = 0; i < 5; i++) {
                        assertThat(timeOf(() -> assertUnconfirmed(app))).isLessThan(TIMEOUT.dividedBy(2));
                        app.template().convertAndSend("local", "unaffected");
                    }
                }

                cluster.restartStopped();
                for (App app : apps) {
                    eventually(() -> assertThatNoException()
                            .isThrownBy(() -> app.template().convertAndSend("replicated", "after")));
                }
            }
        }
    }

    private static void assertUnconfirmed(App app) {
        assertThatThrownBy(() -> app.template().convertAndSend("replicated", "no majority"))
                .isInstanceOf(UnconfirmedException.class);
    }
}
