package io.reliableamqp;

import java.util.Collection;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The messages that listeners have parked. Each call blocks, and covers at most what was parked when it began. One
 * that is interrupted loses nothing, though it may leave a message in both queues.
 *
 * <p>An unknown listener id is an {@link IllegalArgumentException}. Trouble with the broker is an {@code AmqpException}
 * that says how far the call got.
 */
public interface DeadLetters {

    /** The oldest, which stay where they are. It returns fewer than the limit once their bodies exceed 32 MiB. */
    List<DeadLetter> peek(String listenerId, int limit);

    /** Replays them all. */
    default int replay(String listenerId) {
        return replay(listenerId, Selection.all());
    }

    /** Returns messages to the listener's own queue, with their ids and all attempts ahead of them. Says how many. */
    int replay(String listenerId, Selection selection);

    /** Deletes messages for good. Says how many. */
    int discard(String listenerId, Selection selection);

    /**
     * The oldest {@code limit} dead letters that meet every condition that is not null.
     *
     * @param ids each as {@link DeadLetter#id()} gives it; an empty set selects nothing
     * @param exception the exact class name
     */
    record Selection(
            @Nullable Set<String> ids,
            @Nullable String exception,
            @Nullable String reason,
            int limit) {

        public Selection {
            if (limit < 0) {
                throw new IllegalArgumentException("The limit is " + limit + ". Give zero or more.");
            }
            ids = ids == null ? null : Set.copyOf(ids);
        }

        public static Selection all() {
            return new Selection(null, null, null, Integer.MAX_VALUE);
        }

        public Selection withIds(Collection<String> ids) {
            return new Selection(Set.copyOf(ids), exception, reason, limit);
        }

        public Selection withException(Class<? extends Throwable> type) {
            return new Selection(ids, type.getName(), reason, limit);
        }

        public Selection withReason(String reason) {
            return new Selection(ids, exception, reason, limit);
        }

        public Selection withLimit(int limit) {
            return new Selection(ids, exception, reason, limit);
        }
    }
}
