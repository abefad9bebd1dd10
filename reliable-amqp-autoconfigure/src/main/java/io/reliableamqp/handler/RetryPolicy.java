package io.reliableamqp.handler;

import io.reliableamqp.RetryLaterException;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.validation.method.MethodValidationException;

/** Which failures are tried again, how often, and after how long. */
public final class RetryPolicy {

    private static final int MAX_CAUSES = 100;

    /** Each hop takes a moment. Without this, the second half of a minute would be 29 hops of 1s and not one of 30s. */
    private static final long OVERSHOOT_MILLIS = 500;

    /** By name, because Bean Validation is optional. */
    private static final String CONSTRAINT_VIOLATION = "jakarta.validation.ConstraintViolationException";

    private final List<Duration> delays;
    private final int maxAttempts;
    private final Set<Class<?>> notRetried;
    private final Set<Class<?>> pauseOn;

    public RetryPolicy(
            List<Duration> delays,
            int maxAttempts,
            Collection<Class<? extends Throwable>> noRetryFor,
            Collection<Class<? extends Throwable>> pauseOn) {
        this.delays = delays.stream().limit(maxAttempts - 1L).toList();
        this.maxAttempts = maxAttempts;
        List<Class<? extends Throwable>> types = new ArrayList<>(noRetryFor);
        types.add(AmqpRejectAndDontRequeueException.class);
        types.add(MessageConversionException.class);
        types.add(org.springframework.messaging.converter.MessageConversionException.class);
        types.add(MethodValidationException.class);
        this.notRetried = Set.copyOf(types);
        this.pauseOn = Set.copyOf(pauseOn);
    }

    /** Why a message that has now failed this many times is parked, or null if it is tried again. */
    public @Nullable Reason reasonToPark(@Nullable Throwable failure, int attempts) {
        if (namedTypeOf(failure).filter(type -> !pauseOn.contains(type)).isPresent()) {
            return Reason.NOT_RETRYABLE;
        }
        return isLast(attempts) ? Reason.EXHAUSTED : null;
    }

    public boolean isLast(int attempt) {
        return attempt >= maxAttempts;
    }

    public boolean pauses() {
        return !pauseOn.isEmpty();
    }

    /** Whether it may mean that a dependency is down. */
    public boolean pausesOn(Failure failure) {
        return failure.reason() == null
                && namedTypeOf(failure.exception()).filter(pauseOn::contains).isPresent();
    }

    /** The outermost exception that is named at all decides, by the nearest of its types. */
    private Optional<Class<?>> namedTypeOf(@Nullable Throwable failure) {
        return causesOf(failure)
                .flatMap(cause -> Stream.<Class<?>>iterate(cause.getClass(), Objects::nonNull, Class::getSuperclass))
                .filter(type -> pauseOn.contains(type)
                        || notRetried.contains(type)
                        || type.getName().equals(CONSTRAINT_VIOLATION))
                .findFirst();
    }

    /** The handler's request to wait, if the failure is one. */
    public static @Nullable RetryLaterException waitIn(Failure failure) {
        // Any other reason is a verdict, such as on work that is already committed.
        return failure.reason() != null && failure.reason() != Reason.UNREADABLE
                ? null
                : causesOf(failure.exception())
                        .filter(RetryLaterException.class::isInstance)
                        .map(RetryLaterException.class::cast)
                        .findFirst()
                        .orElse(null);
    }

    /** Bounded, since a chain can be circular. */
    private static Stream<Throwable> causesOf(@Nullable Throwable failure) {
        return Stream.iterate(failure, Objects::nonNull, Throwable::getCause).limit(MAX_CAUSES);
    }

    /** The next hop of a wait: the longest delay that does not overshoot, or else the shortest. Null if there is none. */
    public static @Nullable Duration hopFor(List<Duration> delays, long remainingMillis) {
        return delays.stream()
                .filter(delay -> delay.toMillis() - OVERSHOOT_MILLIS <= remainingMillis)
                .max(Duration::compareTo)
                .or(() -> delays.stream().min(Duration::compareTo))
                .orElse(null);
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
