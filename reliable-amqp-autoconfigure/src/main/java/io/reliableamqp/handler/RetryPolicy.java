package io.reliableamqp.handler;

import io.reliableamqp.deadletter.Reason;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.classify.BinaryExceptionClassifier;
import org.springframework.validation.method.MethodValidationException;

/** Which failures are tried again, how often, and after how long. */
public final class RetryPolicy {

    private static final int MAX_CAUSES = 100;

    /** By name, because Bean Validation is optional. */
    private static final String CONSTRAINT_VIOLATION = "jakarta.validation.ConstraintViolationException";

    private final List<Duration> delays;
    private final int maxAttempts;
    private final BinaryExceptionClassifier notRetried;

    public RetryPolicy(List<Duration> delays, int maxAttempts, Collection<Class<? extends Throwable>> noRetryFor) {
        this.delays = delays.stream().limit(maxAttempts - 1L).toList();
        this.maxAttempts = maxAttempts;
        List<Class<? extends Throwable>> types = new ArrayList<>(noRetryFor);
        types.add(AmqpRejectAndDontRequeueException.class);
        types.add(MessageConversionException.class);
        types.add(org.springframework.messaging.converter.MessageConversionException.class);
        types.add(MethodValidationException.class);
        this.notRetried = new BinaryExceptionClassifier(types, true);
    }

    /** Why a message that has now failed this many times is parked, or null if it is tried again. */
    public @Nullable Reason reasonToPark(@Nullable Throwable failure, int attempts) {
        // The classifier's own walk would never leave a circular chain.
        boolean notRetryable = Stream.iterate(failure, Objects::nonNull, Throwable::getCause)
                .limit(MAX_CAUSES)
                .anyMatch(cause ->
                        notRetried.classify(cause) || cause.getClass().getName().equals(CONSTRAINT_VIOLATION));
        if (notRetryable) {
            return Reason.NOT_RETRYABLE;
        }
        return attempts >= maxAttempts ? Reason.EXHAUSTED : null;
    }

    public Duration delayAfter(int attempts) {
        return delays.get(Math.min(attempts, delays.size()) - 1);
    }

    /** The delays that can occur. */
    public List<Duration> delays() {
        return delays;
    }

    public Duration totalDelay() {
        Duration listed = delays.stream().reduce(Duration.ZERO, Duration::plus);
        return delays.isEmpty()
                ? listed
                : listed.plus(delayAfter(maxAttempts).multipliedBy(maxAttempts - 1L - delays.size()));
    }
}
