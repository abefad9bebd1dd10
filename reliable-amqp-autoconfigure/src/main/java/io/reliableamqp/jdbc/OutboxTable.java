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
import java.time.Duration;
import java.time.Instant;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Function;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.core.ParameterizedPreparedStatementSetter;
import org.springframework.jdbc.core.RowCallbackHandler;
import org.springframework.jdbc.support.SqlArrayValue;

/** The statements on the outbox's table, in one transaction. Those that send rows read a bounded piece of an index. */
final class OutboxTable {

    private static final String COLUMNS =
            "id, key_hash, due_at, created_at, attempts, last_error, message_id, exchange, routing_key, routing, properties, body";

    private static final String FAILED_ROWS = "due_at > 0 and due_at < " + WAITING + " and attempts > 0";

    /** A row that this transaction has locked. */
    record Locked(Row row, Stored message) {}

    /** Read into a message only when it is sent, so that a damaged row fails alone. */
    @SuppressWarnings("ArrayRecordComponent")
    record Stored(String exchange, String routingKey, String routing, byte[] properties, byte[] body) {
        OutboundMessage read() {
            return new OutboundMessage(
                    exchange, routingKey, StoredForm.decode(properties), body, StoredForm.routing(routing));
        }
    }

    record Postponement(long id, long dueAt, int attempts, String error) {}

    /** A row of another origin that is this old counts as stuck, because its own relay seems to be gone. */
    private static final Duration ABANDONED_AFTER = Duration.ofMinutes(1);

    private final Table table;
    private final Ownership ownership;
    private final Origin origin;
    private final JdbcTemplate sql;
    private final Dialect dialect;
    private final String name;
    private final String byId;
    private final String byDueTime;

    /** Its statements join the application's current transaction. */
    OutboxTable(Database database, Origin origin) {
        this(Table.require(database, "outbox", COLUMNS).withSchema(), new Ownership(origin), database.joined);
    }

    private OutboxTable(Table table, Ownership ownership, JdbcTemplate sql) {
        this.table = table;
        this.ownership = ownership;
        this.origin = ownership.origin();
        this.sql = sql;
        this.dialect = table.database().dialect;
        this.name = " " + table.name();
        this.byId = name + " o" + dialect.indexHint("primary");
        this.byDueTime = name + table.indexHint("due");
    }

    <T> T inOwnTransaction(Function<OutboxTable, T> work) {
        return table.database().inOwnTransaction(own -> work.apply(new OutboxTable(table, ownership, own)));
    }

    void insert(List<OutboundMessage> messages) {
        long now = System.currentTimeMillis();
        String statement = "insert into" + name + " (key_hash, created_at, message_id, exchange, routing_key, routing,"
                + " properties, body) values (?, ?, ?, ?, ?, ?, ?, ?)";
        ParameterizedPreparedStatementSetter<OutboundMessage> values = (insert, message) -> {
            insert.setObject(1, StoredForm.keyHash(message.properties()), Types.BIGINT);
            insert.setLong(2, now);
            insert.setString(3, Text.oneLine(message.properties().getMessageId()));
            insert.setString(4, message.exchange());
            insert.setString(5, message.routingKey());
            insert.setString(6, StoredForm.routing(message.routing(), origin));
            insert.setBytes(7, StoredForm.encode(message.properties()));
            insert.setBytes(8, message.body());
        };
        if (messages.size() == 1) {
            // A batch of one costs more than the statement alone.
            sql.update(statement, insert -> values.setValues(insert, messages.get(0)));
        } else {
            sql.batchUpdate(statement, messages, 1000, values);
        }
    }

    List<Row> freshAfter(long id, int limit) {
        return after(FRESH, id, limit);
    }

    private List<Row> after(long dueAt, long id, int limit) {
        // As a range, so that only the index on both columns gives this order.
        String where = dialect == Dialect.POSTGRESQL
                ? "(due_at, id) > (" + dueAt + ", ?) and due_at <= " + dueAt
                : "due_at = " + dueAt + " and id > ?";
        return ownRows(where, id, limit);
    }

    List<Row> due(int limit) {
        return ownRows("due_at > 0 and due_at <= ?", System.currentTimeMillis(), limit);
    }

