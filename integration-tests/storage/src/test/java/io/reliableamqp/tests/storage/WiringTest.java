package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.mockito.Mockito.RETURNS_DEEP_STUBS;
import static org.mockito.Mockito.mock;
import static org.mockito.Mockito.when;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.SendOptions;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.tests.support.App;
import jakarta.annotation.PostConstruct;
import java.util.List;
import javax.sql.DataSource;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.context.SmartLifecycle;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Primary;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.support.JdbcTransactionManager;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.TransactionTemplate;

/** What does not depend on the kind of database. */
class WiringTest {

    private Site site;

    @BeforeEach
    void open() throws Exception {
        site = new Site(Stack.H2_JDBC);
    }

    @AfterEach
    void close() throws Exception {
        site.close();
    }

    @Test
    void anApplicationThatUsesNeitherGetsNoTable() {
        site.start(List.of()).context().getBeansOfType(Object.class);

        assertThat(site.count("information_schema.tables where table_name like 'RELIABLE%'"))
                .isZero();
    }

    @Test
    void tablesAreCheckedAfterFlywayEvenWithLazyBeans() {
        App app = site.start(
                List.of(TablesTest.Pinned.class),
                "reliable-amqp.outbox.enabled=yes",
                "reliable-amqp.jdbc.initialize-schema=never",
                "spring.main.lazy-initialization=true",
                "spring.flyway.enabled=true",
                "spring.flyway.baseline-on-migrate=true",
                "spring.flyway.baseline-version=0",
                "spring.flyway.locations=classpath:migrations/h2");

        assertThat(app.bean(Shop.class).outbox().isRunning()).isTrue();
        site.wire.sendAll(site.queue + ".in", List.of("lazy"));
        eventually(() -> assertThat(site.entries("lazy")).isOne());
    }

    static class EarlyAndLate implements SmartLifecycle {

        private final Shop shop;

        EarlyAndLate(Shop shop) {
            this.shop = shop;
        }

        @PostConstruct
        void created() {
            // Without the outbox this would fail.
            shop.commit(() -> shop.send("amq.topic", "nobody", "early"));
        }

        @Override
        public void start() {}

        @Override
        public void stop() {
            shop.order("late");
        }

        @Override
        public boolean isRunning() {
            return true;
        }
    }

    @Test
    void aSendDuringStartUpIsARowAndOneDuringShutdownStillGoesOut() {
        App app = site.start(List.of(EarlyAndLate.class), Site.OUTBOX);
        app.bean(Shop.class).send("connected");

        app.close();

        assertThat(site.count("reliable_outbox where routing_key = 'nobody'")).isOne();
        assertThat(texts(site.wire.take(site.queue, 2))).containsExactly("connected", "late");
    }

    @Test
    void aSavepointOrAnInnerTransactionDecidesOnlyItsOwnSends() {
        Shop shop = site.shop();

        shop.commit(() -> {
            shop.send("k:1");
            with(shop, TransactionDefinition.PROPAGATION_NESTED).executeWithoutResult(nested -> {
                shop.send("undone");
                nested.setRollbackOnly();
            });
        });
        shop.transactions.executeWithoutResult(outer -> {
            shop.send("undone");
            with(shop, TransactionDefinition.PROPAGATION_REQUIRES_NEW).executeWithoutResult(inner -> shop.send("k:2"));
            outer.setRollbackOnly();
        });

        assertThat(texts(site.arrivals())).containsExactly("k:1", "k:2");
    }

    @Test
    void theKeyOptionAndTheKeyHeaderShareOneOrder() {
        Shop shop = site.shop();

        shop.commit(() -> {
            shop.send("amq.topic", site.queue, "k:1");
            shop.rabbit.convertAndSend("", site.queue, "k:2", SendOptions.key("k"));
            shop.send("no key");
        });

        assertThat(texts(site.wire.take(site.queue, 1))).containsExactly("no key");
        eventually(() -> assertThat(shop.outbox().stuck(1)).hasSize(1));
        site.wire.bind(site.queue, "amq.topic", site.queue);
        shop.outbox().retryAll();
        assertThat(texts(site.arrivals())).containsExactly("k:1", "k:2");
    }

