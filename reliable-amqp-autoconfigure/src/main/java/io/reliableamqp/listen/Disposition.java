package io.reliableamqp.listen;

import io.reliableamqp.publish.OutboundMessage;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** What becomes of a delivery after an attempt. */
sealed interface Disposition {
    Disposition ACKNOWLEDGE = new Acknowledge(true);
    Disposition SKIP = new Acknowledge(false);
    Disposition SET_ASIDE = new SetAside();
    Disposition REQUEUE = new Requeue();
    Disposition RETRY_ALONE = new RetryAlone();

    /** A duplicate, or what an interceptor settles, is not handled: it says nothing about the handler's dependencies. */
    record Acknowledge(boolean handled) implements Disposition {}

    /** The handler asked to have it delivered again. */
    record Requeue() implements Disposition {}

    /** Its batch failed, so it runs again by itself and spends no attempt. */
    record RetryAlone() implements Disposition {}

    /** It runs again after the delay, and its key waits. */
    record RetryInPlace(Duration delay) implements Disposition {}

    /**
     * As its handler asked, it runs again after the delay, and its key waits.
     *
     * @param pauseCause null unless the whole listener waits too
     */
    record Postpone(Duration delay, @Nullable String pauseCause) implements Disposition {}

    /** See {@link Blame#DEPENDENCY}. */
    record SetAside() implements Disposition {}

    /** It is acknowledged once this copy is confirmed. */
    record ReplaceByCopy(OutboundMessage copy) implements Disposition {}
}
