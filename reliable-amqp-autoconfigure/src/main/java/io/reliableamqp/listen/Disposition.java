package io.reliableamqp.listen;

import io.reliableamqp.publish.OutboundMessage;
import java.time.Duration;

/** What becomes of a delivery after an attempt. */
sealed interface Disposition {
    Disposition ACKNOWLEDGE = new Acknowledge();
    Disposition REQUEUE = new Requeue();
    Disposition RETRY_ALONE = new RetryAlone();

    record Acknowledge() implements Disposition {}

    /** The handler asked to have it delivered again. */
    record Requeue() implements Disposition {}

    /** Its batch failed, so it runs again by itself and spends no attempt. */
    record RetryAlone() implements Disposition {}

    /** It runs again after the delay, and its key waits. */
    record RetryInPlace(Duration delay) implements Disposition {}

    /** It is acknowledged once this copy is confirmed. */
    record ReplaceByCopy(OutboundMessage copy) implements Disposition {}
}
