package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.Fault;
import io.reliableamqp.test.TcpProxy;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import javax.sql.DataSource;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.aop.MethodBeforeAdvice;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.jdbc.datasource.DriverManagerDataSource;

@Tag("slow")
class DatabaseTroubleTest {

    /** With no pool, which would slow a spinning relay down and hide it. */
    static class CountingDataSource extends DriverManagerDataSource {

        final AtomicInteger attempts = new AtomicInteger();

        CountingDataSource(Engine.Place place) {
            super(place.url(), place.user(), place.password());
        }

        @Override
        public Connection getConnection() throws SQLException {
            attempts.incrementAndGet();
            return super.getConnection();
        }
    }

    /** The relay uses no transaction manager, so JPA would add nothing. */
    @ParameterizedTest
    @EnumSource(Engine.class)
    void anOutageNeitherSpinsNorFloodsTheLog(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine));
                Log log = new Log()) {
            TcpProxy database = site.closing(TcpProxy.to(site.place.port()));
            CountingDataSource source = new CountingDataSource(site.place.through(database.port()));
            Shop shop = site.start(List.of(source), Site.OUTBOX).bean(Shop.class);
            shop.outbox().stop();
            shop.order("waits");

            try (Fault down = database.refuse()) {
                int before = source.attempts.get();
                long began = System.nanoTime();
                shop.outbox().start();
                eventually(() -> assertThat(source.attempts).hasValueGreaterThan(before + 1));
                long seconds = Duration.ofNanos(System.nanoTime() - began).toSeconds();
                assertThat(source.attempts.get() - before).isLessThanOrEqualTo((int) seconds + 1);
            }

            assertThat(texts(site.arrivals())).containsExactly("waits");
            eventually(() -> assertThat(log.containing("relay works again")).hasSize(1));
            assertThat(log.containing("relay failed")).hasSize(1);
        }
    }

    static class Forwarder {

        private final Shop shop;

        Forwarder(Shop shop) {
            this.shop = shop;
        }

        @ReliableListener(queue = "${q}.in", idempotent = true, concurrency = 4)
        void on(String text) {
            shop.save(text);
            shop.send(text);
        }
    }

    @ParameterizedTest
    @EnumSource(Stack.class)
    void aPoolOfTwoConnectionsDoesNotDeadlock(Stack stack) throws Exception {
        try (Site site = new Site(stack)) {
            Shop shop = site.start(
                            List.of(Forwarder.class), Site.OUTBOX, "spring.datasource.hikari.maximum-pool-size=2")
                    .bean(Shop.class);

            Threads.together(
                    4,
                    thread -> IntStream.range(0, 25)
                            .forEach(number ->
                                    shop.commit(() -> shop.send("", site.queue + ".in", thread + ":" + number))));

            assertThat(texts(site.wire.take(site.queue, 100))).doesNotHaveDuplicates();
            assertThat(site.count("entry")).isEqualTo(100);
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void switchingTheOutboxOffWithRowsLeftSaysSoAndSendsThem(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine));
                Log log = new Log()) {
            Shop shop = site.shop();
            shop.outbox().stop();
            shop.commit(() -> IntStream.range(0, 7).forEach(number -> shop.send("left")));

            site.start(List.of());

            eventually(() -> assertThat(log.containing("ERROR reliable_outbox holds 7 unsent messages"))
                    .hasSize(1));
            assertThat(site.arrivals()).hasSize(7);
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void leftoverRowsAreFoundInASchemaThatThePrefixNames(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            site.sql.execute("create schema " + site.queue + "_left");
            String prefix = "reliable-amqp.jdbc.table-prefix=" + site.queue + "_left.amqp_";
            Shop shop = site.shop(prefix);
            shop.outbox().stop();
            shop.order("left");

            site.start(List.of(), prefix);

            assertThat(texts(site.wire.take(site.queue, 1))).containsExactly("left");
        }
    }

    @ParameterizedTest
    @EnumSource(names = {"POSTGRESQL", "MARIADB"})
    void rowsLockedByARelayWhoseMachineVanishedAreSentByAnother(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            AtomicBoolean vanishing = new AtomicBoolean();
            CompletableFuture<Void> vanished = new CompletableFuture<>();
            CompletableFuture<Void> testEnded = new CompletableFuture<>();
            DataSource source =
                    new DriverManagerDataSource(site.place.url(), site.place.user(), site.place.password()) {
                        @Override
                        public Connection getConnection() throws SQLException {
                            ProxyFactory connection = new ProxyFactory(super.getConnection());
                            connection.addAdvice((MethodBeforeAdvice) (method, arguments, target) -> {
                                // To the database, a vanished machine is an open session that says nothing more.
                                if (vanishing.get()
                                        && method.getName().equals("commit")
                                        && site.wire.depth(site.queue) > 0) {
                                    vanished.complete(null);
                                    testEnded.join();
                                }
                            });
                            return (Connection) connection.getProxy();
                        }
                    };
            Shop first = site.start(List.of(source), Site.OUTBOX, "reliable-amqp.publisher.timeout=1s")
                    .bean(Shop.class);
            site.closing(() -> testEnded.complete(null));
            first.outbox().stop();
            first.order("locked");
            vanishing.set(true);
            first.outbox().start();
            vanished.join();

            site.shop();

            assertThat(texts(site.arrivals())).containsOnly("locked");
        }
    }
}
