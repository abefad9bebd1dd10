package io.reliableamqp.listen;

/** What one attempt made of a message. */
public enum Outcome {
    HANDLED,
    /** The inbox had its key, so the method did not run. */
    DUPLICATE,
    REQUEUED,
    RETRIED,
    /** The handler asked for it later, which spends no attempt. */
    POSTPONED,
    PARKED
}
