package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.RateLimit;

/**
 * Sizes the prefetch from the rate at which messages are settled: enough to keep the handler busy, and too little to
 * keep work from other instances, run into a timeout, or fill the heap.
 */
final class PrefetchRule {
    /** Larger gains no speed. */
    static final int AMPLE = 1000;

    private static final long MAX_BYTES = 32L * 1024 * 1024;
    /** The work that should be waiting, in nanoseconds. */
    private static final double AIM = 250e6;
    /** It shrinks when it holds this many times the work that it aims for. */
    private static final int EXCESS = 16;
    /** A pause of the whole process must not look like a slow handler. */
    private static final long SLOW_FOR = SECONDS.toNanos(2);

    private static final long CALM_AFTER_SHRINKING = SECONDS.toNanos(10);
    /** A method with an {@code Acknowledgment} may collect a few messages before it settles the first. */
    private static final int LEAST_WITH_ACKNOWLEDGMENT = 4;

    private final int batchSize;
    private final int slots;
    private final int most;

    /** The messages that the rate limit lets start in a nanosecond. */
    private final double allowedPerNano;

    private final long ackTimeout;
    /** What the method can have at once. Under a rate limit, only as much of that as it has been seen to use. */
    private int least;

    private int size;

    private boolean busy;
    private long busySince;
    private long busyNanos;
    private long finished;
    private long bytes;
    private long deliveries;
    private long shortestHandOff = Long.MAX_VALUE;

    private double perNano = Double.MAX_VALUE;
    /** The least time from a method's return to its verdict, which is the time without queueing behind others. */
    private long handOff = Long.MAX_VALUE;

    private long bytesEach;
    private long lastFitted;
    private long lastReviewed;
    private long mayGrowFrom;

    PrefetchRule(ListenerSettings settings, boolean acknowledges) {
        RateLimit limit = settings.rateLimit();
        batchSize = Math.max(1, settings.batchSize());
        allowedPerNano = limit == null
                ? Double.MAX_VALUE
                : (double) batchSize * limit.starts() / limit.period().toNanos();
        slots = Math.max(settings.slots(), acknowledges ? LEAST_WITH_ACKNOWLEDGMENT : 1);
        least = limit == null ? slots : batchSize;
        most = Math.min(Math.max(AMPLE, 4 * slots), ListenerSettings.MAX_PREFETCH);
        ackTimeout = settings.ackTimeout().toNanos();
        size = least;
    }

    int size() {
        return size;
    }

    void received(int bodyBytes) {
        bytes += bodyBytes;
        deliveries++;
    }

    void becameBusy(long now) {
        busy = true;
        busySince = now;
    }

    void becameIdle(long now) {
        busy = false;
        busyNanos += now - busySince;
    }

    /** @param handOffNanos how long after its slot was free the message got its verdict */
    void finished(long handOffNanos) {
        finished++;
        shortestHandOff = Math.min(shortestHandOff, handOffNanos);
    }

    /** The rate limit would let another attempt start while these are open. */
    void turnUnusedBeside(int attempts) {
        if (least < slots && attempts * batchSize >= least) {
            least = Math.min(2 * least, slots);
            size = Math.max(size, least);
        }
    }

    /**
     * Call often while there is work.
     *
     * @param paused whether it waits for a dependency, which other instances may be able to reach
     */
    void review(int held, long heldBytes, boolean paused, long now) {
        boolean measured = measure(now);
        perNano = paused ? 0 : Math.min(perNano, allowedPerNano);
        // Twice the hand-off, so that work which runs side by side elsewhere can show that it takes more.
        double spare = perNano * Math.min(AIM + (handOff == Long.MAX_VALUE ? 0 : 2.0 * handOff), ackTimeout / 4.0);
        long fitting = MAX_BYTES / Math.max(1, Math.max(bytesEach, heldBytes / Math.max(1, held)));
        int wanted = (int) Math.max(least, Math.min(least + spare, (double) Math.min(most, fitting)));
        // Time without a review, as when it was idle, tells nothing.
        if (Math.min(size, held) - least <= EXCESS * spare || now - lastReviewed >= SLOW_FOR) {
            lastFitted = now;
        }
        lastReviewed = now;
        if (wanted < size && (now - lastFitted >= SLOW_FOR || (heldBytes > 2 * MAX_BYTES && wanted < size / 2))) {
            size = wanted;
            lastFitted = now;
            mayGrowFrom = now + CALM_AFTER_SHRINKING;
        } else if (measured && now >= mayGrowFrom && wanted >= Math.min(2 * size, most)) {
            size = wanted;
        }
    }

    private boolean measure(long now) {
        if (busy) {
            busyNanos += now - busySince;
            busySince = now;
        }
        // Work that is handed off ends in waves, and the rate within one wave says nothing.
        if (finished < least || busyNanos < shortestHandOff) {
            perNano = Math.min(perNano, (double) (finished + least) / Math.max(1, busyNanos));
            return false;
        }
        perNano = (double) finished / Math.max(1, busyNanos);
        handOff = Math.min(handOff, shortestHandOff);
        bytesEach = deliveries > 0 ? bytes / deliveries : bytesEach;
        finished = busyNanos = bytes = deliveries = 0;
        shortestHandOff = Long.MAX_VALUE;
        return true;
    }
}
