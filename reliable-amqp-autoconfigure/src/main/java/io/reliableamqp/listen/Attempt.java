package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.handler.MessageHandler.Prepared;
import io.reliableamqp.support.Tracing;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/** One run of the handler, on one delivery or a batch. */
final class Attempt {
    private static final Object INTERRUPTING = new Object();

    final long began;

    // The state machine's lock guards these.
    int unsettled;
    boolean holdsSlot = true;
    long slotFreedAt;
    boolean holdsWorker = true;
    boolean exclusive;
    boolean overdue;
    boolean abandoned;

    volatile Tracing.Trace trace = Tracing.Trace.NONE;
    volatile UnaryOperator<Failure> timeoutExplanation = UnaryOperator.identity();
    /** Not null once {@code ack-timeout} has passed. */
    volatile @Nullable Failure timeout;

    /** Kept only for an idempotent listener's batch, whose messages may end differently. */
    volatile Map<Delivery, Prepared> prepared = Map.of();

    private final AtomicReference<List<Delivery>> withoutVerdict;
    private final AtomicReference<@Nullable Object> thread = new AtomicReference<>(Thread.currentThread());
    private final AtomicReference<@Nullable Runnable> cancellation = new AtomicReference<>();

    /** Create it on the thread that will run the handler. */
    Attempt(List<Delivery> deliveries, long began) {
        this.withoutVerdict = new AtomicReference<>(deliveries);
        this.unsettled = deliveries.size();
        this.began = began;
    }

    List<Delivery> withoutVerdict() {
        return requireNonNull(withoutVerdict.get());
    }

    /** The first verdict counts: only the caller that gets a delivery from here may settle it. */
    List<Delivery> claimAll() {
        return requireNonNull(withoutVerdict.getAndSet(List.of()));
    }

    boolean claim(Delivery delivery) {
        UnaryOperator<List<Delivery>> without =
                all -> all.stream().filter(each -> !each.equals(delivery)).toList();
        return withoutVerdict.getAndUpdate(without).contains(delivery);
    }

    boolean inboxSays(Delivery delivery, Predicate<Prepared> condition) {
        Prepared message = prepared.get(delivery);
        return message != null && condition.test(message);
    }

    /** Empty once the method has returned. */
    StackTraceElement[] stackTrace() {
        return thread.get() instanceof Thread running ? running.getStackTrace() : new StackTraceElement[0];
    }

    /** Returns false if the method has returned, and its thread has gone on to other work. */
    boolean interrupt() {
        if (thread.get() instanceof Thread running && thread.compareAndSet(running, INTERRUPTING)) {
            try {
                running.interrupt();
            } finally {
                thread.set(null);
            }
            return true;
        }
        return false;
    }

    void cancelAtTimeout(Runnable work) {
        cancellation.set(work);
        if (timeout != null) {
            cancel();
        }
    }

    /** Cancels the work that the method left running, which no interrupt reaches. */
    void cancel() {
        Runnable work = cancellation.getAndSet(null);
        if (work != null) {
            work.run();
        }
    }

    /** The method has returned or thrown. No interrupt for this attempt reaches the thread afterwards. */
    void leaveThread() {
        if (!thread.compareAndSet(Thread.currentThread(), null)) {
            while (thread.get() != null) {
                LockSupport.parkNanos(1000);
            }
        }
        Thread.interrupted();
    }
}
