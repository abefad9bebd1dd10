package io.reliableamqp.jdbc;

import static io.reliableamqp.jdbc.Row.FRESH;
import static io.reliableamqp.jdbc.Row.WAITING;
import static java.util.Objects.requireNonNullElse;
import static java.util.stream.Collectors.joining;

import io.reliableamqp.Outbox;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Text;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Types;
import java.time.Instant;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.springframework.jdbc.core.JdbcTemplate;

/** The statements on {@code reliable_outbox}, in one transaction. All but the count read a bounded piece of an index. */
final class OutboxTable {

    static final String COLUMNS =
            "id, key_hash, due_at, created_at, attempts, last_error, message_id, exchange, routing_key, routing, properties, body";

    /** A row that this transaction has locked. */
    record Locked(Row row, Stored message) {}

    /** Read into a message only when it is sent, so that a damaged row fails alone. */
    @SuppressWarnings("ArrayRecordComponent")
    record Stored(String exchange, String routingKey, String routing, byte[] properties, byte[] body) {
        OutboundMessage read() {
            return new OutboundMessage(
                    exchange,
                    routingKey,
                    StoredForm.decode(properties),
                    body,
                    OutboundMessage.Routing.valueOf(routing));
        }
    }

    record Postponement(long id, long dueAt, int attempts, String error) {}

    private final JdbcTemplate sql;
    private final Dialect dialect;
    private final String byId;
    private final String byDueTime;

    OutboxTable(JdbcTemplate sql, Dialect dialect) {
        this.sql = sql;
        this.dialect = dialect;
        this.byId = " reliable_outbox o" + dialect.using("primary");
        this.byDueTime = " reliable_outbox" + dialect.using("reliable_outbox_due");
    }

    /** Runs the work in a transaction of its own. */
    static <T> T apart(Database database, Function<OutboxTable, T> work) {
        return database.apart(sql -> work.apply(new OutboxTable(sql, database.dialect)));
    }

    void insert(List<OutboundMessage> messages) {
        long now = System.currentTimeMillis();
        sql.batchUpdate(
                "insert into reliable_outbox (key_hash, created_at, message_id, exchange, routing_key, routing,"
                        + " properties, body) values (?, ?, ?, ?, ?, ?, ?, ?)",
                messages,
                1000,
                (insert, message) -> {
                    insert.setObject(1, StoredForm.keyHash(message.properties()), Types.BIGINT);
                    insert.setLong(2, now);
                    insert.setString(3, Text.oneLine(message.properties().getMessageId()));
                    insert.setString(4, message.exchange());
                    insert.setString(5, message.routingKey());
                    insert.setString(6, message.routing().name());
                    insert.setBytes(7, StoredForm.encode(message.properties()));
                    insert.setBytes(8, message.body());
                });
    }

    List<Row> freshAfter(long id, int limit) {
        // As a range, so that only the index on both columns gives this order.
        String fresh =
                dialect == Dialect.POSTGRESQL ? "(due_at, id) > (0, ?) and due_at <= 0" : "due_at = 0 and id > ?";
        return rows(byDueTime + " where " + fresh + " order by due_at, id limit " + limit, id);
    }

    List<Row> due(int limit) {
        return rows(
                byDueTime + " where due_at > 0 and due_at <= ? order by due_at, id limit " + limit,
                System.currentTimeMillis());
    }

    /** The oldest rows of these keys, key by key. */
    List<Row> ofKeys(Collection<Long> keys, long lastId, int limit) {
        // Given an equality, PostgreSQL may walk the primary key instead, so there one key is named twice.
        // H2 would then return its rows twice.
        String named = list(keys)
                + (dialect == Dialect.POSTGRESQL ? "," + keys.iterator().next() : "");
        return rows(" reliable_outbox%s where key_hash in (%s) and id <= %s order by key_hash, id limit %s"
                .formatted(dialect.using("reliable_outbox_key"), named, lastId, limit));
    }

    private List<Row> rows(String from, Object... arguments) {
        return sql.query("select " + Row.COLUMNS + " from" + from, (columns, number) -> Row.read(columns), arguments);
    }

    long lastId() {
        return requireNonNullElse(sql.queryForObject("select max(id) from reliable_outbox", Long.class), 0L);
    }

    /** For the key of each of these rows, the id of its oldest row. */
    Map<Long, Long> heads(List<Long> ids) {
        Map<Long, Long> heads = new HashMap<>();
        if (!ids.isEmpty()) {
            sql.query("select key_hash, " + dialect.headOfKey() + " from" + byId + among(ids), (ResultSet columns) -> {
                heads.put(columns.getLong(1), columns.getLong(2));
            });
        }
        return heads;
    }

