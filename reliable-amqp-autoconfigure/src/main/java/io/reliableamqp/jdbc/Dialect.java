package io.reliableamqp.jdbc;

import io.reliableamqp.support.SetupException;
import java.util.Locale;
import org.springframework.core.io.ClassPathResource;

/** The few statements that differ between databases. */
enum Dialect {
    /**
     * An outbox is empty one minute and huge the next, so its statistics mislead the planner: it is left no choice but
     * to walk an index. A commit of ours that a crash loses only repeats work, so it need not wait for the disk.
     */
    POSTGRESQL(
            "set transaction isolation level read committed; set local enable_seqscan = off;"
                    + " set local enable_bitmapscan = off; set local enable_sort = off; set local jit = off;"
                    + " set local synchronous_commit = off",
            "insert into %s on conflict do nothing"),

    /** At its default isolation level, our gap locks would hold up the application's inserts. */
    MYSQL("set transaction isolation level read committed", "insert ignore into %s"),

    H2("", "insert into %s");

    /** Opens a transaction of our own. */
    final String preamble;

    /** Inserts nothing if the key exists, or else throws in a way that leaves the transaction usable. */
    final String insertIfAbsent;

    Dialect(String preamble, String insertIfAbsent) {
        this.preamble = preamble;
        this.insertIfAbsent = insertIfAbsent;
    }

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

    String using(String index) {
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

    /** The id of the oldest row with the key of outbox row {@code o}, in one step of the key's index. */
    String headOfKey() {
        // Given an equality, PostgreSQL may walk the primary key instead. The others need one.
        return "(select e.id from reliable_outbox e%s where e.key_hash %s o.key_hash order by e.key_hash, e.id limit 1)"
                .formatted(using("reliable_outbox_key"), this == POSTGRESQL ? ">=" : "=");
    }
}
