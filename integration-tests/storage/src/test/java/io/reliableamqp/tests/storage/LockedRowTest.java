package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Relays that wait for each other's rows end in a deadlock, and its victim sends its rows again. */
@Tag("slow")
class LockedRowTest {

    /** MariaDB plans a list of a thousand ids in another way than a short one. */
    @ParameterizedTest
    @CsvSource({"H2, 9", "POSTGRESQL, 9", "MARIADB, 9", "MARIADB, 1500"})
    void aRelayDoesNotWaitForRowsThatAnotherHasLocked(Engine engine, int rows) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine));
                Connection other =
                        DriverManager.getConnection(site.place.url(), site.place.user(), site.place.password());
                Statement otherRelay = other.createStatement()) {
            Shop shop = site.shop();
            shop.outbox().stop();
            shop.commit(() -> IntStream.range(0, rows).forEach(key -> shop.send(key + ":1")));
            other.setAutoCommit(false);
            List<Integer> locked = List.of(1, 4, rows);
            for (int id : locked) {
                otherRelay.execute("select id from reliable_outbox where id = " + id + " for update");
            }

            shop.outbox().start();

            eventually(() -> assertThat(site.sql.queryForList("select id from reliable_outbox", Integer.class))
                    .containsExactlyInAnyOrderElementsOf(locked));
            other.rollback();
            assertThat(texts(site.arrivals())).hasSize(rows).doesNotHaveDuplicates();
        }
    }
}
