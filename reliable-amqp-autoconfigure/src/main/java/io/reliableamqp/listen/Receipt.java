package io.reliableamqp.listen;

/**
 * How the broker delivered a message on one channel.
 *
 * @param consumer the consumer's number on its channel, or {@link #FETCHED}
 * @param returns how often the message came back to its queue; zero on a classic queue, which keeps no count
 * @param trials for a suspect, how many trials of it were begun and not called off
 * @param position for a suspect, its place in the order of the work queue
 */
record Receipt(long tag, int consumer, boolean redelivered, long returns, int trials, long position) {
    static final int FETCHED = 0;

    /** Whether it came from the suspect queue. */
    boolean isSuspect() {
        return consumer == FETCHED;
    }

    /** Whether this is the first fetch of a trial's copy, so that the trial is on record and has yet to run. */
    boolean isTrialDue() {
        return trials > 0 && !redelivered;
    }

    /** Whether its trial is not the first, and so is run alone. */
    boolean isLaterTrial() {
        return trials > 1;
    }
}
