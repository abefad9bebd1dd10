package io.reliableamqp;

/**
 * Settles one message by hand, from any thread. The first call counts and later ones do nothing. A message still
 * unsettled {@code ack-timeout} after its handler began has failed, and is retried.
 */
public interface Acknowledgment {

    /** The message is handled. */
    void ack();

    /** Gives the message back, to be delivered again at once. One that is requeued again and again is parked. */
    void requeue();

    /** Parks the message without a retry, with the reason in its {@code reliable-error} header. */
    void reject(String reason);
}
