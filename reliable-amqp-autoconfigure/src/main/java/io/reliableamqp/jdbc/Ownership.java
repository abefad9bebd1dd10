package io.reliableamqp.jdbc;

import java.time.Duration;
import org.springframework.jdbc.core.JdbcTemplate;

/**
 * Which outbox rows this application sends. Those that name it are certain. Those of format 1 are its own from before an
 * upgrade, or else another service's. So it adopts them only once their writer has fallen silent, and never in a table
 * in which it has seen a row for another broker or virtual host.
 */
final class Ownership {

    /** A writer's own relay sends a row within moments. */
    private static final Duration SILENCE = Duration.ofSeconds(30);

    private static final Duration REVIEW_INTERVAL = Duration.ofMinutes(1);

    /** While rows wait to be adopted, because a healthy neighbour's rows are in the table only for moments. */
    private static final Duration WATCH_INTERVAL = Duration.ofSeconds(1);

    private record Written(long lastId, long lastTime) {}

    private final Origin origin;
    private volatile boolean tableIsShared;
    private volatile String adoptedRows = "";

    Ownership(Origin origin) {
        this.origin = origin;
    }

    Origin origin() {
        return origin;
    }

    String ownRows() {
        return "(" + origin.ownRows() + adoptedRows + ")";
    }

    /** Reads the whole table. Returns how soon to ask again. */
    Duration review(JdbcTemplate sql, String table) {
        String format1 = Origin.rowsOfFormat1();
        tableIsShared = tableIsShared
                || !sql.queryForList("select id from %s where not (%s or %s) limit 1"
                                .formatted(table, origin.rowsOfAddress(), format1))
                        .isEmpty();
        if (tableIsShared || !origin.ownsFormat1()) {
            adoptedRows = "";
            return REVIEW_INTERVAL;
        }
        Written written = sql.query(
                        "select max(id), max(created_at) from " + table + " where " + format1,
                        (row, number) -> new Written(row.getLong(1), row.getLong(2)))
                .get(0);
        boolean silent = written.lastTime + SILENCE.toMillis() <= System.currentTimeMillis();
        adoptedRows = silent && written.lastId > 0 ? " or (" + format1 + " and id <= " + written.lastId + ")" : "";
        return silent ? REVIEW_INTERVAL : WATCH_INTERVAL;
    }
}
