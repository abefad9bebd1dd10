package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.HashSet;
import java.util.Set;

/**
 * Attempts whose channel was lost while the application had their {@code Acknowledgment}. It still works on them, so
 * unless they count against the prefetch, each lost channel adds a prefetch to its work.
 */
final class LostHandOffs {
    /** So many do not count, and their messages can be handed on again at once. */
    private static final int SPARE = 16;

    /** An application that ends none of them for this long has dropped them. */
    private static final long SILENCE = SECONDS.toNanos(20);

    private final Set<Attempt> attempts = new HashSet<>();
    private long countUntil;

    void add(Attempt attempt, long now) {
        attempts.add(attempt);
        countUntil = now + SILENCE;
    }

    void ended(Attempt attempt, long now) {
        if (attempts.remove(attempt)) {
            countUntil = now + SILENCE;
        }
    }

    void expire(long now) {
        if (now >= countUntil) {
            attempts.clear();
        }
    }

    /** How many count against the prefetch. */
    int excess() {
        return Math.max(0, attempts.size() - SPARE);
    }
}
