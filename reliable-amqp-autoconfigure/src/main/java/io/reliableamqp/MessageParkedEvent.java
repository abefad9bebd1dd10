package io.reliableamqp;

import org.jspecify.annotations.Nullable;

/**
 * An application event: the broker has confirmed a message in a listener's dead-letter queue. Events are published one at
 * a time on a background thread, and live only in memory, so a crash can lose an event but not its dead letter.
 *
 * @param cause null if nothing was thrown, as for a rejected message
 */
public record MessageParkedEvent(
        String listenerId, DeadLetter deadLetter, @Nullable Throwable cause) {

    /** Without the cause's text, which may quote the payload. */
    @Override
    public String toString() {
        return "MessageParkedEvent[" + listenerId + ", " + deadLetter + "]";
    }
}
