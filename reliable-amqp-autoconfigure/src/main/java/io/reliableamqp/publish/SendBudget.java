package io.reliableamqp.publish;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.jspecify.annotations.Nullable;

/**
 * Bounds the memory that unconfirmed sends hold, and makes senders wait for it: back-pressure.
 *
 * <p>A full queue keeps its sends unconfirmed until their deadline. So that it cannot stop all others, a destination
 * gets more only while it holds less than three times what is free: three quarters alone, and less when others hold
 * some. A thread is limited likewise, since one flood may reach the same queue by many routing keys.
 */
final class SendBudget {

    static final int BYTES = 32 * 1024 * 1024;
    static final int MESSAGES = 4096;

    private static final int DESTINATION_FACTOR = 3;

    /** Above a destination's, so that a thread which has filled one destination's share can still send to others. */
    private static final int THREAD_FACTOR = 7;

    /** A send that is larger than this counts as this much, and so leaves something for the others. */
    private static final long LARGEST_CLAIM = (long) BYTES * DESTINATION_FACTOR / (DESTINATION_FACTOR + 1);

    /** The part of the budget that one send takes. */
    record Claim(Destination destination, Thread sender, long bytes) {

        static Claim of(List<OutboundMessage> messages) {
            long bytes = 0;
            for (OutboundMessage message : messages) {
                bytes += weight(message.size());
            }
            return new Claim(messages.get(0).destination(), Thread.currentThread(), Math.min(bytes, LARGEST_CLAIM));
        }
    }

    /** By destination, and by thread. */
    private final Map<Object, Long> held = new HashMap<>();

    private final Map<Claim, CountDownLatch> waiting = new LinkedHashMap<>();
    private long free = BYTES;

    /** A small message weighs as much as its share of the count, so one bound serves for both. */
    static long weight(long bytes) {
        return Math.max(bytes, BYTES / MESSAGES);
    }

    /** Returns whether it was granted within that time. An interrupt ends the wait, and stays set. */
    boolean acquire(Claim claim, long waitNanos) {
        CountDownLatch granted;
        synchronized (this) {
            if (grant(claim)) {
                return true;
            }
            granted = new CountDownLatch(1);
            waiting.put(claim, granted);
        }
        try {
            if (waitNanos > 0 && granted.await(waitNanos, NANOSECONDS)) {
                return true;
            }
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
        synchronized (this) {
            // It may have been granted since the wait ended.
            return waiting.remove(claim) == null;
        }
    }

    synchronized void release(Claim claim) {
        add(claim, -claim.bytes());
        for (var waiters = waiting.entrySet().iterator(); waiters.hasNext(); ) {
            var waiter = waiters.next();
            if (grant(waiter.getKey())) {
                waiter.getValue().countDown();
                waiters.remove();
            }
        }
    }

    /** The claim's own size plays no part, or a stream of small sends would starve a large one. */
    private boolean grant(Claim claim) {
        boolean allowed = held.getOrDefault(claim.destination(), 0L) < DESTINATION_FACTOR * free
                && held.getOrDefault(claim.sender(), 0L) < THREAD_FACTOR * free;
        if (allowed) {
            add(claim, claim.bytes());
        }
        return allowed;
    }

    private void add(Claim claim, long bytes) {
        free -= bytes;
        held.merge(claim.destination(), bytes, SendBudget::sumUnlessZero);
        held.merge(claim.sender(), bytes, SendBudget::sumUnlessZero);
    }

    private static @Nullable Long sumUnlessZero(long first, long second) {
        return first + second == 0 ? null : Long.valueOf(first + second);
    }
}
