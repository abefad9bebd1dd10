package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.config.AbstractRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.config.DirectRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.transaction.support.TransactionTemplate;

class JdbcTransactionTest extends HeldSendsContract {

    @AutoClose
    private static final App APP = startOnDatabase("without-jpa");

    @Override
    App application() {
        return APP;
    }

    @Override
    String table() {
        return "jdbc_note";
    }

    @Override
    void insert(String name) {
        jdbc.update("insert into jdbc_note values (?, ?)", unique("id"), name);
    }

    /** Spring's JPA support has no savepoints with Hibernate. */
    @Test
    void aSavepointRollbackDropsOnlyTheSendsAfterIt() {
        TransactionTemplate nested = transaction(TransactionDefinition.PROPAGATION_NESTED);

        commit(() -> {
            send("before");
            nested.executeWithoutResult(status -> {
                send("dropped");
                nested.executeWithoutResult(deeper -> send("dropped with its parent"));
                status.setRollbackOnly();
            });
            nested.executeWithoutResult(status -> send("kept"));
            assertThat(wire.depth(queue)).isZero();
            send("after");
        });

        assertThat(bodies(queue)).containsExactly("before", "kept", "after");
    }

    @Test
    void aTransactedTemplateFollowsTheDatabaseTransaction() {
        template.setChannelTransacted(true);
        closing(() -> template.setChannelTransacted(false));

        rollBack(() -> send("dropped"));
        commit(() -> send("kept"));
        assertThatThrownBy(() -> commit(() -> {
                    insert(queue);
                    template.convertAndSend(unique("nowhere"), "lost");
                }))
                .isInstanceOf(UnroutableException.class);

        assertThat(bodies(queue)).containsExactly("kept");
        assertThat(rows()).isZero();
    }

    static class Saving {
        private final JdbcTemplate jdbc;
        private final RabbitTemplate template;

        Saving(JdbcTemplate jdbc, RabbitTemplate template) {
            this.jdbc = jdbc;
            this.template = template;
        }

        @Transactional
        @ReliableListener(queue = "${q}")
        public void on(String text) {
            jdbc.update("insert into jdbc_note values (?, ?)", text, text);
            template.convertAndSend(text + ".out", text);
            if (text.startsWith("bad")) {
                throw new IllegalStateException("bad");
            }
        }
    }

    @Test
    void aTransactionalListenerBeanIsCalledThroughItsProxy() {
        String good = unique("good");
        String bad = unique("bad");
        classic(good + ".out", Map.of());
        classic(bad + ".out", Map.of());
        closing(app(DATABASE.properties()).with("without=${without-jpa}").start(Saving.class));

        send(good);
        send(bad);

        assertThat(Wire.text(wire.take(dlq))).isEqualTo(bad);
        assertThat(jdbc.queryForList("select name from jdbc_note", String.class))
                .contains(good)
                .doesNotContain(bad);
        assertThat(bodies(good + ".out")).containsExactly(good);
        assertThat(bodies(bad + ".out")).isEmpty();
    }

    @Configuration(proxyBeanMethods = false)
    static class InTheContainersTransaction {
        final List<Long> runs = new CopyOnWriteArrayList<>();
        final Set<String> consumerTags = ConcurrentHashMap.newKeySet();

        @Autowired
        RabbitTemplate template;

        @Bean
        static AbstractRabbitListenerContainerFactory<?> inTransaction(
                ConnectionFactory connections,
                PlatformTransactionManager transactions,
                @Value("${direct}") boolean direct) {
            AbstractRabbitListenerContainerFactory<?> factory =
                    direct ? new DirectRabbitListenerContainerFactory() : new SimpleRabbitListenerContainerFactory();
            factory.setConnectionFactory(connections);
            factory.setTransactionManager(transactions);
            return factory;
        }

        @RabbitListener(queues = "${q}", containerFactory = "inTransaction")
        void on(String text, @Header(AmqpHeaders.CONSUMER_TAG) String consumerTag) {
            consumerTags.add(consumerTag);
            runs.add(System.nanoTime());
            template.convertAndSend(text, text);
        }
    }

    /** A restart of the consumer would count against the delivery limit of every prefetched message. */
    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void aSendThatFailsAtAPlainContainersCommitNeitherSpinsNorRestartsTheConsumer(boolean direct) {
        String out = unique("out");
        InTheContainersTransaction listener = closing(app(DATABASE.properties())
                        .with("without=${without-jpa}", "direct=" + direct)
                        .start(InTheContainersTransaction.class))
                .bean(InTheContainersTransaction.class);

        send(out);

        eventually(() -> assertThat(listener.runs).hasSizeGreaterThan(1));
        assertThat(Duration.ofNanos(listener.runs.get(1) - listener.runs.get(0)))
                .isGreaterThan(Duration.ofMillis(900));
        assertThat(listener.consumerTags).hasSize(1);
        assertThat(log.with("WARN", queue, "SendOptions.allowUnroutable()")).isNotEmpty();
        assertThat(Wire.text(wire.take(classic(out, Map.of())))).isEqualTo(out);
    }
}
