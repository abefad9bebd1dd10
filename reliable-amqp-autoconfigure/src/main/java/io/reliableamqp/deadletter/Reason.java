package io.reliableamqp.deadletter;

import java.util.Locale;

/** Why a message was parked. */
public enum Reason {
    EXHAUSTED,
    NOT_RETRYABLE,
    UNREADABLE,
    REJECTED,
    REDELIVERED;

    /** As stored in the {@code reliable-reason} header. */
    public String label() {
        return name().toLowerCase(Locale.ROOT).replace('_', '-');
    }
}
