package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Address;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.ListAddressResolver;
import io.reliableamqp.Outbox;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.List;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.Bean;

/** Services that share a database schema, and one service whose name or broker changes. */
class SharedTablesTest {

    private static final String OTHER_HOST = Wire.unique("vhost");
    private static final String ON_OTHER_HOST = "spring.rabbitmq.virtual-host=" + OTHER_HOST;
    private static final String BILLING = "spring.application.name=billing";
    private static final String SHIPPING = "spring.application.name=shipping";
    private static final String AGE = "update reliable_outbox set created_at = created_at - 600000";
    private static final String TO_FORMAT_1 = "update reliable_outbox set routing = 'REQUIRED'";

    @BeforeAll
    static void addVirtualHost() {
        RabbitNode.shared().ctl("add_vhost", OTHER_HOST);
        RabbitNode.shared().ctl("set_permissions", "-p", OTHER_HOST, "guest", ".*", ".*", ".*");
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void aRowGoesOnlyToTheVirtualHostThatItWasWrittenFor(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            Wire other = otherHost(site);
            Shop first = site.shop();
            first.outbox().stop();
            List<String> ofFirst = numbered(0, 300);
            first.commit(() -> ofFirst.forEach(first::send));

            Shop second = site.shop(ON_OTHER_HOST);
            List<String> ofSecond = numbered(300, 600);
            second.commit(() -> ofSecond.forEach(second::send));

            assertThat(texts(other.take(site.queue, 300))).containsExactlyInAnyOrderElementsOf(ofSecond);
            first.outbox().start();
            List<String> arrived = texts(site.arrivals());
            assertThat(arrived).hasSameElementsAs(ofFirst);
            Site.assertFirstArrivedInOrder(arrived);
            assertThat(other.depth(site.queue)).isZero();
        }
    }

    static class Addressed {
        @Bean
        CachingConnectionFactory factory(@Value("${address}") String address) {
            CachingConnectionFactory factory =
                    new CachingConnectionFactory(RabbitNode.shared().connectionFactory());
            factory.setAddresses(address);
            return factory;
        }
    }

    @ParameterizedTest
    @CsvSource({"H2, billing, DOWN", "POSTGRESQL, billing, DOWN", "MARIADB, billing, DOWN", "H2, shipping, UP"})
    void rowsOfANamesakeElsewhereOrOfAnotherNameWaitAndHealthSaysSo(Engine engine, String name, String status)
            throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            String here = "address=127.0.0.1:" + site.node.port();
            String there =
                    "address=127.0.0.1:" + site.closing(site.node.proxy()).port();
            Shop writer = site.start(List.of(Addressed.class), Site.OUTBOX, BILLING, here)
                    .bean(Shop.class);
            writer.outbox().stop();
            writer.order("waiting");
            site.sql.update(AGE);

            App app = site.start(
                    List.of(Addressed.class),
                    Site.OUTBOX,
                    "spring.application.name=" + name,
                    name.equals("billing") ? there : here);
            app.bean(Shop.class).order("own");

            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo("own");
            Outbox outbox = app.bean(Outbox.class);
            assertThat(outbox.countStuck()).isOne();
            String error = outbox.stuck(1).get(0).error();
            eventually(
                    () -> assertThat(Boot.health(app).getDetails().toString()).contains(error));
            assertThat(Boot.health(app).getStatus().getCode()).isEqualTo(status);

