package io.reliableamqp.handler;

import io.reliableamqp.DeliveryAttempt;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.send.HandlerSends;
import io.reliableamqp.support.Tracing;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** The application's side of a listener. */
public interface MessageHandler {

    /** One attempt, as its handler sees it. Any thread may call it. */
    interface Call {
        /** Returns false if the attempt had a verdict already. */
        boolean give(Verdict verdict);

        /**
         * Says, on the handler's thread and before the verdict, that the failure was thrown there and is no stage's.
         *
         * @param begun the method's sends; null if catching the failure cannot make the message count as handled
         */
        default void threw(Throwable failure, @Nullable HandlerSends begun) {}

        DeliveryAttempt deliveryAttempt();

        boolean hasTimedOut();

        /** Runs this once when {@code ack-timeout} passes, or now if it has. It replaces the one given before. */
        void cancelAtTimeout(Runnable cancellation);

        /** Makes the attempt's failure from the usual one when {@code ack-timeout} passes. */
        void explainTimeoutBy(UnaryOperator<Failure> explanation);

        /**
         * Waits until the rate limit allows one more run of the method within this attempt. Rather than near
         * {@code ack-timeout}, it throws a {@code RetryLaterException}.
         */
        void awaitTurn() throws InterruptedException;

        Tracing.Trace trace();
    }

    /** A message that is ready for the handler that read it. It has one item, unless its sender batched several. */
    record Prepared(MessageHandler handler, List<Invocation> items) {

        /** For an idempotent listener, once it is handled: whether the inbox kept all of it from the method. */
        public boolean wasDuplicate() {
            return items.stream().noneMatch(item -> item.fresh);
        }

        /** Whether the inbox has its record, and a retry would hide that an after-commit hook did not end well. */
        public boolean hasUnfinishedHooks() {
            return items.stream().anyMatch(item -> item.hooksUnfinished);
        }
    }

    /** Throws if the message has no key. */
    String orderKey(ReceivedMessage message);

    /** Prepares the arguments, or throws if the message does not fit. */
    Prepared read(ReceivedMessage message) throws Exception;

    /** Never throws. The attempt keeps its slot until the future completes; its verdict may come before or after. */
    CompletableFuture<?> handle(List<Prepared> batch, Call call);

    /** Whether it only starts its work, so that a few threads serve any concurrency. */
    boolean isAsynchronous();

    /** Whether it takes an {@code Acknowledgment}. */
    boolean acknowledges();

    /** False for a listener of our own, which the application's interceptors must not see. */
    default boolean isIntercepted() {
        return true;
    }

    /** A mock would acknowledge real messages and do nothing with them. */
    boolean isMock();
}
