package io.reliableamqp.listen;

import io.reliableamqp.support.Text;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** Notices a listener that has work and finishes none, with no reason that it can name. */
final class StallDetector {
    private static final Duration LIMIT = Duration.ofSeconds(30);

    /** Less than the two heartbeats after which the client gives a dead connection up. */
    private static final Duration SILENCE = Duration.ofSeconds(20);

    private long askedAt = Long.MAX_VALUE;
    private long quietSince;
    private boolean hasBacklog;
    private boolean stalled;

    /** Something was finished, or is being waited for with a deadline. */
    void progressed(long now) {
        quietSince = now;
        stalled = false;
    }

    void askedBroker(long now) {
        askedAt = Math.min(askedAt, now);
    }

    /** @param backlog whether the queue has messages that this listener should be getting */
    void heardFromBroker(boolean backlog) {
        askedAt = Long.MAX_VALUE;
        hasBacklog = backlog;
    }

    void subscribed(long now) {
        askedAt = Long.MAX_VALUE;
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

    /** A silent connection is only reported. It may be busy with a large body, which a new one would begin again. */
    @Nullable
    String problem(long now) {
        if (stalled) {
            return "it has work and has finished nothing for " + Text.of(LIMIT) + ", so it subscribes again";
        }
        return now - SILENCE.toNanos() < askedAt
                ? null
                : "the broker does not answer. A dead connection is replaced after two heartbeats (spring.rabbitmq.requested-heartbeat)";
    }
}
