package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.stream.IntStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Judged by the rows that the database says it read, which H2 does not count. */
class BacklogTest {

    private static final int ROWS = 16_384;

    @ParameterizedTest
    @EnumSource(names = {"POSTGRESQL", "MARIADB"})
    void aBlockedKeysBacklogIsNotReadAgainForEachMessageOfAnotherKey(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            Shop shop = site.shop();
            shop.outbox().stop();
            shop.commit(() -> shop.send("amq.topic", "nobody", "blocked:0"));
            String columns = "key_hash, created_at, exchange, routing_key, routing, properties, body";
            for (int rows = 1; rows < ROWS; rows *= 2) {
                site.sql.update(
                        "insert into reliable_outbox (" + columns + ") select " + columns + " from reliable_outbox");
            }
            shop.outbox().start();
            // Not a count of the rest, which would read them all.
            eventually(() -> assertThat(site.sql.queryForList(
                            "select due_at from reliable_outbox order by id desc limit 1", Long.class))
                    .containsExactly(Long.MAX_VALUE));

            IntStream.range(0, 50).forEach(number -> {
                shop.commit(() -> IntStream.range(0, 2).forEach(twice -> shop.send("other:" + number)));
                site.wire.take(site.queue, 2);
            });
            shop.context.close();

            // Copying them and setting them aside read each a few times. Once per message would be fifty more.
            eventually(() -> assertThat(site.sql.queryForObject(rowsRead(engine), Long.class))
                    .isPositive());
            long read = site.sql.queryForObject(rowsRead(engine), Long.class);
            assertThat(read).isLessThan(15L * ROWS);
        }
    }

    /** Zero until the statistics, which come late, include the last delete. */
    private static String rowsRead(Engine engine) {
        return engine == Engine.POSTGRESQL
                ? "select case when n_tup_del = 100 then seq_tup_read + idx_tup_fetch else 0 end from pg_stat_user_tables"
                        + " where schemaname = current_schema and relname = 'reliable_outbox'"
                : "select rows_read from information_schema.table_statistics"
                        + " where table_schema = database() and table_name = 'reliable_outbox'";
    }
}