    /** Locks and reads those that nobody else has locked, and that are not scheduled for later. */
    Map<Long, Locked> claim(List<Long> ids) {
        Map<Long, Locked> claimed = new HashMap<>();
        if (!ids.isEmpty()) {
            sql.query(
                    "select %s, exchange, routing_key, routing, properties, body from%s%s and (due_at <= %s or due_at = %s) for update skip locked"
                            .formatted(Row.COLUMNS, byId, among(ids), System.currentTimeMillis(), WAITING),
                    (ResultSet columns) -> {
                        claimed.put(columns.getLong(1), new Locked(Row.read(columns), stored(columns)));
                    });
        }
        return claimed;
    }

    private static Stored stored(ResultSet columns) throws SQLException {
        return new Stored(
                columns.getString(6),
                columns.getString(7),
                columns.getString(8),
                columns.getBytes(9),
                columns.getBytes(10));
    }

    List<Row> lockIfFree(List<Long> ids) {
        return ids.isEmpty() ? List.of() : rows(byId + among(ids) + " for update skip locked");
    }

    List<Row> lock(Collection<Long> ids) {
        return ids.isEmpty() ? List.of() : rows(byId + among(ids) + " for update");
    }

    void letWait(List<Long> ids) {
        if (!ids.isEmpty()) {
            sql.update("update" + byId + " set due_at = " + WAITING + among(ids));
        }
    }

    /** Deletes locked rows, and schedules what is then the oldest row of each of the keys. */
    void delete(List<Long> ids, Collection<Long> keysToContinue) {
        if (!ids.isEmpty()) {
            // Only this form of MySQL's delete takes an index hint.
            sql.update((dialect == Dialect.MYSQL ? "delete o from" : "delete from") + byId + among(ids));
        }
        for (Collection<Long> keys = keysToContinue; !keys.isEmpty(); ) {
            List<Row> next = keys.stream()
                    .flatMap(key -> ofKeys(List.of(key), Long.MAX_VALUE, 1).stream())
                    .toList();
            List<Long> locked = Row.ids(lock(Row.ids(next)));
            schedule(locked);
            // A row that committed late may have been another relay's, and gone while we waited for its lock.
            keys = next.stream()
                    .filter(row -> !locked.contains(row.id()))
                    .map(Row::key)
                    .toList();
        }
    }

    /** Makes these locked rows due now, unless they have a time already. */
    void schedule(List<Long> ids) {
        if (!ids.isEmpty()) {
            sql.update("update%s set due_at = %s%s and due_at in (%s, %s)"
                    .formatted(byId, System.currentTimeMillis(), among(ids), FRESH, WAITING));
        }
    }

    void postpone(List<Postponement> rows) {
        if (!rows.isEmpty()) {
            sql.batchUpdate(
                    "update reliable_outbox set due_at = ?, attempts = ?, last_error = coalesce(nullif(?, ''), last_error) where id = ?",
                    rows.stream()
                            .map(row -> new Object[] {row.dueAt, row.attempts, row.error, row.id})
                            .toList());
        }
    }

    long count() {
        return requireNonNullElse(sql.queryForObject("select count(*) from reliable_outbox", Long.class), 0L);
    }

    List<Instant> oldest() {
        return sql.query(
                "select created_at from reliable_outbox order by id limit 1",
                (columns, number) -> Instant.ofEpochMilli(columns.getLong(1)));
    }

    List<Outbox.StuckRow> stuck(int limit) {
        return sql.query(
                "select id, message_id, exchange, routing_key, created_at, attempts, due_at, last_error from"
                        + byDueTime + " where due_at > 0 and due_at < ? and attempts > 0 order by due_at, id limit ?",
                (columns, number) -> new Outbox.StuckRow(
                        columns.getLong(1),
                        columns.getString(2),
                        columns.getString(3),
                        columns.getString(4),
                        Instant.ofEpochMilli(columns.getLong(5)),
                        columns.getInt(6),
                        Instant.ofEpochMilli(columns.getLong(7)),
                        columns.getString(8)),
                WAITING,
                limit);
    }

    int retry(Collection<Long> ids) {
        return ids.isEmpty() ? 0 : retry(byId, among(ids) + " and");
    }

    int retryAll() {
        return retry(byDueTime, " where");
    }

    private int retry(String table, String where) {
        return sql.update(
                "update" + table + " set due_at = ?" + where + " due_at > 0 and due_at < ? and attempts > 0",
                System.currentTimeMillis(),
                WAITING);
    }

    private String among(Collection<Long> ids) {
        return " where " + dialect.idIsOneOf(list(ids));
    }

    private static String list(Collection<Long> numbers) {
        return numbers.stream().map(String::valueOf).collect(joining(","));
    }
}