    private List<Row> ownRows(String where, long argument, int limit) {
        return rows(
                byDueTime + " where " + where + " and " + ownership.ownRows() + " order by due_at, id limit " + limit,
                argument);
    }

    /**
     * Schedules those of the next waiting rows that wait for nothing, as after a delete by hand.
     *
     * @return the id to go on after, or 0 at the end
     */
    long scheduleOrphansAfter(long id, int limit) {
        List<Long> waiting = Row.ids(after(WAITING, id, limit));
        List<Long> orphans = heads(waiting).values().stream()
                .filter(Set.copyOf(waiting)::contains)
                .toList();
        schedule(Row.ids(lockIfFree(orphans)));
        return waiting.size() < limit ? 0 : waiting.get(limit - 1);
    }

    /** The oldest rows of these keys, key by key. */
    List<Row> ofKeys(Collection<Long> keys, long lastId, int limit) {
        // Given an equality, PostgreSQL may walk the primary key instead, so there one key is named twice.
        // H2 would then return its rows twice.
        String named = list(keys)
                + (dialect == Dialect.POSTGRESQL ? "," + keys.iterator().next() : "");
        return rows("%s%s where key_hash in (%s) and id <= %s and %s order by key_hash, id limit %s"
                .formatted(name, table.indexHint("key"), named, lastId, origin.rowsOfVirtualHost(), limit));
    }

    private List<Row> rows(String from, Object... arguments) {
        return sql.query("select " + Row.COLUMNS + " from" + from, (columns, number) -> Row.read(columns), arguments);
    }

    long lastId() {
        return requireNonNullElse(sql.queryForObject("select max(id) from" + name, Long.class), 0L);
    }

    /** For the key of each of these rows, the id of its oldest row. */
    Map<Long, Long> heads(List<Long> ids) {
        Map<Long, Long> heads = new HashMap<>();
        if (!ids.isEmpty()) {
            sql.query("select key_hash, " + headOfKey() + " from" + byId + among(ids), (ResultSet columns) -> {
                heads.put(columns.getLong(1), columns.getLong(2));
            });
        }
        return heads;
    }

    /** The id of the oldest row with the key of row {@code o}, by the key's index. */
    private String headOfKey() {
        // Given an equality, PostgreSQL may walk the primary key instead. The others need one.
        return "(select e.id from%s e%s where e.key_hash %s o.key_hash and %s order by e.key_hash, e.id limit 1)"
                .formatted(
                        name,
                        table.indexHint("key"),
                        dialect == Dialect.POSTGRESQL ? ">=" : "=",
                        origin.rowsOfVirtualHost());
    }

    /** Locks and reads those that are ours, that nobody else has locked, and that are not scheduled for later. */
    Map<Long, Locked> claim(List<Long> ids) {
        Map<Long, Locked> claimed = new HashMap<>();
        if (ids.isEmpty()) {
            return claimed;
        }
        String select = "select " + Row.COLUMNS + ", exchange, routing_key, routing, properties, body from" + byId;
        String sendable = " and (due_at <= ? or due_at = " + WAITING + ") and " + ownership.ownRows();
        RowCallbackHandler read =
                columns -> claimed.put(columns.getLong(1), new Locked(Row.read(columns), stored(columns)));
        long now = System.currentTimeMillis();
        if (dialect == Dialect.POSTGRESQL) {
            // A statement whose text stays the same is planned once, and its bodies travel as bytes, not as
            // hexadecimal. The order keeps that plan on the primary key, however small the table then was.
            sql.query(
                    select + " where id = any(?)" + sendable + " order by id for update skip locked",
                    read,
                    new SqlArrayValue("bigint", ids.toArray()),
                    now);
        } else {
            sql.query(select + among(ids) + sendable + " for update skip locked", read, now);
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

    void markWaiting(List<Long> ids) {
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
                    "update" + name
                            + " set due_at = ?, attempts = ?, last_error = coalesce(nullif(?, ''), last_error) where id = ?",
                    rows.stream()
                            .map(row -> new Object[] {row.dueAt, row.attempts, row.error, row.id})
                            .toList());
        }
    }

    long count() {
        return requireNonNullElse(sql.queryForObject("select count(*) from" + name, Long.class), 0L);
    }

