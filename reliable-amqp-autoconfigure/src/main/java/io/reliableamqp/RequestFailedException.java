package io.reliableamqp;

import org.springframework.amqp.AmqpException;

/**
 * What {@code convertSendAndReceive} and {@code sendAndReceive} throw when a listener with {@code returnExceptions} has
 * failed. Such a listener may throw it too: it is the only exception whose text is sent to the caller.
 */
public final class RequestFailedException extends AmqpException {

    private final String failure;

    /** @param message for the caller to read */
    public RequestFailedException(String message) {
        this(RequestFailedException.class.getName(), message);
    }

    /** @param failure a code for the caller to act on, such as {@code out-of-stock} */
    public RequestFailedException(String failure, String message) {
        super(message);
        this.failure = failure;
    }

    /** The listener's code, or else the class name of what it threw, or else the dead letter's reason. */
    public String getFailure() {
        return failure;
    }
}
