package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.UnroutableException;
import io.reliableamqp.test.PostgresServer;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.autoconfigure.AutoConfigurationPackage;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.UnexpectedRollbackException;
import org.springframework.transaction.event.TransactionPhase;
import org.springframework.transaction.event.TransactionalEventListener;
import org.springframework.transaction.support.DefaultTransactionDefinition;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

/** What a Spring transaction does with sends, whichever manager runs it. */
abstract class HeldSendsContract extends Fixture {

    static final PostgresServer DATABASE = PostgresServer.start();

    RabbitTemplate template;
    JdbcTemplate jdbc;

    static App startOnDatabase(String without) {
        return App.on(NODE)
                .with(DATABASE.properties())
                .with("without=${" + without + "}", "spring.datasource.hikari.maximum-pool-size=3")
                .start(Events.class);
    }

    abstract App application();

    /** Writes a row of this table, in the manager's own way. */
    abstract void insert(String name);

    abstract String table();

    record Happened(TransactionPhase phase, Runnable reaction) {}

    @AutoConfigurationPackage // JPA looks for entities there.
    static class Events {
        @TransactionalEventListener(phase = TransactionPhase.BEFORE_COMMIT)
        void beforeCommit(Happened event) {
            react(event, TransactionPhase.BEFORE_COMMIT);
        }

        @TransactionalEventListener(phase = TransactionPhase.AFTER_COMMIT)
        void afterCommit(Happened event) {
            react(event, TransactionPhase.AFTER_COMMIT);
        }

        @TransactionalEventListener(phase = TransactionPhase.AFTER_ROLLBACK)
        void afterRollback(Happened event) {
            react(event, TransactionPhase.AFTER_ROLLBACK);
        }

        @TransactionalEventListener(phase = TransactionPhase.AFTER_COMPLETION)
        void afterCompletion(Happened event) {
            react(event, TransactionPhase.AFTER_COMPLETION);
        }

        private static void react(Happened event, TransactionPhase phase) {
            if (event.phase() == phase) {
                event.reaction().run();
            }
        }
    }

    @BeforeEach
    void prepare() {
        template = application().template();
        jdbc = application().bean(JdbcTemplate.class);
        jdbc.execute("create table if not exists " + table() + " (id text primary key, name text unique)");
        classic(queue, Map.of());
    }

    TransactionTemplate transaction(int propagation) {
        return new TransactionTemplate(
                application().bean(PlatformTransactionManager.class), new DefaultTransactionDefinition(propagation));
    }

    void commit(Runnable work) {
        transaction(TransactionDefinition.PROPAGATION_REQUIRED).executeWithoutResult(status -> work.run());
    }

    void rollBack(Runnable work) {
        transaction(TransactionDefinition.PROPAGATION_REQUIRED).executeWithoutResult(status -> {
            work.run();
            status.setRollbackOnly();
        });
    }

    void send(String text) {
        template.convertAndSend(queue, text);
    }

    int rows() {
        return jdbc.queryForObject("select count(*) from " + table() + " where name = ?", Integer.class, queue);
    }

    @Test
    void sendsAreHeldUntilTheCommitAndArriveInOrder() {
        commit(() -> {
            insert(queue);
            send("1");
            assertThat(application().publisher().publish("", queue, "2")).isCompleted();
            send("3");
            assertThat(wire.depth(queue)).isZero();
        });

        assertThat(bodies(queue)).containsExactly("1", "2", "3");
        assertThat(rows()).isOne();
    }

    @Test
    void aRollbackSendsNothingAndLeavesNothingForTheNextTransaction() {
        rollBack(() -> send("marked"));
        assertThatThrownBy(() -> commit(() -> {
                    send("thrown");
                    throw new IllegalStateException("no");
                }))
                .hasMessage("no");
        assertThatThrownBy(() -> commit(() -> rollBack(() -> send("marked by a participant"))))
                .isInstanceOf(UnexpectedRollbackException.class);
        commit(() -> send("next"));

        assertThat(bodies(queue)).containsExactly("next");
    }

