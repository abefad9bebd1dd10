package io.reliableamqp.deadletter;

import static java.util.Objects.requireNonNullElse;

import java.util.Arrays;
import java.util.Objects;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Why an attempt failed.
 *
 * @param reason why it is parked, or null if it is to be tried again
 */
public record Failure(
        @Nullable Reason reason, String error, @Nullable Throwable exception) {

    private static final int MAX_CAUSES = 5;
    private static final Pattern LIBRARY = Pattern.compile(
            "(java|javax|jakarta|jdk|sun|kotlin|reactor|tools\\.jackson|org\\.(springframework|apache|hibernate|postgresql)|com\\.(fasterxml|zaxxer)|io\\.reliableamqp\\.(listen|handler|convert|send|publish|jdbc))\\..*");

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

    /**
     * One line for the log. An exception's text may quote the payload, so it has only the types in the chain of causes,
     * where each was thrown, and the application's frame nearest to that.
     */
    public String summary() {
        if (exception == null) {
            return reason == Reason.REJECTED ? "the handler rejected it" : error;
        }
        return Stream.iterate(exception, Objects::nonNull, Throwable::getCause)
                .limit(MAX_CAUSES)
                .map(Failure::place)
                .collect(Collectors.joining(", caused by "));
    }

    private static String place(Throwable thrown) {
        StackTraceElement[] stack = thrown.getStackTrace();
        Stream<StackTraceElement> own = Arrays.stream(stack)
                .filter(frame -> !LIBRARY.matcher(frame.getClassName()).matches())
                .limit(1);
        return Stream.concat(Arrays.stream(stack).limit(1), own)
                .distinct()
                .map(String::valueOf)
                .collect(Collectors.joining(
                        " from ", thrown.getClass().getName() + (stack.length > 0 ? " at " : ""), ""));
    }

    public Failure because(@Nullable Reason why) {
        return new Failure(why, error, exception);
    }
}
