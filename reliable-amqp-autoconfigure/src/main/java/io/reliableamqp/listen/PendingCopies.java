package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import io.reliableamqp.publish.OutboundMessage;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** The copies for the retry queues and the dead-letter queue that have no confirm yet. A failed one is sent again. */
final class PendingCopies {
    private static final long PAUSE = MILLISECONDS.toNanos(500);

    private final Effects effects;
    private final Set<Delivery> unconfirmed = new HashSet<>();
    private final Set<Delivery> failedBefore = new HashSet<>();
    private final Set<Delivery> toSendAgain = new LinkedHashSet<>();
    private long sendAgainAt;
    private String lastProblem = "";

    PendingCopies(Effects effects) {
        this.effects = effects;
    }

    /** Its copy is being made, or has been. */
    void expect(Delivery delivery) {
        delivery.state = Delivery.State.COPYING;
        unconfirmed.add(delivery);
    }

    void publish(Delivery delivery, OutboundMessage copy) {
        expect(delivery);
        delivery.copy = copy;
        effects.publishCopy(delivery, copy);
    }

    void failed(Delivery delivery, String problem, long now) {
        lastProblem = problem;
        if (failedBefore.isEmpty()) {
            effects.cannotCopy(problem);
        }
        failedBefore.add(delivery);
        sendAgainAt = toSendAgain.isEmpty() ? now + PAUSE : sendAgainAt;
        toSendAgain.add(delivery);
    }

    /** Those whose pause is over. The caller publishes each again, or removes it. */
    List<Delivery> due(long now) {
        if (toSendAgain.isEmpty() || now < sendAgainAt) {
            return List.of();
        }
        List<Delivery> due = List.copyOf(toSendAgain);
        toSendAgain.clear();
        return due;
    }

    void remove(Delivery delivery) {
        delivery.copy = null;
        unconfirmed.remove(delivery);
        failedBefore.remove(delivery);
    }

    boolean isEmpty() {
        return unconfirmed.isEmpty();
    }

    /** Why copies cannot be confirmed at present, or null. */
    @Nullable
    String problem() {
        return failedBefore.isEmpty() ? null : lastProblem;
    }
}
