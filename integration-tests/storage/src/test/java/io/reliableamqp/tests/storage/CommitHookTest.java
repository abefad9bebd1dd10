package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import javax.sql.DataSource;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.jdbc.datasource.ConnectionHolder;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.TransactionSystemException;
import org.springframework.transaction.TransactionTimedOutException;
import org.springframework.transaction.UnexpectedRollbackException;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Spring does not roll back when a commit hook throws a TransactionException. Data and messages must still agree. */
class CommitHookTest {

    static class LateAtFirst {

        private final Shop shop;
        private final AtomicInteger runs = new AtomicInteger();

        LateAtFirst(Shop shop) {
            this.shop = shop;
        }

        @ReliableListener(queue = "${q}.in", idempotent = true)
        void on(String text) {
            shop.save(text);
            shop.send(text);
            if (runs.incrementAndGet() == 1) {
                passTheDeadline(shop);
            }
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"POSTGRESQL_JDBC", "POSTGRESQL_JPA"})
    void aFailedCommitLeavesNeitherDataNorMessageNorConnection(Stack stack) throws Exception {
        try (Site site = new Site(stack)) {
            App app = site.start(List.of(LateAtFirst.class), Site.OUTBOX);
            Shop shop = app.bean(Shop.class);

            assertThat(failureOf(site, shop, () -> passTheDeadline(shop)))
                    .hasRootCauseInstanceOf(TransactionTimedOutException.class);
            for (RuntimeException failure : List.of(
                    new TransactionTimedOutException("hook"),
                    new UnexpectedRollbackException("hook"),
                    new IllegalStateException("hook"))) {
                assertThat(failureOf(site, shop, () -> failBeforeCommit(failure)))
                        .isSameAs(failure);
            }
            site.wire.sendAll(site.queue + ".in", List.of("retried"));

            eventually(() -> assertThat(site.entries("retried")).isOne());
            assertThat(texts(site.arrivals())).containsExactly("retried");
            assertThat(site.entries("undone")).isZero();
            eventually(() -> assertThat(app.bean(HikariDataSource.class)
                            .getHikariPoolMXBean()
                            .getActiveConnections())
                    .isZero());
        }
    }

    static class SwallowsAFailedCommit {

        private final Shop shop;

        SwallowsAFailedCommit(Shop shop) {
            this.shop = shop;
        }

        @ReliableListener(queue = "${q}.in", transactional = true)
        void on(String text) {
            assertThatThrownBy(() -> shop.order("undone")).hasMessage("hook");
            shop.send(text);
        }
    }

    @Test
    void aTransactionalListenerDropsTheSendsOfADatabaseCommitThatFailed() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            App app = site.start(List.of(SwallowsAFailedCommit.class));
            app.bean(ConfigurableTransactionManager.class).addListener(new TransactionExecutionListener() {
                @Override
                public void beforeCommit(TransactionExecution execution) {
                    throw new TransactionSystemException("hook");
                }
            });

            site.wire.sendAll(site.queue + ".in", List.of("kept"));

            assertThat(texts(site.wire.take(site.queue, 1))).containsExactly("kept");
            assertThat(site.entries("undone")).isZero();
        }
    }

    private static Throwable failureOf(Site site, Shop shop, Runnable lastStep) {
        Throwable failure = assertThatThrownBy(() -> shop.commit(() -> {
                    shop.save("undone");
                    shop.send("undone");
                    lastStep.run();
                }))
                .actual();
        assertThat(site.entries("undone")).isZero();
        return failure;
    }

    /** Leaves the transaction as it is after work that has outlasted its timeout. */
    private static void passTheDeadline(Shop shop) {
        ((ConnectionHolder) TransactionSynchronizationManager.getResource(shop.context.getBean(DataSource.class)))
                .setTimeoutInMillis(-1);
    }

    private static void failBeforeCommit(RuntimeException failure) {
        TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
            @Override
            public void beforeCommit(boolean readOnly) {
                throw failure;
            }
        });
    }
}