            site.sql.update(error.substring(error.indexOf("update ")));
            assertThat(texts(site.arrivals())).containsExactly("waiting");
            eventually(() -> assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP"));
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void rowsThatNobodySendsAreListedAsStuckWithTheStatementThatHandsThemOver(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine));
                Log log = new Log()) {
            Shop before = site.shop(ON_OTHER_HOST);
            before.outbox().stop();
            before.commit(() -> List.of("k:1", "k:2").forEach(before::send));
            site.sql.update(AGE);

            Outbox outbox = site.shop().outbox();

            assertThat(outbox.backlog().rows()).isEqualTo(2);
            assertThat(outbox.stuck(10)).hasSize(2);
            String error = outbox.stuck(1).get(0).error();
            eventually(() ->
                    assertThat(log.containing(error)).singleElement().asString().startsWith("ERROR"));
            site.sql.update(error.substring(error.indexOf("update ")));
            assertThat(texts(site.arrivals())).containsExactly("k:1", "k:2");
        }
    }

    @Test
    void rowsOfFormat1AreLeftWhileTheirWriterIsAtWork() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            Shop writer = site.shop(with(site.closing(site.node.proxy()).properties(), BILLING));
            writer.outbox().stop();
            writer.order("old");
            site.sql.update(AGE);
            writer.order("recent");
            site.sql.update(TO_FORMAT_1);

            Shop shop = site.shop(BILLING);
            shop.order("own");

            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo("own");
            eventually(() -> assertThat(site.count("reliable_outbox")).isEqualTo(2));
            site.sql.update("update reliable_outbox set created_at = ?", System.currentTimeMillis() - 29_000);
            shop.outbox().stop();
            shop.outbox().start();
            assertThat(texts(site.arrivals())).containsExactlyInAnyOrder("old", "recent");
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void rowsOfFormat1InATableThatIsEvidentlySharedWaitToBeHandedOver(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            Shop other = site.shop(ON_OTHER_HOST);
            other.outbox().stop();
            other.order("whose");
            site.sql.update(TO_FORMAT_1);
            other.order("the other's");
            site.sql.update(AGE);

            Shop shop = site.shop();
            shop.order("own");

            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo("own");
            assertThat(shop.outbox().stuck(10)).hasSize(2);
            String error = shop.outbox().stuck(1).get(0).error();
            site.sql.update(error.substring(error.indexOf("update ")));
            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo("whose");
        }
    }

    @ParameterizedTest
    @CsvSource({"true, false, DOWN", "false, false, UP", "false, true, DOWN"})
    void healthIsDownOnlyForRowsThatMayBeOursAndThatNoRelaySends(boolean outboxIsOn, boolean haveOrigin, String status)
            throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            Shop before = site.shop(ON_OTHER_HOST, BILLING);
            before.outbox().stop();
            before.order("left");
            if (!haveOrigin) {
                site.sql.update(TO_FORMAT_1);
            }
            site.sql.update(AGE);
            before.order("recent");

            App app = site.start(List.of(), BILLING, "reliable-amqp.outbox.enabled=" + outboxIsOn);

            eventually(
                    () -> assertThat(Boot.health(app).getDetails().get(status.equals("UP") ? "warnings" : "problems"))
                            .asString()
                            .contains("is not being sent", "update "));
            assertThat(Boot.health(app).getStatus().getCode()).isEqualTo(status);
            site.sql.update("delete from reliable_outbox");
            eventually(() -> assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP"));
        }
    }

    @Test
    @Tag("slow")
    void rowsThatAnOlderInstanceLeavesAfterTheOutboxWasSwitchedOffAreSent() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            Shop older = site.shop();
            older.outbox().stop();
            site.start(List.of());
            steadily(
                    Duration.ofMillis(500),
                    () -> assertThat(site.count("reliable_outbox")).isZero());

            older.order("left");

            assertThat(texts(site.arrivals())).containsExactly("left");
        }
    }

    static class Resolved {
        @Bean
        CachingConnectionFactory factory(@Value("${port}") int port) {
            CachingConnectionFactory factory =
                    new CachingConnectionFactory(RabbitNode.shared().connectionFactory());
            factory.setAddressResolver(new ListAddressResolver(List.of(new Address("127.0.0.1", port))));
            factory.setPort(port);
            return factory;
        }
    }

    @Test
    void withAnAddressResolverARowBelongsToItsApplicationAtAnyAddress() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            String here = "port=" + site.node.port();
            for (String name : List.of(SHIPPING, BILLING)) {
                Shop writer = site.start(List.of(Resolved.class), Site.OUTBOX, name, here)
                        .bean(Shop.class);
                writer.outbox().stop();
                writer.order(name);
            }

            site.start(
                    List.of(Resolved.class),
                    Site.OUTBOX,
                    BILLING,
                    "port=" + site.closing(site.node.proxy()).port());

            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo(BILLING);
            eventually(() -> assertThat(site.count("reliable_outbox")).isOne());
        }
    }

    static class Handler {

        private final Shop shop;

        Handler(Shop shop) {
            this.shop = shop;
        }

        @ReliableListener(id = "orders", queue = "${q}.${in}", idempotent = true, concurrency = 1)
        void on(String text) {
            shop.save(text + " by " + shop.context.getEnvironment().getProperty("spring.application.name"));
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void oneServicesInboxRecordDoesNotHideTheMessageFromAnother(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            App billing = site.start(List.of(Handler.class), BILLING, "in=billing");
            site.wire.sendAll(site.queue + ".billing", List.of("m"));
            eventually(() -> assertThat(site.entries("m by billing")).isOne());
            billing.close();

            site.start(List.of(Handler.class), SHIPPING, "in=shipping");
            site.start(List.of(Handler.class), "spring.application.name=renamed", "in=billing");
            site.wire.sendAll(site.queue + ".shipping", List.of("m", "m", "last"));
            site.wire.sendAll(site.queue + ".billing", List.of("m", "last"));

            eventually(() ->
                    assertThat(site.count("entry where text like 'last%'")).isEqualTo(2));
            assertThat(site.entries("m by shipping")).isOne();
            assertThat(site.entries("m by renamed")).isZero();
        }
    }

    @ParameterizedTest
    @CsvSource({"1h, 7d, 2", "7d, 30d, 29"})
    @Tag("slow")
    void eachServicesRecordsAreKeptForItsOwnRetention(String shorter, String longer, int days) throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            String retention = "reliable-amqp.jdbc.inbox-retention=";
            Supplier<App> billing =
                    () -> site.start(List.of(Handler.class), BILLING, "in=billing", retention + shorter);
            App first = billing.get();
            site.start(List.of(Handler.class), SHIPPING, "in=shipping", retention + longer);
            site.wire.sendAll(site.queue + ".billing", List.of("both", "billed"));
            eventually(() -> assertThat(site.entries("billed by billing")).isOne());
            site.wire.sendAll(site.queue + ".shipping", List.of("both", "shipped"));
            eventually(() -> assertThat(site.entries("shipped by shipping")).isOne());
            first.close();
            site.sql.update(
                    "update reliable_inbox set recorded_at = recorded_at - ?",
                    Duration.ofDays(days).toMillis());

            var unused = billing.get();
            eventually(() -> assertThat(site.count("reliable_inbox")).isLessThan(4));
            site.wire.sendAll(site.queue + ".shipping", List.of("both", "shipped", "last"));

            eventually(() -> assertThat(site.entries("last by shipping")).isOne());
            assertThat(site.count("entry where text like '% by shipping'")).isEqualTo(3);
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void aPrefixMayNameASchema(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            String schema = Wire.unique("billing");
            site.sql.execute("create schema " + schema);
            String prefix = "reliable-amqp.jdbc.table-prefix=" + schema + ".amqp_";
            Shop shop = site.start(List.of(Handler.class), Site.OUTBOX, prefix, "in=in")
                    .bean(Shop.class);
            shop.outbox().stop();

            shop.commit(() -> List.of("k:1", "k:2").forEach(shop::send));
            site.wire.sendAll(site.queue + ".in", List.of("m"));

            assertThat(site.count(schema + ".amqp_outbox")).isEqualTo(2);
            eventually(() -> assertThat(site.count(schema + ".amqp_inbox")).isOne());
            shop.outbox().start();
            assertThat(texts(site.wire.take(site.queue, 2))).containsExactly("k:1", "k:2");
            eventually(() -> assertThat(site.count(schema + ".amqp_outbox")).isZero());
        }
    }

    @Test
    void aPrefixThatIsNoPlainNameStopsStartUp() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            assertThatThrownBy(() -> site.shop("reliable-amqp.jdbc.table-prefix=my tables_"))
                    .hasStackTraceContaining("billing.reliable_");
        }
    }

    /** With a queue of the same name as the site's, so that a misdirected row would be delivered. */
    private static Wire otherHost(Site site) throws Exception {
        ConnectionFactory factory = site.node.connectionFactory();
        factory.setVirtualHost(OTHER_HOST);
        Wire wire = site.closing(new Wire(factory));
        wire.queue(site.queue, "x-queue-type", "classic");
        return wire;
    }

    private static List<String> numbered(int from, int to) {
        return IntStream.range(from, to)
                .mapToObj(number -> number % 20 + ":" + number)
                .toList();
    }

    private static String[] with(String[] settings, String more) {
        return Stream.concat(Stream.of(settings), Stream.of(more)).toArray(String[]::new);
    }
}