    @Test
    void anUnroutableSendMakesTheCommitThrowAndLeavesNoRow() {
        assertThatThrownBy(() -> commit(() -> {
                    insert(queue);
                    template.convertAndSend(unique("nowhere"), "lost");
                }))
                .isInstanceOf(UnroutableException.class);

        assertThat(rows()).isZero();
    }

    @Test
    void requiresNewKeepsItsOwnSends() {
        TransactionTemplate inner = transaction(TransactionDefinition.PROPAGATION_REQUIRES_NEW);
        rollBack(() -> {
            send("outer, rolled back");
            inner.executeWithoutResult(status -> send("inner, committed"));
            send("outer again, rolled back");
        });
        commit(() -> {
            send("outer, committed");
            inner.executeWithoutResult(status -> {
                send("inner, rolled back");
                status.setRollbackOnly();
            });
        });

        assertThat(bodies(queue)).containsExactly("inner, committed", "outer, committed");
    }

    @Test
    void aSendFromABeforeCommitHookArrives() {
        commit(() -> TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
            @Override
            public void beforeCommit(boolean readOnly) {
                send("hook");
            }
        }));

        assertThat(bodies(queue)).containsExactly("hook");
    }

    @Test
    void aSendFromAnAfterCommitHookArrives() {
        commit(() -> {
            send("held");
            TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                @Override
                public void afterCommit() {
                    send("hook");
                }
            });
        });

        assertThat(bodies(queue)).containsExactly("held", "hook");
    }

    @Test
    void aSendFromAnAfterCommitHookArrivesAlsoAfterANewTransactionThere() {
        commit(() -> TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
            @Override
            public void afterCommit() {
                transaction(TransactionDefinition.PROPAGATION_REQUIRES_NEW)
                        .executeWithoutResult(status -> send("inner"));
                send("hook");
            }
        }));

        assertThat(bodies(queue)).containsExactly("inner", "hook");
    }

    @ParameterizedTest
    @EnumSource(TransactionPhase.class)
    void aSendFromATransactionalEventListenerArrives(TransactionPhase phase) {
        commit(() -> application().context().publishEvent(new Happened(phase, () -> send("committed"))));
        rollBack(() -> application().context().publishEvent(new Happened(phase, () -> send("rolled back"))));

        assertThat(bodies(queue))
                .isEqualTo(
                        switch (phase) {
                            case BEFORE_COMMIT, AFTER_COMMIT -> List.of("committed");
                            case AFTER_ROLLBACK -> List.of("rolled back");
                            case AFTER_COMPLETION -> List.of("committed", "rolled back");
                        });
    }

    @Test
    void aSendInAReadOnlyTransactionGoesAtOnce() {
        TransactionTemplate readOnly = transaction(TransactionDefinition.PROPAGATION_REQUIRED);
        readOnly.setReadOnly(true);

        readOnly.executeWithoutResult(status -> assertGoesAtOnce(() -> send("now")));
    }

    @Test
    void aSendInASupportsScopeGoesAtOnce() {
        transaction(TransactionDefinition.PROPAGATION_SUPPORTS)
                .executeWithoutResult(status -> assertGoesAtOnce(() -> send("now")));
    }

    @Test
    void aSendWhileTheTransactionIsSuspendedGoesAtOnce() {
        rollBack(() -> transaction(TransactionDefinition.PROPAGATION_NOT_SUPPORTED)
                .executeWithoutResult(status -> assertGoesAtOnce(() -> send("now"))));
    }

    @Test
    void aSendWithCorrelationDataGoesAtOnce() {
        CorrelationData correlation = new CorrelationData();

        rollBack(() -> {
            assertGoesAtOnce(() -> template.convertAndSend("", queue, "now", correlation));
            assertThat(correlation.getFuture()).isCompletedWithValueMatching(Boot::isAck);
        });
    }

    @Test
    void publishNowGoesAtOnce() {
        rollBack(() -> assertGoesAtOnce(
                () -> application().publisher().publishNow("", queue, "now").join()));
    }

    private void assertGoesAtOnce(Runnable send) {
        send.run();
        assertThat(bodies(queue)).containsExactly("now");
    }
}
