package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.Map;
import java.util.concurrent.ConcurrentNavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;
import org.jspecify.annotations.Nullable;

/**
 * Notices retries that the broker holds back. When a work queue refuses a retry that is due, the broker tries again only
 * minutes later, and meanwhile no queue counts the message as ready. Only a queue's sole consumer can tell.
 */
final class OverdueRetries {
    private static final long LATE_SECONDS = 10;
    /** Just over two periods of the broker's timer. By then another instance has had the message, or somebody purged it. */
    private static final long FORGOTTEN_SECONDS = 400;

    /** By the second in which they are due. */
    private final ConcurrentNavigableMap<Long, Integer> expected = new ConcurrentSkipListMap<>();

    private volatile int overdue;

    void expect(long dueAt) {
        expected.merge(NANOSECONDS.toSeconds(dueAt), 1, Integer::sum);
    }

    void cameBack() {
        Map.Entry<Long, Integer> first = expected.firstEntry();
        if (first != null) {
            expected.computeIfPresent(first.getKey(), (second, count) -> count > 1 ? count - 1 : null);
        }
    }

    void inspected(QueueCounts counts, long now) {
        long second = NANOSECONDS.toSeconds(now);
        expected.headMap(counts.consumers() > 1 ? Long.MAX_VALUE : second - FORGOTTEN_SECONDS)
                .clear();
        // Behind a backlog they may just be waiting their turn.
        overdue = counts.backlog() > 0
                ? 0
                : expected.headMap(second - LATE_SECONDS).values().stream()
                        .mapToInt(count -> count)
                        .sum();
    }

    @Nullable
    String warning() {
        int count = overdue;
        return count == 0
                ? null
                : count
                        + " retries are overdue, and no depth shows them. If the work queue was full or missing when they"
                        + " fell due, the broker keeps them and tries again within two periods of"
                        + " dead_letter_worker_publisher_confirm_timeout (3 minutes each).";
    }
}
