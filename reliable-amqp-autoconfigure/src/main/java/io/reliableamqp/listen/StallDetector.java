package io.reliableamqp.listen;

import io.reliableamqp.support.Text;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** Notices a listener that has work and finishes none, with no reason that it can name. */
final class StallDetector {
    private static final Duration LIMIT = Duration.ofSeconds(30);

    private long quietSince;
    private boolean hasBacklog;
    private boolean stalled;

    /** Something was finished, or is being waited for with a deadline. */
    void progressed(long now) {
        quietSince = now;
        stalled = false;
    }

    /** @param backlog whether the queue has messages that this listener should be getting */
    void inspected(boolean backlog) {
        hasBacklog = backlog;
    }

    void subscribed(long now) {
        quietSince = now;
    }

    /** Returns whether the channel should be replaced. */
    boolean review(boolean holdsWork, long now) {
        if (!holdsWork && !hasBacklog) {
            progressed(now);
        }
        boolean overdue = now - quietSince >= LIMIT.toNanos();
        stalled |= overdue;
        return overdue;
    }

    @Nullable
    String problem() {
        return stalled
                ? "it has work and has finished nothing for " + Text.of(LIMIT) + ", so it subscribes again"
                : null;
    }
}
