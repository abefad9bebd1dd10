package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.broker.QueueTraits;
import io.reliableamqp.handler.ListenerSettings;
import java.util.List;
import java.util.LongSummaryStatistics;
import org.jspecify.annotations.Nullable;

/**
 * How far a listener that keeps order reads ahead. Keys that wait may fill its prefetch and hide healthy ones, so it moves
 * them to the suspect queue and takes the next, up to a limit. A long wait moves a prefetch too, whenever that nears a
 * delivery limit. So past the limit its channels are <em>narrow</em>: they take one message, which keeps the queue theirs,
 * and leave it untouched. Each takes another of the returned messages, and {@link ReturnOrder} undoes that rotation.
 */
final class LookAhead {
    static final int MOST = 10_000;

    /** Few of them are on the heap. */
    private static final long MOST_BYTES = 1L << 30;

    private static final long MOST_BYTES_WITHOUT_FILES = 64L << 20;

    /** Most waits are over sooner, and are not worth moving a prefetch. */
    private static final long PATIENCE = SECONDS.toNanos(10);

    /** With fewer returned messages to rotate, many narrow instances would use up the returns of one. */
    private static final int LEAST_TO_ROTATE = 16;

    private final boolean ordered;
    private final Dispatcher dispatcher;
    private final Pause pause;

    private int prefetch;
    private boolean justEnlarged;
    private boolean narrow;
    private boolean mustWiden;
    private boolean returnsReviewed;

    /** When waiting keys were first found to fill the prefetch, since the last success. */
    private long blockedSince = Long.MAX_VALUE;

    private @Nullable String problem;

    LookAhead(ListenerSettings settings, Dispatcher dispatcher, Pause pause) {
        this.ordered = settings.ordered();
        this.dispatcher = dispatcher;
        this.pause = pause;
        // No instance may hold more than the default does, or the default could not take all that it returns.
        int asked = settings.prefetch() == 0 ? PrefetchRule.AMPLE : settings.prefetch();
        this.prefetch = Math.max(settings.slots(), Math.min(asked, PrefetchRule.AMPLE));
    }

    int prefetch() {
        return narrow ? 1 : prefetch;
    }

    /** Whether a prefetch that is full of returned messages must be raised, to have them all. */
    boolean mayEnlarge() {
        return !narrow && prefetch < PrefetchRule.AMPLE;
    }

    void enlarge() {
        // Most often the window is full of its own returns, and one more message proves that.
        prefetch = Math.min(justEnlarged ? 2 * prefetch : prefetch + 1, PrefetchRule.AMPLE);
    }

    /** Returns whether a delivery from the work queue is to be handled. */
    boolean takes(Receipt receipt) {
        // A wide channel must have it before it nears a delivery limit.
        mustWiden |= narrow && receipt.returns() >= QueueTraits.SAFE_RETURNS - 1;
        return !narrow;
    }

    boolean mustWiden(OpenChannel on) {
        mustWiden |= narrow && on.suspects().holdsAll() && !isPastLimit(on.subscription());
        return mustWiden;
    }

    void closing(OpenChannel closing) {
        Subscription subscription = closing.subscription();
        justEnlarged = closing.order().needsLargerPrefetch();
        narrow = narrow ? !mustWiden : isPastLimit(subscription) && mayRotate(subscription);
        mustWiden = false;
        returnsReviewed = false;
        problem = null;
    }

    private boolean isPastLimit(Subscription subscription) {
        return ordered
                && reachesLimit(
                        subscription,
                        subscription.held().suspects(),
                        subscription.held().suspectBytes());
    }

    private static boolean reachesLimit(Subscription subscription, int messages, long bytes) {
        return messages >= MOST || bytes >= (subscription.held().spillFailed() ? MOST_BYTES_WITHOUT_FILES : MOST_BYTES);
    }

    /** Whether its messages would never be moved all at once, after which alone a channel can turn narrow. */
    private static boolean isOutOfStep(Subscription subscription) {
        LongSummaryStatistics returns =
                windowOf(subscription).stream().mapToLong(Receipt::returns).summaryStatistics();
        return returns.getMax() > (subscription.isFull() ? returns.getMin() : 0);
    }

    private static boolean mayRotate(Subscription subscription) {
        List<Receipt> window = windowOf(subscription);
        return subscription.traits.safeReturns() == QueueTraits.SAFE_RETURNS
                && window.size() >= LEAST_TO_ROTATE
                && window.stream().allMatch(each -> each.returns() == 0);
    }

    private static List<Receipt> windowOf(Subscription subscription) {
        return subscription.held().stream()
                .map(delivery -> delivery.receipt)
                .filter(each -> !each.isSuspect())
                .toList();
    }

    /** Call often while it consumes. */
    void review(OpenChannel on, long now) {
        Subscription subscription = on.subscription();
        if (!ordered || !on.suspects().holdsAll()) {
            return;
        }
        if (!returnsReviewed && on.order().isComplete(now)) {
            returnsReviewed = true;
            if (isPastLimit(subscription) && isOutOfStep(subscription)) {
                on.suspects().makeRoom();
            }
        }
        boolean paused = pause.status(now) != null;
        boolean blocked = subscription.isFull() && (paused || dispatcher.hasOnlyWaitingKeys(now));
        if (pause.succeededSince(blockedSince) || pause.wasAskedFor(now)) {
            blockedSince = Long.MAX_VALUE;
        } else if (blocked) {
            blockedSince = Math.min(blockedSince, now);
        }
        boolean overdue = blocked && now - PATIENCE >= blockedSince;
        boolean atLimit = reachesLimit(
                subscription, subscription.held().size(), subscription.held().bytes());
        problem = overdue && atLimit ? whyKeysAreHidden(paused) : null;
        if (overdue && !atLimit) {
            on.suspects().makeRoom();
        }
    }

    private @Nullable String whyKeysAreHidden(boolean paused) {
        if (!paused) {
            return "its postponed keys have 10,000 messages or the most bytes waiting, so it reads no further, and other keys wait"
                    + " with them. Postpone them for less time, or spread the keys over more queues.";
        }
        // Where many keys fail, nothing says that the next would fare better.
        return dispatcher.countKeys() >= FailingKeys.KEYS_OF_AN_OUTAGE
                ? null
                : "one or two keys keep failing and have 10,000 messages or the most bytes waiting, so it cannot try the keys behind them."
                        + " Unless the dependency is down for all keys, mend theirs, or have their handler throw what pauseOn does not name.";
    }

    @Nullable
    String problem() {
        return problem;
    }
}
