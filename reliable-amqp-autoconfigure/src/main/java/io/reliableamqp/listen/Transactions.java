package io.reliableamqp.listen;

import io.reliableamqp.publish.Publisher;
import io.reliableamqp.send.HandlerSends;
import io.reliableamqp.send.HeldSends;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeoutException;
import org.jspecify.annotations.Nullable;

/** Calls the method inside the transactions that its listener asks for: the inbox's, and around its sends the broker's. */
final class Transactions {
    private static final CompletableFuture<?> DONE = CompletableFuture.completedFuture(null);

    private final ListenerSettings settings;
    private final ListenerMethod method;
    private final HeldSends held;
    private final @Nullable Inbox inbox;

    Transactions(ListenerSettings settings, ListenerMethod method, Tools tools) {
        this.settings = settings;
        this.method = method;
        this.held = tools.held();
        this.inbox = tools.inbox();
    }

    CompletableFuture<?> run(List<Incoming> messages, Attempt attempt, HandlerSends sends) throws Exception {
        if (inbox == null) {
            return committingSends(messages, attempt);
        }
        boolean fresh = inbox.runOnce(settings.id(), messages.get(0).idempotencyKey(), () -> {
            Publisher.await(committingSends(messages, attempt));
            // Once the inbox has its record, a retry for a failed send would be taken for a duplicate.
            Publisher.await(sends.ended());
            if (method.acknowledges() && !attempt.hasVerdict()) {
                throw new IllegalStateException("An idempotent listener must use its Acknowledgment before it returns");
            }
            // A record without an ack would make the next delivery look like a duplicate.
            return !method.acknowledges() || attempt.isAcknowledged();
        });
        if (!fresh) {
            messages.get(0).duplicate = true;
            attempt.ack();
        }
        return DONE;
    }

    private CompletableFuture<?> committingSends(List<Incoming> messages, Attempt attempt) throws Exception {
        if (!settings.transactional()) {
            return method.invoke(messages, attempt);
        }
        return held.committingSendsOf(() -> {
            CompletableFuture<?> result = method.invoke(messages, attempt);
            if (attempt.hasTimedOut()) {
                throw new TimeoutException("The attempt has timed out, so its sends are dropped");
            }
            return result;
        });
    }
}
