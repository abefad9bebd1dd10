package io.reliableamqp.handler;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.send.HandlerSends;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.function.BiFunction;
import org.jspecify.annotations.Nullable;

/**
 * An attempt that takes several runs of the method, because its sender batched the items. The broker settles only whole
 * messages, so it is handled when every run is, and any other verdict is the verdict on all and ends the sequence.
 */
final class ItemSequence {
    private final List<Invocation> items;
    private final MessageHandler.Call attempt;

    private final int first;

    /** The items whose run has had the verdict that they are handled. Guarded by itself. */
    private final BitSet handledItems = new BitSet();

    private volatile boolean onlyDuplicates = true;
    private volatile boolean ended;

    /** @param handledBefore those at the start that were handled before the message was made to wait */
    ItemSequence(List<Invocation> items, int handledBefore, MessageHandler.Call attempt) {
        this.items = items;
        this.attempt = attempt;
        // Anyone can write the header that this comes from.
        this.first = handledBefore < items.size() ? handledBefore : 0;
        handledItems.set(0, first);
    }

    /**
     * Waits for each run's stage, so that every run begins on the handler's thread, within {@code concurrency}.
     *
     * @param ordered whether a run also waits for the verdict on the one before, which a reply can delay
     */
    void run(
            int itemsPerRun,
            boolean ordered,
            BiFunction<List<Invocation>, MessageHandler.Call, CompletableFuture<?>> method) {
        for (int from = first; from < items.size() && !ended && !attempt.hasTimedOut(); from += itemsPerRun) {
            Run run = new Run(from, Math.min(from + itemsPerRun, items.size()));
            try {
                if (from > first) {
                    attempt.awaitTurn();
                }
                CompletableFuture<?> finished = method.apply(items.subList(run.from, run.to), run);
                if (attempt.hasTimedOut()) {
                    // The method may have swallowed the interrupt that would end a wait.
                    return;
                }
                finished.get();
                if (ordered) {
                    run.verdict.get();
                }
            } catch (ExecutionException | InterruptedException | RuntimeException e) {
                // Unless the run or the timeout has given its own verdict, the items behind it must not be left without
                // one.
                ended = true;
                attempt.give(new Verdict.Failed(Failure.of(null, e), markHandled(0, 0)));
            }
        }
    }

    /** Returns how many items from the start are then handled. */
    private int markHandled(int from, int to) {
        synchronized (handledItems) {
            handledItems.set(from, to);
            return handledItems.nextClearBit(0);
        }
    }

    private final class Run extends ForwardingCall {
        final int from;
        final int to;
        final CompletableFuture<Verdict> verdict = new CompletableFuture<>();

        Run(int from, int to) {
            super(ItemSequence.this.attempt);
            this.from = from;
            this.to = to;
        }

        @Override
        public synchronized boolean give(Verdict given) {
            if (verdict.isDone()) {
                return false;
            }
            if (given instanceof Verdict.Handled handled) {
                if (!handled.duplicate()) {
                    onlyDuplicates = false;
                }
                if (markHandled(from, to) == items.size()) {
                    attempt.give(onlyDuplicates ? Verdict.DUPLICATE : Verdict.HANDLED);
                }
            } else {
                ended = true;
                attempt.give(
                        given instanceof Verdict.Failed failed
                                ? new Verdict.Failed(
                                        SenderBatch.at(from, to, items.size(), failed.failure()), markHandled(0, 0))
                                : given);
            }
            return verdict.complete(given);
        }

        /** The items behind this one have not run. */
        @Override
        public void threw(Throwable failure, @Nullable HandlerSends begun) {
            attempt.threw(failure, null);
        }
    }
}
