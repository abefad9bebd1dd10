package io.reliableamqp.jdbc;

import io.reliableamqp.support.SetupException;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import org.springframework.core.io.ClassPathResource;

/** The few statements that differ between databases. */
enum Dialect {
    POSTGRESQL,
    MYSQL,
    H2;

    static Dialect of(String product) {
        return switch (product) {
            case "PostgreSQL" -> POSTGRESQL;
            case "MySQL", "MariaDB" -> MYSQL;
            case "H2" -> H2;
            default ->
                throw new SetupException(
                        "The outbox and the inbox do not support the database '" + product + "'.",
                        "Use PostgreSQL, MySQL, MariaDB or H2, or do without reliable-amqp.outbox.enabled and"
                                + " idempotent listeners.");
        };
    }

    ClassPathResource schema(String feature) {
        return new ClassPathResource(feature + "-" + name().toLowerCase(Locale.ROOT) + ".sql", Dialect.class);
    }

    /** Sets up a transaction of our own. The idle limit frees its row locks if this machine vanishes. */
    List<String> afterBegin(Duration idleLimit) {
        return switch (this) {
            // An outbox is empty one minute and huge the next, so its statistics mislead the planner: it is left no
            // choice but an index. A commit of ours that a crash loses only repeats work, so it need not wait for the
            // disk.
            case POSTGRESQL ->
                List.of("set transaction isolation level read committed; set local enable_seqscan = off;"
                        + " set local enable_bitmapscan = off; set local enable_sort = off; set local jit = off;"
                        + " set local synchronous_commit = off;"
                        + " set local idle_in_transaction_session_timeout = " + idleLimit.toMillis());
            // At the default isolation level, our gap locks would hold up the application's inserts.
            case MYSQL ->
                List.of(
                        "set @reliable_wait_timeout = @@session.wait_timeout, session wait_timeout = "
                                + idleLimit.toSeconds(),
                        "set transaction isolation level read committed");
            case H2 -> List.of();
        };
    }

    /** Undoes what would outlast that transaction, before the connection returns to the pool. */
    List<String> afterEnd() {
        return this == MYSQL ? List.of("set session wait_timeout = @reliable_wait_timeout") : List.of();
    }

    /** Selects a text that differs between servers, databases and schemas. */
    String identity() {
        return switch (this) {
            case POSTGRESQL ->
                "select concat_ws(' ', extract(epoch from pg_postmaster_start_time()), current_database(), current_schema)";
            case MYSQL -> "select concat_ws(' ', @@hostname, @@port, database())";
            case H2 -> "select concat_ws(' ', database_path(), database(), current_schema)";
        };
    }

    String isReadOnly() {
        return switch (this) {
            case POSTGRESQL -> "select current_setting('transaction_read_only') = 'on'";
            // As text, because the variable is a number on some versions and a word on others.
            case MYSQL -> "select concat(@@global.read_only) not in ('0', 'OFF')";
            case H2 -> "select readonly()";
        };
    }

    /** Selects the quoted name of the schema in which this connection finds the table. */
    String schemaOf(String table) {
        return switch (this) {
            case POSTGRESQL ->
                "select relnamespace::regnamespace::text from pg_class where oid = '" + table + "'::regclass";
            case MYSQL -> "select concat('`', replace(database(), '`', '``'), '`')";
            case H2 -> "select quote_ident(current_schema)";
        };
    }

    /** Inserts nothing if the key exists, or else throws in a way that leaves the transaction usable. */
    String insertIfAbsent(String tableAndValues) {
        return switch (this) {
            case POSTGRESQL -> "insert into " + tableAndValues + " on conflict do nothing";
            case MYSQL -> "insert ignore into " + tableAndValues;
            case H2 -> "insert into " + tableAndValues;
        };
    }

    String indexHint(String index) {
        return this == MYSQL ? " force index (" + index + ")" : "";
    }

    /**
     * Visits no other outbox row, whose lock it would have to wait for. Despite an index hint, MySQL and MariaDB scan a
     * small table if only the id is read, and MariaDB turns a thousand ids into a join unless they are part of an "or".
     * No row has id 0, and a range in its place would lock the row after its end.
     */
    String idIsOneOf(String ids) {
        return (this == MYSQL ? "(id in (%s) or id = 0) and length(routing) >= 0" : "id in (%s)").formatted(ids);
    }
}
