package io.reliableamqp.jdbc;

import static io.reliableamqp.jdbc.Row.ids;
import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;

import io.reliableamqp.jdbc.OutboxTable.Locked;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Decides which rows of a page this instance may send, and locks them. Whoever locks a key's oldest row owns the key. */
final class Claim {

    /** A key's rows go one confirm after another, and other keys wait for the longest run. */
    private static final int MAX_RUN_LENGTH = 32;

    private static final long MAX_BYTES = 8 * 1024 * 1024;

    /**
     * A row without a key, or the oldest rows of one key, in order.
     *
     * @param cutShort whether the page has later rows of this key, which the relay must come back for
     */
    record KeyRun(List<Locked> rows, boolean cutShort) {}

    private final OutboxTable table;
    private final List<Row> page;
    private final Map<Long, List<Row>> byKey;
    private final Map<Long, Long> heads;

    Claim(OutboxTable table, List<Row> page) {
        this.table = table;
        this.page = page;
        this.byKey = page.stream().filter(row -> row.key() != null).collect(groupingBy(Row::key));
        this.heads = table.heads(
                byKey.values().stream().map(rows -> rows.get(0).id()).toList());
    }

    /** The first rows that may be in memory together, and at least one. */
    static List<Row> withinMemoryLimit(List<Row> rows) {
        int count = 0;
        for (long bytes = 0; count < rows.size() && bytes < MAX_BYTES; count++) {
            bytes += rows.get(count).bytes();
        }
        return rows.subList(0, count);
    }

    List<KeyRun> lockRuns() {
        List<Long> first = ids(
                page.stream().filter(row -> row.key() == null || isHead(row)).toList());
        Map<Long, Locked> owned = table.claim(first);
        List<Locked> starts =
                first.stream().map(owned::get).filter(Objects::nonNull).toList();
        Map<Long, List<Locked>> followers = lockFollowers(starts);
        List<KeyRun> runs = new ArrayList<>(starts.size());
        for (Locked start : starts) {
            List<Locked> rows = new ArrayList<>(List.of(start));
            rows.addAll(followers.getOrDefault(start.row().key(), List.of()));
            runs.add(new KeyRun(rows, rows.size() < onPage(start.row()).size()));
        }
        return runs;
    }

    private Map<Long, List<Locked>> lockFollowers(List<Locked> starts) {
        List<Row> wanted = withinMemoryLimit(followersOf(starts));
        Map<Long, Locked> locked = table.claim(ids(wanted));
        Map<Long, List<Locked>> followers = new HashMap<>();
        wanted.stream()
                .collect(groupingBy(Row::key))
                .forEach((key, rows) -> followers.put(
                        key,
                        rows.stream()
                                .map(row -> locked.get(row.id()))
                                .takeWhile(Objects::nonNull)
                                .toList()));
        return followers;
    }

    /** Read by key, because the page shows only rows in one state and may have gaps. */
    private List<Row> followersOf(List<Locked> starts) {
        List<Row> rows = new ArrayList<>();
        List<Long> repeated = new ArrayList<>();
        for (Locked start : starts) {
            Row head = start.row();
            if (head.key() != null && !head.isFresh() && head.attempts() == 0) {
                rows.addAll(table.ofKeys(List.of(head.key()), Long.MAX_VALUE, MAX_RUN_LENGTH));
            } else if (onPage(head).size() > 1) {
                repeated.add(requireNonNull(head.key()));
            }
        }
        if (!repeated.isEmpty()) {
            rows.addAll(table.ofKeys(repeated, Collections.max(ids(page)), page.size()));
        }
        return rows.stream().collect(groupingBy(Row::key)).values().stream()
                .filter(ofKey -> isHead(ofKey.get(0)))
                .flatMap(ofKey -> ofKey.stream().limit(MAX_RUN_LENGTH).skip(1))
                .toList();
    }

    /** Marks the rows behind a scheduled head of their key as waiting, so that later pages do not read them again. */
    void markBlockedRowsWaiting(long lastId) {
        List<Long> blockers = byKey.entrySet().stream()
                .filter(each -> each.getValue().get(0).id() <= lastId
                        && each.getValue().stream().noneMatch(this::isHead))
                .map(each -> heads.get(each.getKey()))
                .filter(Objects::nonNull)
                .toList();
        List<Row> locked = table.lockIfFree(blockers);
        // A head waits only if somebody has deleted the row before it by hand.
        table.schedule(
                ids(locked.stream().filter(head -> head.dueAt() == Row.WAITING).toList()));
        table.markWaiting(ids(locked.stream()
                .filter(head -> !head.isFresh())
                .flatMap(head -> onPage(head).stream().filter(row -> row.id() > head.id()))
                .toList()));
    }

    private boolean isHead(Row row) {
        return Objects.equals(heads.get(row.key()), row.id());
    }

    private List<Row> onPage(Row ofSameKey) {
        return byKey.getOrDefault(ofSameKey.key(), List.of());
    }
}
