package io.reliableamqp.publish;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.PublishException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One message, or the messages of one transaction, on the way to a single outcome. Any thread may end it; the other
 * fields belong to whichever of the writer, the reader and a timer has it at the time.
 */
final class PendingSend {

    /** How the broker is made to answer for it. */
    enum Mode {
        CONFIRM,
        COMMIT,
        /** Published in a transaction that is rolled back, so that it is neither delivered nor counted as unroutable. */
        ROLLBACK
    }

    final Mode mode;

    /** That of its first message. */
    final Destination destination;

    final boolean hasOneDestination;

    final long began;
    final CompletableFuture<List<OutboundMessage>> outcome = new CompletableFuture<>();

    /** Those that came back in the current attempt. */
    List<OutboundMessage> returned = List.of();

    /** Those that no queue took and none had to. */
    List<OutboundMessage> tolerated = List.of();

    /** Those whose route has been declared again already. */
    List<OutboundMessage> repaired = List.of();

    int nacks;
    boolean endsAtNack;

    /** Whether an attempt ended with no answer, so that a later refusal does not prove that it is not stored. */
    boolean mayBeStored;

    /** When it was written, by {@link System#nanoTime()}; null while no answer is due. */
    volatile @Nullable Long unansweredSince;

    private final Consumer<PendingSend> ended;
    private final AtomicReference<List<OutboundMessage>> remaining;

    PendingSend(List<OutboundMessage> messages, Mode mode, long began, Consumer<PendingSend> ended) {
        this.remaining = new AtomicReference<>(messages);
        this.mode = mode;
        this.destination = messages.get(0).destination();
        this.hasOneDestination = messages.size() == 1
                || messages.stream().allMatch(each -> each.destination().equals(destination));
        this.began = began;
        this.ended = ended;
    }

    /** Empty once it has ended, so that whatever still refers to it keeps no body in memory. */
    List<OutboundMessage> remaining() {
        return requireNonNull(remaining.get());
    }

    void keepOnly(Predicate<OutboundMessage> kept) {
        remaining.updateAndGet(messages -> messages.stream().filter(kept).toList());
    }

    void succeed() {
        end(null);
    }

    void fail(Function<OutboundMessage, PublishException> failure) {
        List<OutboundMessage> messages = remaining();
        if (!messages.isEmpty()) {
            end(failure.apply(messages.get(0)));
        }
    }

    /** Fails with the broker's "no" to the last attempt, or as unconfirmed if an earlier one may have been stored. */
    void reject(Function<OutboundMessage, PublishException> rejection) {
        fail(first -> {
            PublishException last = rejection.apply(first);
            return mayBeStored
                    ? first.unconfirmed(
                            "the broker may have stored it before this: " + last.getMessage(), last.getCause())
                    : last;
        });
    }

    private void end(@Nullable PublishException failure) {
        if (remaining.getAndSet(List.of()).isEmpty()) {
            return;
        }
        try {
            // The budget is released first, because whoever waits for the outcome may send again.
            ended.accept(this);
        } finally {
            // Even if the heap is full: nothing else would end the caller's wait.
            var unused = failure == null ? outcome.complete(tolerated) : outcome.completeExceptionally(failure);
        }
    }

    static List<OutboundMessage> plus(List<OutboundMessage> first, List<OutboundMessage> second) {
        return Stream.concat(first.stream(), second.stream()).toList();
    }
}
