package io.reliableamqp.schedule;

import io.reliableamqp.RefusedException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.handler.Invocation;
import io.reliableamqp.handler.MessageHandler;
import io.reliableamqp.handler.ReceivedMessage;
import io.reliableamqp.handler.Verdict;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.Publisher;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/** The handler of the scheduled queue. It gets a message only when that is due, and sends it where it was meant to go. */
public final class ReleaseHandler implements MessageHandler {
    private static final CompletableFuture<Void> DONE = CompletableFuture.completedFuture(null);

    private final Publisher publisher;
    private final Executor verdicts;

    /** @param verdicts a verdict writes acks, which the thread of a confirm must not */
    public ReleaseHandler(Publisher publisher, Executor verdicts) {
        this.publisher = publisher;
        this.verdicts = verdicts;
    }

    @Override
    public Prepared read(ReceivedMessage message) {
        return new Prepared(this, List.of(new Invocation(message, unread -> null)));
    }

    /**
     * Frees its slot at once, so that the prefetch, which counts bytes too, bounds what is unconfirmed. A message for a full
     * queue waits in a delay queue, because here it would hold up those behind it.
     */
    @Override
    @SuppressWarnings("FutureReturnValueIgnored") // Both outcomes become the verdict.
    public CompletableFuture<?> handle(List<Prepared> batch, Call call) {
        try {
            OutboundMessage message =
                    Envelopes.unwrap(batch.get(0).items().get(0).received());
            publisher
                    .offer(message)
                    .whenCompleteAsync(
                            (returned, failure) -> call.give(failure == null ? Verdict.HANDLED : verdictOn(failure)),
                            verdicts);
        } catch (RuntimeException e) {
            call.give(new Verdict.Failed(Failure.of(Reason.UNREADABLE, e)));
        }
        return DONE;
    }

    /** A refusal without a cause is a nack, from a queue that is full or unavailable for now. */
    private static Verdict verdictOn(Throwable failure) {
        boolean lasting = failure instanceof UnroutableException
                || (failure instanceof RefusedException && failure.getCause() != null);
        return new Verdict.Failed(Failure.of(lasting ? Reason.NOT_RETRYABLE : null, failure));
    }

    @Override
    public String orderKey(ReceivedMessage message) {
        throw new UnsupportedOperationException("Scheduled sends keep no order");
    }

    @Override
    public boolean isAsynchronous() {
        return false;
    }

    @Override
    public boolean acknowledges() {
        return false;
    }

    @Override
    public boolean isIntercepted() {
        return false;
    }

    @Override
    public boolean isMock() {
        return false;
    }
}
