package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

/**
 * Sizes the prefetch from the handler's measured speed: enough to keep it busy, and too little to keep work from other
 * instances, run into the broker's consumer timeout, or fill the heap.
 */
final class Prefetch {

    /** Holding more bytes than this, a listener turns further deliveries away. It is sized for half. */
    static final long MAX_HELD_BYTES = 64L * 1024 * 1024;

    /** Larger gains no speed. */
    private static final int AMPLE = 1000;

    /** It shrinks when it holds this many times the work that it aims for. */
    private static final int EXCESS = 16;

    /** A pause of the whole process must not look like a slow handler. */
    private static final long PATIENCE = SECONDS.toNanos(2);

    private static final long CALM_AFTER_SHRINKING = SECONDS.toNanos(10);

    private final int concurrency;
    private final int least;
    private final int most;
    private final double aimNanos;
    private int size;
    private Dispatcher.Load measuredFrom = new Dispatcher.Load(0, 0, 0, 0);
    private double nanosEach;
    private long bytes;
    private long deliveries;
    private long bytesEach;
    private long lastFitted;
    private long lastReviewed;
    private long mayGrowFrom;

    Prefetch(ListenerSettings settings, long now) {
        concurrency = settings.concurrency();
        least = settings.slots();
        most = Math.min(Math.max(AMPLE, 4 * least), ListenerSettings.MAX_PREFETCH);
        // An ordered listener shares its queue with nobody, and must be able to look past a slow key.
        aimNanos = MILLISECONDS.toNanos(settings.ordered() ? 4000 : 250);
        size = settings.ordered() ? most : least;
        lastFitted = now;
        mayGrowFrom = now;
    }

    synchronized int size() {
        return size;
    }

    synchronized void received(int bodyBytes) {
        bytes += bodyBytes;
        deliveries++;
    }

    /** So many deliveries reached {@link #MAX_HELD_BYTES}. */
    synchronized void overflowed(int held, long now) {
        shrinkTo(Math.max(least, Math.min(size, held) / 2), now);
    }

    /** Call often while there is work. Returns the size that it should have. */
    synchronized int review(Dispatcher.Load load, int held, long now) {
        boolean measured = measure(load);
        double spare = concurrency * aimNanos / Math.max(1, nanosEach);
        long fitting = MAX_HELD_BYTES / 2 / Math.max(1, bytesEach);
        int wanted = (int) Math.max(least, Math.min(least + spare, (double) Math.min(most, fitting)));
        // Time without a review, as when it was idle, tells nothing.
        if (Math.min(size, held) - least <= EXCESS * spare || now - lastReviewed >= PATIENCE) {
            lastFitted = now;
        }
        lastReviewed = now;
        if (now - lastFitted >= PATIENCE) {
            shrinkTo(wanted, now);
        } else if (measured && now - mayGrowFrom >= 0 && wanted >= Math.min(2 * size, most)) {
            size = wanted;
        }
        return size;
    }

    private boolean measure(Dispatcher.Load load) {
        long handled = load.handled() - measuredFrom.handled();
        double busy = (double) (load.finishedNanos() - measuredFrom.finishedNanos());
        if (handled < least) {
            // Too few have finished for an average, but those that run have taken this long already.
            long started = handled + (long) load.running() * least / concurrency;
            nanosEach = Math.max(nanosEach, (busy + load.runningNanos()) / Math.max(1, started));
            return false;
        }
        nanosEach = busy / handled;
        measuredFrom = load;
        if (deliveries > 0) {
            bytesEach = bytes / deliveries;
            bytes = 0;
            deliveries = 0;
        }
        return true;
    }

    private void shrinkTo(int smaller, long now) {
        size = smaller;
        lastFitted = now;
        mayGrowFrom = now + CALM_AFTER_SHRINKING;
    }
}
