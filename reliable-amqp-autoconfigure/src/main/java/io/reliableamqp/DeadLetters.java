package io.reliableamqp;

import java.time.Instant;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * The messages that listeners have parked. Each call blocks, and covers at most what was parked when it began. One
 * that is interrupted loses nothing, though it may leave a message in both queues. Calls on one queue take turns, also
 * between instances.
 *
 * <p>An unknown listener id is an {@link IllegalArgumentException}. Trouble with the broker is an {@code AmqpException}
 * that says how far the call got.
 */
public interface DeadLetters {

    /** The oldest, which stay where they are. It returns fewer than the limit once their bodies exceed 32 MiB. */
    default List<DeadLetter> peek(String listenerId, int limit) {
        return peek(listenerId, Selection.all().withLimit(limit));
    }

    /** The selected ones, which stay where they are. It returns no more once their bodies exceed 32 MiB. */
    List<DeadLetter> peek(String listenerId, Selection selection);

    /**
     * Gives the selected ones to the reader one by one, however many they are, and leaves them where they are. Other
     * calls on this queue wait meanwhile, so the reader must make none.
     */
    void forEach(String listenerId, Selection selection, Consumer<DeadLetter> reader);

    /** Counts the selected ones by cause. */
    Summary summarize(String listenerId, Selection selection);

    /** Replays them all. */
    default int replay(String listenerId) {
        return replay(listenerId, Selection.all());
    }

    /** Returns messages to the listener's own queue, with their ids and all attempts ahead of them. Says how many. */
    int replay(String listenerId, Selection selection);

    /** Replays at most so many messages a second, and lets other calls on this queue have their turn meanwhile. */
    int replay(String listenerId, Selection selection, int perSecond);

    /** Deletes messages for good. Says how many. */
    int discard(String listenerId, Selection selection);

    /**
     * The same dead letters, whose calls often tell the watcher their progress, on the calling thread. Once it answers
     * false, a replay or discard says how many it has done, and any other call throws a {@code CancellationException}.
     */
    DeadLetters watchedBy(Predicate<Progress> watcher);

    /**
     * How far a call has got.
     *
     * @param parked the messages in the queue, or -1 while the call first waits for its turn
     * @param unread those of them that the call has not come to
     * @param selected how many it has shown, counted, replayed or discarded
     */
    record Progress(int parked, int unread, int selected) {}

    /**
     * What a selection held at one moment.
     *
     * @param parked the messages in the queue, selected or not
     * @param selection exactly the messages that were counted, and none that is parked later
     * @param causes the commonest first
     */
    record Summary(int parked, int count, Selection selection, List<Cause> causes) {}

    /**
     * The counted messages that share a reason and an exception class.
     *
     * @param first the earliest of their failures, and null if none has a time
     * @param selection exactly these messages
     */
    record Cause(
            String reason,
            @Nullable String exception,
            int count,
            @Nullable Instant first,
            @Nullable Instant last,
            Selection selection) {}

    /**
     * The oldest {@code limit} dead letters that meet every condition that is not null.
     *
     * @param ids each as {@link DeadLetter#id()} gives it; an empty set selects nothing
     * @param exception the exact class name
     * @param fingerprints each as {@link DeadLetter#fingerprint()} gives it, and each selects one message
     */
    record Selection(
            @Nullable Set<String> ids,
            @Nullable String exception,
            @Nullable String reason,
            @Nullable Predicate<DeadLetter> condition,
            @Nullable List<Long> fingerprints,
            int limit) {

        public Selection {
            if (limit < 0) {
                throw new IllegalArgumentException("The limit is " + limit + ". Give zero or more.");
            }
            ids = ids == null ? null : Set.copyOf(ids);
        }

        public static Selection all() {
            return new Selection(null, null, null, null, null, Integer.MAX_VALUE);
        }

        /** Exactly these messages, and no other that has the same id. */
        public static Selection of(Collection<DeadLetter> letters) {
            return all().withFingerprints(
                            letters.stream().map(DeadLetter::fingerprint).toList());
        }

        public Selection withIds(Collection<String> ids) {
            return new Selection(Set.copyOf(ids), exception, reason, condition, fingerprints, limit);
        }

        public Selection withException(Class<? extends Throwable> type) {
            return new Selection(ids, type.getName(), reason, condition, fingerprints, limit);
        }

        public Selection withReason(String reason) {
            return new Selection(ids, exception, reason, condition, fingerprints, limit);
        }

        /** Adds a condition of any kind, such as on the routing key, the time or the body. */
        public Selection matching(Predicate<DeadLetter> further) {
            Predicate<DeadLetter> both = condition == null ? further : condition.and(further);
            return new Selection(ids, exception, reason, both, fingerprints, limit);
        }

        /** The list is not copied, since it may be very long. */
        public Selection withFingerprints(List<Long> fingerprints) {
            return new Selection(ids, exception, reason, condition, fingerprints, limit);
        }

        public Selection withLimit(int limit) {
            return new Selection(ids, exception, reason, condition, fingerprints, limit);
        }

        /** One page of the selection that a {@link Summary} or a {@link Cause} gave. */
        public Selection page(int offset, int size) {
            if (fingerprints == null || offset < 0 || size < 0) {
                throw new IllegalArgumentException(
                        "A page needs a selection from summarize(), and an offset and a size of zero or more.");
            }
            int from = Math.min(offset, fingerprints.size());
            return withFingerprints(fingerprints.subList(from, from + Math.min(size, fingerprints.size() - from)));
        }

        /** Without the fingerprints, which may be very many. */
        @Override
        public String toString() {
            return "Selection[ids=%s, exception=%s, reason=%s, fingerprints=%s, limit=%d]"
                    .formatted(ids, exception, reason, fingerprints == null ? null : fingerprints.size(), limit);
        }
    }
}
