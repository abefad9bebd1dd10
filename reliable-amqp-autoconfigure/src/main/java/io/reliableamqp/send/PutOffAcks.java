package io.reliableamqp.send;

import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;

/**
 * The acks of one plain container that wait for sends. An ack or a nack of several messages must follow them: it would
 * settle their messages early, and the broker closes a channel on which a message is settled twice.
 */
final class PutOffAcks {
    private final AtomicReference<CompletableFuture<?>> all =
            new AtomicReference<>(CompletableFuture.completedFuture(null));

    /** Completes, and never fails, once those so far are written or given up. */
    CompletableFuture<?> written() {
        return Objects.requireNonNull(all.get());
    }

    void add(CompletableFuture<?> ack) {
        if (!ack.isDone()) {
            CompletableFuture<?> ended = ack.handle((written, failure) -> true);
            var unused = all.updateAndGet(earlier -> CompletableFuture.allOf(earlier, ended));
        }
    }
}
