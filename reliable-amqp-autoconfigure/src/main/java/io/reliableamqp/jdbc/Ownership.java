package io.reliableamqp.jdbc;

import static java.util.stream.Collectors.joining;

import java.time.Duration;
import java.util.List;
import org.springframework.jdbc.core.JdbcTemplate;

/**
 * Which outbox rows this application sends. Those for its own address and virtual host are certain. Those of format 1,
 * and those with its name and another address, are its own from before an upgrade or a move, or else another
 * service's. So it adopts them only once their writer has fallen silent, and format 1 never in a table that it has seen
 * another service use.
 */
final class Ownership {

    /** A writer's own relay sends a row within moments. */
    private static final Duration SILENCE = Duration.ofSeconds(30);

    private static final Duration REVIEW_INTERVAL = Duration.ofMinutes(1);

    private record Written(String routing, long lastId, long silentAt) {}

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
        return "(" + origin.rowsOfAddress() + adoptedRows + ")";
    }

    private String doubtfulRows() {
        return origin.ownsFormat1() && !tableIsShared
                ? "(" + origin.rowsOfEarlierAddress() + " or " + Origin.rowsOfFormat1() + ")"
                : origin.rowsOfEarlierAddress();
    }

    /** Reads the whole table. Returns how soon to ask again. */
    Duration review(JdbcTemplate sql, String table) {
        tableIsShared = tableIsShared
                || !sql.queryForList("select id from %s where not (%s or %s or %s) limit 1"
                                .formatted(
                                        table,
                                        origin.rowsOfAddress(),
                                        origin.rowsOfEarlierAddress(),
                                        Origin.rowsOfFormat1()))
                        .isEmpty();
        List<Written> writers = sql.query(
                "select routing, max(id), max(created_at) from " + table + " where " + doubtfulRows()
                        + " group by routing",
                (row, number) -> new Written(row.getString(1), row.getLong(2), row.getLong(3) + SILENCE.toMillis()));
        long now = System.currentTimeMillis();
        adoptedRows = writers.stream()
                .filter(each -> each.silentAt <= now && each.routing.matches("\\w+"))
                .map(each -> " or (routing = '" + each.routing + "' and id <= " + each.lastId + ")")
                .collect(joining());
        return Duration.ofMillis(writers.stream()
                .mapToLong(each -> each.silentAt - now)
                .filter(wait -> wait > 0)
                .reduce(REVIEW_INTERVAL.toMillis(), Math::min));
    }
}