    List<Instant> oldest() {
        return sql.query(
                "select created_at from" + name + " order by id limit 1",
                (columns, number) -> Instant.ofEpochMilli(columns.getLong(1)));
    }

    List<Outbox.StuckRow> stuck(int offset, int limit) {
        return select(FAILED_ROWS + " or " + abandonedRows(), offset, limit);
    }

    List<Outbox.StuckRow> abandoned(int limit) {
        return select(abandonedRows(), 0, limit);
    }

    /** The oldest of those that have our name, or none while our outbox is on, or hold up a row of ours. */
    List<Outbox.StuckRow> abandonedAndOurConcern() {
        return select(
                abandonedRows()
                        + " and (%s or %s or exists (select 1 from%s e where e.key_hash = o.key_hash and e.id > o.id and e.%s and %s))"
                                .formatted(
                                        origin.rowsOfApplication(),
                                        origin.ownsFormat1() ? Origin.rowsOfFormat1() : "1 = 0",
                                        name,
                                        origin.ownRows(),
                                        "o.routing like '_" + origin.virtualHostHash() + "%'"),
                0,
                1);
    }

    private List<Outbox.StuckRow> select(String rows, int offset, int limit) {
        return sql.query(
                "select id, message_id, exchange, routing_key, created_at, attempts, due_at, last_error, routing,"
                        + " case when " + abandonedRows() + " then 1 else 0 end from" + name + " o where " + rows
                        + " order by id limit ? offset ?",
                (columns, number) -> {
                    boolean isAbandoned = columns.getInt(10) == 1;
                    return new Outbox.StuckRow(
                            columns.getLong(1),
                            columns.getString(2),
                            columns.getString(3),
                            columns.getString(4),
                            Instant.ofEpochMilli(columns.getLong(5)),
                            isAbandoned ? 0 : columns.getInt(6),
                            isAbandoned ? Instant.now() : Instant.ofEpochMilli(columns.getLong(7)),
                            isAbandoned
                                    ? handOverAdvice(columns.getLong(1), columns.getString(9))
                                    : columns.getString(8));
                },
                limit,
                offset);
    }

    long countStuck() {
        String query = "select count(*) from" + name + " where " + FAILED_ROWS + " or " + abandonedRows();
        return requireNonNullElse(sql.queryForObject(query, Long.class), 0L);
    }

    /** The rows that this application will not send, and that nobody else has sent. */
    private String abandonedRows() {
        if (origin.isUnique()) {
            // A test's relay is only a guest in the table.
            return "1 = 0";
        }
        return "not " + ownership.ownRows() + " and created_at < "
                + (System.currentTimeMillis() - ABANDONED_AFTER.toMillis());
    }

    private String handOverAdvice(long id, String routing) {
        String update = "update" + name + " set routing = concat(left(routing, 1), '" + origin.tag() + "') where ";
        if (routing.length() <= Origin.TAG_LENGTH) {
            return "It is of format 1, which names no origin, and the outbox is off, its writer is still at work or another service shares the"
                    + " table. Hand over those rows that are this application's: " + update + "id in (" + id + ")";
        }
        return "It was written for another virtual host, broker address or application name, and waits for its writer. If that is this"
                + " application, hand its rows over: " + update + "routing like '_"
                + routing.substring(1).replaceAll("[^0-9a-z]", "?") + "'";
    }

    /** Returns how soon to do it again. */
    Duration reviewOwnership() {
        return ownership.review(sql, table.name());
    }

    boolean hasOwnRows() {
        return !sql.queryForList("select id from" + name + " where " + ownership.ownRows() + " limit 1")
                .isEmpty();
    }

    int deleteOwnRows() {
        return sql.update("delete from" + name + " where " + ownership.ownRows());
    }

    int retry(Collection<Long> ids) {
        return ids.isEmpty() ? 0 : retry(byId, among(ids) + " and");
    }

    int retryAll() {
        return retry(byDueTime, " where");
    }

    private int retry(String target, String where) {
        return sql.update(
                "update" + target + " set due_at = ?" + where + " " + FAILED_ROWS, System.currentTimeMillis());
    }

    private String among(Collection<Long> ids) {
        return " where " + dialect.idIsOneOf(list(ids));
    }

    private static String list(Collection<Long> numbers) {
        return numbers.stream().map(String::valueOf).collect(joining(","));
    }
}
