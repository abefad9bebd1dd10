package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.publish.OutboundMessage.Routing;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.springframework.boot.diagnostics.FailureAnalyzer;
import org.springframework.core.io.ClassPathResource;
import org.springframework.core.io.support.SpringFactoriesLoader;

/** The tables are a stored format: what release 0.1 wrote must always work. */
class TablesTest {

    private static final String NEVER = "reliable-amqp.jdbc.initialize-schema=never";

    /** SHA-256 of "pinned", a zero byte and "seen". */
    private static final byte[] RECORD =
            HexFormat.of().parseHex("8bdc983306cb2fadde593960b10839f6303f06b5521f004aa87c5619e4e98143");

    /** The first eight bytes of the SHA-256 of "k". */
    private static final long KEY = 0x8254c329a92850f6L;

    /** An AMQP content header with delivery mode 2 and the message id "m1". */
    private static final byte[] PROPERTIES = HexFormat.of().parseHex("003c00000000000000000000108002026d31");

    static class Pinned {

        private final Shop shop;

        Pinned(Shop shop) {
            this.shop = shop;
        }

        @ReliableListener(id = "pinned", queue = "${q}.in", idempotent = true)
        void on(String text) {
            shop.save(text);
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void tablesAndRowsOfTheFirstReleaseWork(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            assertThat(shipped("outbox", engine) + shipped("inbox", engine)).isEqualTo(firstRelease(engine));
            site.sql.batchUpdate(firstRelease(engine).strip().split(";"));
            String insert = "insert into reliable_outbox (key_hash, created_at, exchange, routing_key, routing,"
                    + " properties, body) values (?, 1, '', ?, 'REQUIRED', ?, ?)";
            site.sql.update(insert, KEY, site.queue, new byte[] {1}, "damaged".getBytes(UTF_8));
            site.sql.update(insert, null, site.queue, PROPERTIES, "old".getBytes(UTF_8));
            site.sql.update("insert into reliable_inbox values (?, 'pinned', ?)", RECORD, System.currentTimeMillis());

            Shop shop = site.start(List.of(Pinned.class), Site.OUTBOX, NEVER).bean(Shop.class);
            shop.order("k:1");
            site.wire.sendAll(site.queue + ".in", List.of("seen", "new"));

            Delivery old = site.wire.take(site.queue);
            assertThat(Wire.text(old)).isEqualTo("old");
            assertThat(old.getProperties().getMessageId()).isEqualTo("m1");
            assertThat(site.count("reliable_outbox where key_hash = " + KEY)).isEqualTo(2);
            eventually(() -> assertThat(site.entries("new")).isOne());
            assertThat(site.entries("seen")).isZero();
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void aMissingTableStopsStartUpWithTheStatementToRun(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            String byDefault = engine == Engine.H2 ? NEVER : "reliable-amqp.jdbc.initialize-schema=embedded";

            assertThatThrownBy(() -> site.shop(byDefault)).hasMessageContaining(shipped("outbox", engine));
            assertThatThrownBy(() -> site.start(List.of(Pinned.class), byDefault))
                    .hasMessageContaining(shipped("inbox", engine));
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void instancesThatStartTogetherPurgeOldRecordsAndNoOthers(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine));
                Log log = new Log()) {
            site.sql.batchUpdate(shipped("inbox", engine).strip().split(";"));
            long now = System.currentTimeMillis();
            site.sql.batchUpdate(
                    "insert into reliable_inbox values (?, 'any', ?)",
                    IntStream.range(0, 3000)
                            .mapToObj(number -> new Object[] {
                                "%032d".formatted(number).getBytes(UTF_8),
                                now - Duration.ofDays(number % 10 == 0 ? 6 : 8).toMillis()
                            })
                            .toList());

            // They also race to create the outbox's table.
            Threads.together(2, instance -> site.start(List.of(Pinned.class), Site.OUTBOX));

            eventually(() -> assertThat(site.count("reliable_inbox")).isEqualTo(300));
            assertThat(site.count("reliable_inbox where recorded_at = "
                            + (now - Duration.ofDays(6).toMillis())))
                    .isEqualTo(300);
            assertThat(log.containing("Could not purge")).isEmpty();
        }
    }

    private static String firstRelease(Engine engine) throws Exception {
        return read("migrations/" + dialect(engine) + "/V1__release_0_1.sql");
    }

    private static String shipped(String table, Engine engine) throws Exception {
        return read("io/reliableamqp/jdbc/" + table + "-" + dialect(engine) + ".sql");
    }

    private static String dialect(Engine engine) {
        return switch (engine) {
            case H2 -> "h2";
            case POSTGRESQL -> "postgresql";
            case MARIADB -> "mysql";
        };
    }

    private static String read(String resource) throws Exception {
        return new ClassPathResource(resource).getContentAsString(UTF_8);
    }

    @Test
    void theReportOfAFailedStartPrintsStatementsThatCanBePasted() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            String prefix = "reliable-amqp.jdbc.table-prefix=pasted_";
            Throwable failure =
                    assertThatThrownBy(() -> site.shop(NEVER, prefix)).actual();

            String action = SpringFactoriesLoader.forDefaultResourceLocation()
                    .load(FailureAnalyzer.class, (type, name, needsArguments) -> {})
                    .stream()
                    .map(analyzer -> analyzer.analyze(failure))
                    .filter(Objects::nonNull)
                    .findFirst()
                    .orElseThrow()
                    .getAction();
            site.sql.execute(action.substring(action.indexOf("create table")));

            site.shop(NEVER, prefix).order("sent");
            assertThat(Wire.text(site.wire.take(site.queue))).isEqualTo("sent");
        }
    }

    @Test
    void rowsAndRecordsNameTheirOriginInFormat2() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            Shop shop = site.start(List.of(Pinned.class), Site.OUTBOX, "spring.application.name=billing")
                    .bean(Shop.class);
            shop.outbox().stop();

            shop.order("kept");
            site.wire.sendAll(site.queue + ".in", List.of("new"));

            // The hashes of the virtual host "/" and of "billing". That of the address depends on the node's port.
            String origin = "auqi2cl7c1[0-9a-v]{5}";
            assertThat(site.sql.queryForObject("select routing from reliable_outbox", String.class))
                    .matches("R" + origin);
            eventually(() -> assertThat(site.sql.queryForList("select listener_id from reliable_inbox", String.class))
                    .singleElement()
                    .asString()
                    .matches("pinned@" + origin));
            assertThat(Stream.of(Routing.values()).map(routing -> routing.name().charAt(0)))
                    .as("a row keeps only the initial")
                    .doesNotHaveDuplicates();
        }
    }
}
