package io.reliableamqp;

import java.time.Duration;

/**
 * Thrown by a handler whose message cannot be handled yet. It spends no attempt, and the handler does not get the message
 * again before the delay has passed. It counts anywhere in the chain of causes.
 *
 * <pre>{@code
 * if (!invoice.isReady()) throw RetryLaterException.after(Duration.ofMinutes(7));
 * }</pre>
 */
public final class RetryLaterException extends RuntimeException {

    private final Duration delay;
    private final boolean pausesListener;

    private RetryLaterException(Duration delay, boolean pausesListener) {
        super("Try again in " + delay);
        this.delay = delay.isNegative() ? Duration.ZERO : delay;
        this.pausesListener = pausesListener;
    }

    /** This message waits, and the listener goes on with others. A negative delay is none. */
    public static RetryLaterException after(Duration delay) {
        return new RetryLaterException(delay, false);
    }

    /** This message and the whole listener wait, on this instance and until it restarts. A negative delay is none. */
    public static RetryLaterException pausingListener(Duration delay) {
        return new RetryLaterException(delay, true);
    }

    public Duration delay() {
        return delay;
    }

    public boolean pausesListener() {
        return pausesListener;
    }
}
