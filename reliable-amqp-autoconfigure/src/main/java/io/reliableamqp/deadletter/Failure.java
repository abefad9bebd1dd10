package io.reliableamqp.deadletter;

import static java.util.Objects.requireNonNullElse;

import org.jspecify.annotations.Nullable;

/**
 * Why an attempt failed.
 *
 * @param reason why it is parked, or null if it is to be tried again
 */
public record Failure(
        @Nullable Reason reason, String error, @Nullable Throwable exception) {

    public static Failure of(@Nullable Reason reason, Throwable exception) {
        return new Failure(reason, messageOf(exception), exception);
    }

    private static String messageOf(Throwable exception) {
        try {
            return requireNonNullElse(
                    exception.getMessage(), exception.getClass().getName());
        } catch (RuntimeException e) {
            // The application's own getMessage failed, and the delivery must still be settled.
            return exception.getClass().getName();
        }
    }

    public Failure because(@Nullable Reason why) {
        return new Failure(why, error, exception);
    }
}
