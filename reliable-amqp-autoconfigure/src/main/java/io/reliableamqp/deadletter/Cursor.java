package io.reliableamqp.deadletter;

import io.reliableamqp.DeadLetters.Progress;
import io.reliableamqp.DeadLetters.Selection;
import java.util.BitSet;
import java.util.List;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/** How far one call has got through its selection, over one scan or several. */
final class Cursor {

    private final Selection selection;
    private final Predicate<Progress> watcher;
    private final @Nullable Pace pace;

    /** Sorted; null if the selection names none. */
    private final long @Nullable [] fingerprints;

    private final BitSet takenFingerprints = new BitSet();

    private int limit;
    private int taken;
    private int removed;
    private boolean skippedAny;
    private boolean stopped;
    private boolean resting;
    private @Nullable RuntimeException failure;
    private Progress progress = new Progress(-1, 0, 0);

    Cursor(Selection selection, Predicate<Progress> watcher, @Nullable Pace pace) {
        this.selection = selection;
        this.watcher = watcher;
        this.pace = pace;
        List<Long> named = selection.fingerprints();
        this.fingerprints = named == null
                ? null
                : named.stream().mapToLong(each -> each).sorted().toArray();
        this.limit = named == null ? selection.limit() : Math.min(selection.limit(), named.size());
    }

    boolean wantsMore() {
        return taken < limit && !stopped && !resting;
    }

    /** While every message is selected, a larger round than this would only be put back. */
    int usefulRound() {
        if (skippedAny || !wantsMore()) {
            return Integer.MAX_VALUE;
        }
        return pace == null ? limit - taken : Math.min(limit - taken, pace.perSecond());
    }

    /** Whether the call is to act on this message, now. */
    boolean takes(ParkedMessage letter) {
        if (!wantsMore()) {
            return false;
        }
        int place = fingerprints == null ? 0 : untaken(fingerprints, letter.fingerprint());
        if (place < 0 || !letter.isIn(selection)) {
            skippedAny = true;
            return false;
        }
        if (pace != null && !pace.awaitNext(this::goesOn)) {
            resting = !stopped;
            return false;
        }
        takenFingerprints.set(place);
        taken++;
        return true;
    }

    /** Messages that are equal in everything share a fingerprint, which is then in the list as often. */
    private int untaken(long[] sorted, long fingerprint) {
        int low = 0;
        int high = sorted.length;
        while (low < high) {
            int middle = (low + high) >>> 1;
            if (sorted[middle] < fingerprint || (sorted[middle] == fingerprint && takenFingerprints.get(middle))) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        return low < sorted.length && sorted[low] == fingerprint ? low : -1;
    }

    /** Takes no further message. */
    void end() {
        limit = taken;
    }

    /** Whether the last scan ended only to let others have their turn. If so, the next one goes on. */
    boolean resumes() {
        boolean rested = resting;
        resting = false;
        return rested && goesOn();
    }

    void report(int parked, int unread) {
        progress = new Progress(parked, unread, taken);
        goesOn();
    }

    /** Asks the watcher. */
    boolean goesOn() {
        try {
            stopped = stopped || !watcher.test(progress);
        } catch (RuntimeException e) {
            fail(e);
        }
        return !stopped;
    }

    /** The application's code has thrown. The scan still ends in the usual way, so that it renews what it must. */
    void fail(RuntimeException cause) {
        failure = cause;
        stopped = true;
    }

    void throwIfFailed() {
        if (failure != null) {
            throw failure;
        }
    }

    boolean isStopped() {
        return stopped;
    }

    int parked() {
        return progress.parked();
    }

    void countRemoved(int count) {
        removed += count;
    }

    int removed() {
        return removed;
    }
}
