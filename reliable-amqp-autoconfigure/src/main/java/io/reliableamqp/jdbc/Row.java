package io.reliableamqp.jdbc;

import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * An outbox row without its message.
 *
 * <p>A row is {@link #FRESH}, {@link #WAITING}, or scheduled for a time. A key with waiting rows always has a scheduled
 * one: rows begin to wait only under the lock of a scheduled head, and whoever deletes a scheduled row schedules the
 * next of its key.
 *
 * @param key null if it has no order to keep
 */
record Row(long id, @Nullable Long key, long dueAt, int attempts, long bytes) {

    /** As it was inserted. The relay finds these by id. */
    static final long FRESH = 0;

    /** Not read by the relay until the earlier rows of its key have been sent. */
    static final long WAITING = Long.MAX_VALUE;

    static final String COLUMNS = "id, key_hash, due_at, attempts, octet_length(properties) + octet_length(body)";

    static Row read(ResultSet columns) throws SQLException {
        return new Row(
                columns.getLong(1),
                columns.getObject(2, Long.class),
                columns.getLong(3),
                columns.getInt(4),
                columns.getLong(5));
    }

    static List<Long> ids(List<Row> rows) {
        return rows.stream().map(Row::id).toList();
    }

    boolean isFresh() {
        return dueAt == FRESH;
    }
}
