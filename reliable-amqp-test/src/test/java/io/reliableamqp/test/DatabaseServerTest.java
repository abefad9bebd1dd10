package io.reliableamqp.test;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;

class DatabaseServerTest {

    @Test
    void postgresKeepsACommitThroughAKill() {
        keepsACommitThroughAKill(PostgresServer.start(), "show fsync", "on");
    }

    @Test
    void mariaDbKeepsACommitThroughAKill() {
        keepsACommitThroughAKill(MariaDbServer.start(), "select @@innodb_flush_log_at_trx_commit", "1");
    }

    private static void keepsACommitThroughAKill(DatabaseServer database, String syncQuery, String syncs) {
        try (database) {
            assertThat(database.sql(syncQuery)).isEqualTo(syncs);
            database.sql("create table kept (id int); insert into kept values (7)");

            database.kill();
            assertThatThrownBy(() -> database.sql("select 1")).hasMessageContaining("connect");
            database.restart();

            assertThat(database.sql("select id from kept")).isEqualTo("7");
        }
        assertThat(database.sandbox.folder()).doesNotExist();
    }
}
