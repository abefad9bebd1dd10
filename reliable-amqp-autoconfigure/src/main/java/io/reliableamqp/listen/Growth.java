package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.function.IntConsumer;

/**
 * Picks the moment to replace a consumer by a larger one. A delivery that is on its way to a cancelled consumer goes
 * back to the queue, out of order. None is on its way while the prefetch window is full, so acks are withheld until it
 * is. If it does not fill, there is no backlog, and no need to grow yet.
 */
final class Growth {

    private static final long PATIENCE = MILLISECONDS.toNanos(100);
    private static final long PAUSE = MILLISECONDS.toNanos(250);

    private final Acks acks;
    private final IntConsumer replace;
    private int prefetch;
    private String consumer = "";
    private String replacedConsumer = "";
    private long firstTag;
    private long lastTag;

    /** Zero unless it waits for the window to fill. */
    private int wanted;

    private boolean replacing;
    private long since = System.nanoTime() - PAUSE;

    /** @param replace must not block, and must see to it that {@link #end()} is called */
    Growth(Acks acks, IntConsumer replace) {
        this.acks = acks;
        this.replace = replace;
    }

    synchronized void consuming(int size) {
        prefetch = size;
    }

    synchronized void delivered(String consumerTag, long deliveryTag) {
        if (!consumerTag.equals(consumer)) {
            consumer = consumerTag;
            firstTag = deliveryTag;
        }
        lastTag = deliveryTag;
        replaceIfFull();
    }

    synchronized void want(int size) {
        if (System.nanoTime() - since >= PAUSE && acks.withhold()) {
            wanted = size;
            since = System.nanoTime();
            replaceIfFull();
        }
    }

    private void replaceIfFull() {
        if (wanted > 0 && !consumer.equals(replacedConsumer) && acks.untold(firstTag, lastTag) >= prefetch) {
            replacing = true;
            replacedConsumer = consumer;
            replace.accept(wanted);
            wanted = 0;
        }
    }

    /** Call often: it also gives up a wait that has lasted too long. */
    synchronized boolean isUnderWay() {
        if (wanted > 0 && System.nanoTime() - since >= PATIENCE) {
            wanted = 0;
            acks.release();
        }
        return wanted > 0 || replacing;
    }

    synchronized void end() {
        replacing = false;
        since = System.nanoTime() - PAUSE;
        acks.release();
    }
}