    private static TransactionTemplate with(Shop shop, int propagation) {
        TransactionTemplate template = new TransactionTemplate(shop.transactions.getTransactionManager());
        template.setPropagationBehavior(propagation);
        return template;
    }

    static class Seconds {

        @Bean
        @Primary
        JdbcTransactionManager transactionManager(DataSource source) {
            return new JdbcTransactionManager(source);
        }

        @Bean
        JdbcTransactionManager secondManager() {
            return new JdbcTransactionManager(new DriverManagerDataSource("jdbc:h2:mem:"));
        }

        @Bean(defaultCandidate = false)
        RabbitTemplate secondTemplate(CachingConnectionFactory first) {
            return new RabbitTemplate(new CachingConnectionFactory(first.getRabbitConnectionFactory()));
        }
    }

    @Test
    void onlyThePrimaryManagersSendsToThePrimaryBrokerBecomeRows() {
        App app = site.start(List.of(Seconds.class), Site.OUTBOX);
        Shop shop = app.bean(Shop.class);
        var second = new TransactionTemplate(app.context().getBean("secondManager", JdbcTransactionManager.class));
        RabbitTemplate otherBroker = app.context().getBean("secondTemplate", RabbitTemplate.class);
        site.closing(otherBroker.getConnectionFactory()::resetConnection);

        assertThatThrownBy(() -> second.executeWithoutResult(status -> shop.send("amq.topic", "nobody", "x")))
                .isInstanceOf(UnroutableException.class);
        assertThatThrownBy(() -> shop.commit(() -> {
                    shop.send("rolled back with it");
                    otherBroker.convertAndSend("amq.topic", "nobody", "x");
                }))
                .isInstanceOf(UnroutableException.class);
        assertThat(site.arrivals()).isEmpty();
    }

    static class Transactional {

        private final Shop shop;

        Transactional(Shop shop) {
            this.shop = shop;
        }

        @ReliableListener(queue = "${q}.in", transactional = true, maxAttempts = 1)
        void on(String text) {
            shop.order("committed");
            shop.send("dropped");
            throw new IllegalStateException(text);
        }
    }

    @Test
    void inATransactionalListenerWhatCommittedWithTheDataIsSent() {
        site.start(List.of(Transactional.class), Site.OUTBOX);

        site.wire.sendAll(site.queue + ".in", List.of("1"));

        site.wire.take(site.queue + ".in.dlq");
        assertThat(texts(site.arrivals())).containsExactly("committed");
    }

    @Test
    void aManagerOfAnotherDataSourceStopsStartUp() {
        var stranger = new JdbcTransactionManager(new DriverManagerDataSource("jdbc:h2:mem:"));

        assertThatThrownBy(() -> site.start(List.of(stranger), Site.OUTBOX))
                .hasMessageContaining("does not manage the primary DataSource");
    }

    static class Unseen {

        @Bean
        JdbcTransactionManager transactionManager(DataSource source) {
            JdbcTransactionManager manager = new JdbcTransactionManager(source);
            manager.setTransactionSynchronization(JdbcTransactionManager.SYNCHRONIZATION_NEVER);
            return manager;
        }
    }

    @Test
    void aManagerWhoseTransactionsWouldBypassTheOutboxStopsStartUp() {
        assertThatThrownBy(() -> site.start(List.of(Unseen.class), Site.OUTBOX))
                .hasMessageContaining("would bypass it");
    }

    @Test
    void anUnsupportedDatabaseStopsStartUp() throws Exception {
        DataSource oracle = mock(DataSource.class, RETURNS_DEEP_STUBS);
        when(oracle.getConnection().getMetaData().getDatabaseProductName()).thenReturn("Oracle");

        assertThatThrownBy(() -> site.start(List.of(oracle), Site.OUTBOX))
                .hasMessageContaining("do not support the database 'Oracle'");
    }
}
