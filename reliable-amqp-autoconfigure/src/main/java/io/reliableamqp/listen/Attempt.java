package io.reliableamqp.listen;

import io.reliableamqp.Acknowledgment;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** One run of the method. The first verdict on it counts, whoever gives it: the method, its caller, or the timeout. */
final class Attempt implements Acknowledgment {

    /** @param failure null if it ends as it says */
    record Verdict(Delivery.End end, @Nullable Failure failure) {

        static final Verdict HANDLED = new Verdict(Delivery.End.ACK, null);
        static final Verdict REQUEUED = new Verdict(Delivery.End.REQUEUE, null);

        static Verdict failed(Failure failure) {
            return new Verdict(Delivery.End.ACK, failure);
        }
    }

    final long began = System.nanoTime();

    /** Completes when another attempt may take its place. */
    final CompletableFuture<Void> turn = new CompletableFuture<>();

    private final BiConsumer<Attempt, Verdict> settle;
    private @Nullable Thread thread = Thread.currentThread();
    private @Nullable Verdict verdict;
    private boolean provisional;
    private boolean settled;
    private boolean finished;
    private boolean timedOut;

    /** @param provisional whether a verdict waits for {@link #finish}, where a failure overrules it */
    Attempt(boolean provisional, BiConsumer<Attempt, Verdict> settle) {
        this.provisional = provisional;
        this.settle = settle;
    }

    @Override
    public void ack() {
        give(Verdict.HANDLED);
    }

    @Override
    public void requeue() {
        give(Verdict.REQUEUED);
    }

    @Override
    public void reject(String reason) {
        give(Verdict.failed(new Failure(Reason.REJECTED, String.valueOf(reason), null)));
    }

    synchronized boolean hasVerdict() {
        return verdict != null;
    }

    synchronized boolean isAcknowledged() {
        return Verdict.HANDLED.equals(verdict);
    }

    private void give(Verdict given) {
        Verdict due;
        synchronized (this) {
            verdict = verdict != null ? verdict : given;
            due = claim();
        }
        carryOut(due);
    }

    /** The method has returned or thrown, so its thread must not be interrupted any more. */
    void leaveThread() {
        synchronized (this) {
            thread = null;
            Thread.interrupted();
        }
        if (hasTimedOut()) {
            // Its stage, if it has one, may never complete.
            finish(null);
        }
    }

    /**
     * The method, its stage and its reply are done.
     *
     * @param outcome null if the verdict is left to the {@link Acknowledgment}
     * @return false if it came too late to count
     */
    boolean finish(@Nullable Verdict outcome) {
        Verdict due;
        boolean counts;
        synchronized (this) {
            counts = !settled && !timedOut;
            if (counts && outcome != null) {
                verdict = outcome;
            }
            provisional = false;
            finished = true;
            due = claim();
        }
        carryOut(due);
        turn.complete(null);
        return counts;
    }

    /** @param waitForMethod whether the verdict must wait while the method still runs, as it must to keep order */
    void timeOut(Function<StackTraceElement[], Failure> failure, boolean waitForMethod) {
        Verdict due;
        boolean running;
        synchronized (this) {
            if (isOver() || timedOut) {
                return;
            }
            timedOut = true;
            running = thread != null;
            finished |= !running;
            verdict = Verdict.failed(failure.apply(thread != null ? thread.getStackTrace() : new StackTraceElement[0]));
            provisional = waitForMethod && running;
            if (thread != null) {
                thread.interrupt();
            }
            due = claim();
        }
        carryOut(due);
        if (!running) {
            turn.complete(null);
        }
    }

    /** Whether it is settled and has given up its turn. */
    synchronized boolean isOver() {
        return settled && finished;
    }

    synchronized boolean hasTimedOut() {
        return timedOut;
    }

    private @Nullable Verdict claim() {
        if (settled || provisional || verdict == null) {
            return null;
        }
        settled = true;
        return verdict;
    }

    private void carryOut(@Nullable Verdict due) {
        if (due != null) {
            settle.accept(this, due);
        }
    }
}
