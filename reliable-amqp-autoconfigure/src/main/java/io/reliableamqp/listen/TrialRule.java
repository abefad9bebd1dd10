package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.handler.ListenerSettings;

/**
 * Finds the message that ends the process. A crash, a stop and a lost connection all count against every prefetched
 * message, so the broker's count proves nothing. Evidence is written ahead instead: when the turn of a message that keeps
 * coming back has come, it is moved to the suspect queue with its number of trials, and is run from there.
 */
final class TrialRule {
    enum Step {
        RUN,
        RUN_ALONE,
        RECORD_TRIAL,
        RECORD_TRIAL_ALONE,
        PARK;

        /** Most suspects are bystanders, so a first trial may have company. No later one has. */
        boolean needsOnlySlot() {
            return this == RUN_ALONE || this == RECORD_TRIAL_ALONE;
        }
    }

    private static final int SUSPICIOUS_RETURNS = 3;
    private static final int MAX_TRIALS = 3;
    /**
     * A killer comes back at the front, so only the front needs trials. A trial now and then behind it gives the acks
     * time to reach the queue, so that a killer further back is at the front the next time.
     */
    private static final int TRIAL_INTERVAL = 32;
    /** For this long after the listener has itself sent messages back, that explains why they come again. */
    private static final long OWN_RETURNS = SECONDS.toNanos(30);

    private final boolean ordered;
    private final int front;
    private int suspiciousInARow;
    private long explainedUntil;

    TrialRule(ListenerSettings settings) {
        ordered = settings.ordered();
        front = settings.slots() + TRIAL_INTERVAL;
    }

    boolean explainsReturns(long now) {
        return now < explainedUntil;
    }

    void sentMessagesBack(long now) {
        explainedUntil = now + OWN_RETURNS;
    }

    /** @param mayMove false while nothing can be published; waiting would stop the draining that ends an alarm */
    Step stepFor(Delivery delivery, boolean mayMove, long now) {
        Receipt receipt = delivery.receipt;
        if (delivery.hasRun) {
            return Step.RUN;
        }
        if (receipt.isTrialDue()) {
            return receipt.isLaterTrial() ? Step.RUN_ALONE : Step.RUN;
        }
        if (!isSuspicious(receipt) || explainsReturns(now)) {
            return Step.RUN;
        }
        if (receipt.trials() >= MAX_TRIALS) {
            return Step.PARK;
        }
        if (mayMove && receipt.trials() > 0) {
            return Step.RECORD_TRIAL_ALONE;
        }
        return mayMove && (suspiciousInARow < front || suspiciousInARow % TRIAL_INTERVAL == 0)
                ? Step.RECORD_TRIAL
                : Step.RUN;
    }

    void hadItsTurn(Delivery delivery) {
        if (!delivery.hasRun && !delivery.receipt.isTrialDue()) {
            suspiciousInARow = isSuspicious(delivery.receipt) ? suspiciousInARow + 1 : 0;
        }
    }

    private boolean isSuspicious(Receipt receipt) {
        if (receipt.isSuspect()) {
            // Without positions, a trial would send one that was never fetched to the back of the suspect queue.
            return receipt.redelivered() || ordered;
        }
        // A classic queue says only that it came back.
        return receipt.redelivered() && (receipt.returns() == 0 || receipt.returns() >= SUSPICIOUS_RETURNS);
    }
}
