package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

/** A row that waits behind another must always be woken. */
class WaitingRowsTest {

    @Test
    void aKeyGoesOnWhenItsNextRowVanishesUnderAnotherRelaysLock() throws Exception {
        try (Site site = new Site(Stack.POSTGRESQL_JDBC);
                Connection other =
                        DriverManager.getConnection(site.place.url(), site.place.user(), site.place.password());
                Statement otherRelay = other.createStatement()) {
            Shop shop = site.shop();
            shop.outbox().stop();
            shop.commit(() -> List.of("k:1", "k:2", "k:3").forEach(shop::send));
            site.sql.update("update reliable_outbox set due_at = 1 where id = 2");
            site.sql.update("update reliable_outbox set due_at = ? where id = 3", Long.MAX_VALUE);
            other.setAutoCommit(false);
            otherRelay.execute("delete from reliable_outbox where id = 1");

            CompletableFuture<Void> discarded =
                    Threads.aside(() -> shop.outbox().discard(List.of(2L)));
            eventually(() -> assertThat(site.count(
                            "pg_stat_activity where wait_event_type = 'Lock' and query like '%where id in (1)%'"))
                    .isPositive());
            other.commit();
            discarded.join();
            shop.outbox().start();

            assertThat(texts(site.arrivals())).containsExactly("k:3");
        }
    }

    @Test
    void rowsLeftWaitingByADeleteByHandGoWithTheNextOfTheirKey() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            Shop shop = site.shop();
            shop.outbox().stop();
            shop.order("k:1");
            site.sql.update("update reliable_outbox set due_at = ?", Long.MAX_VALUE);
            shop.outbox().start();

            shop.order("k:2");

            assertThat(texts(site.arrivals())).containsExactly("k:1", "k:2");
        }
    }

    @Test
    void rowsLeftWaitingByADeleteByHandGoEvenIfTheirKeyGetsNoMore() throws Exception {
        try (Site site = new Site(Stack.POSTGRESQL_JDBC)) {
            Shop shop = site.shop();
            shop.outbox().stop();
            shop.commit(() -> List.of("k:1", "k:2").forEach(shop::send));
            site.sql.update("update reliable_outbox set due_at = ?", Long.MAX_VALUE);

            shop.outbox().start();

            assertThat(texts(site.arrivals())).containsExactly("k:1", "k:2");
        }
    }
}
