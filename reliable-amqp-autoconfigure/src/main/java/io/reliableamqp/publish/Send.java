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
final class Send {

    final boolean transactional;
    final long began;
    final CompletableFuture<List<Outgoing>> outcome = new CompletableFuture<>();

    /** Those that came back in the current attempt. */
    List<Outgoing> returned = List.of();

    /** Those that no queue took and none had to. */
    List<Outgoing> tolerated = List.of();

    /** Those whose route has been declared again already. */
    List<Outgoing> repaired = List.of();

    int nacks;

    private final Consumer<Send> ended;
    private final AtomicReference<List<Outgoing>> remaining;

    Send(List<Outgoing> messages, boolean transactional, long began, Consumer<Send> ended) {
        this.remaining = new AtomicReference<>(messages);
        this.transactional = transactional;
        this.began = began;
        this.ended = ended;
    }

    /** Empty once it has ended, so that whatever still refers to it keeps no body in memory. */
    List<Outgoing> remaining() {
        return requireNonNull(remaining.get());
    }

    void keepOnly(Predicate<Outgoing> kept) {
        remaining.updateAndGet(messages -> messages.stream().filter(kept).toList());
    }

    void succeed() {
        if (end() != null) {
            outcome.complete(tolerated);
        }
    }

    void fail(Function<Outgoing, PublishException> failure) {
        Outgoing first = end();
        if (first != null) {
            outcome.completeExceptionally(failure.apply(first));
        }
    }

    private @Nullable Outgoing end() {
        List<Outgoing> messages = remaining.getAndSet(List.of());
        if (messages.isEmpty()) {
            return null;
        }
        // Room comes first: whoever waits for the outcome may send again.
        ended.accept(this);
        return messages.get(0);
    }

    static List<Outgoing> plus(List<Outgoing> first, List<Outgoing> second) {
        return Stream.concat(first.stream(), second.stream()).toList();
    }
}
