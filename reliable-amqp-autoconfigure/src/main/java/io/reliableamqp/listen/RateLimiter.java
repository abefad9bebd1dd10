package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.reliableamqp.handler.RateLimit;
import java.util.function.LongUnaryOperator;
import org.jspecify.annotations.Nullable;

/** Spaces handler starts evenly, so that no period has more than its limit and no pause is followed by a burst. */
final class RateLimiter {

    /** A timer is always a little late. So much is made up for, and the spacing is widened to pay for it. */
    private static final long CATCH_UP = MILLISECONDS.toNanos(10);

    private final long spacing;
    private long opensAt = Long.MIN_VALUE;

    RateLimiter(@Nullable RateLimit limit) {
        spacing = limit == null ? 0 : (limit.period().toNanos() + CATCH_UP) / limit.starts() + 1;
    }

    long opensAt() {
        return opensAt;
    }

    /** Takes the next turn, and returns how far off it is. */
    long take(long now) {
        if (spacing == 0) {
            return 0;
        }
        long turn = Math.max(opensAt, now - CATCH_UP);
        opensAt = turn + spacing;
        return Math.max(0, turn - now);
    }

    void shortenWait(LongUnaryOperator sooner) {
        opensAt = sooner.applyAsLong(opensAt);
    }

    /** The handler was not called after all. */
    void giveBack() {
        opensAt -= spacing;
    }
}
