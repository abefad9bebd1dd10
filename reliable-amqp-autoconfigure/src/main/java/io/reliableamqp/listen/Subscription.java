package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.broker.QueueTraits;
import io.reliableamqp.listen.Delivery.State;
import io.reliableamqp.support.Backoff;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One channel: its consumer, the acks of its deliveries, and changing its prefetch. */
final class Subscription {
    /** Each ack frame is a replicated write for the broker, so neighbours wait this long to travel together. */
    private static final long ACK_LINGER = MILLISECONDS.toNanos(4);

    private static final long FILL_TIME = MILLISECONDS.toNanos(100);
    private static final long FILL_PAUSE = MILLISECONDS.toNanos(250);
    private static final long GROW_TIME = MILLISECONDS.toNanos(500);
    private static final long GROW_PAUSE = SECONDS.toNanos(10);
    private static final int RETURNS_BEFORE_PAUSES = 3;

    /** They spread the returns that a limit of 20 has left over ten minutes. */
    private static final Backoff PAUSES = new Backoff(Duration.ofMillis(500), Duration.ofMinutes(2));

    /** RabbitMQ 3 shuffles returns that come in a rush. */
    private static final int RETURN_STEP = 16;

    private static final long RETURN_PAUSE = MILLISECONDS.toNanos(30);

    /**
     * A consumer's prefetch is fixed, so another consumer takes its place. A delivery on its way to a cancelled consumer
     * goes back to the queue, out of order. None is on its way while the window is full, so growing withholds acks.
     */
    private enum Resize {
        NONE,
        /** Waits for the window to fill. If it does not, there is no backlog and no need to grow. */
        FILLING,
        /** The larger consumer is being added. A queue with a single active consumer would never deliver to it. */
        ADDING,
        /** The smaller consumer is being cancelled. */
        SWITCHING,
        /** The only consumer is being cancelled. */
        CANCELLING,
        /** There is no consumer, and what has not started is going back. */
        RETURNING
    }

    final QueueTraits traits;
    private final Effects effects;
    private final AckLedger ledger = new AckLedger();
    private final HeldDeliveries held = new HeldDeliveries();
    private int untouched;
    private long acksDueAt = Long.MAX_VALUE;
    private long arrivals;
    private long highestTag;

    private int consumers;
    private int consumer;
    private int prefetch;
    /** Zero until the consumer has had a delivery. */
    private long firstTagOfConsumer;

    private long firstDeliveryAt;

    private boolean knownToBeShared;
    private Resize resize = Resize.NONE;
    private int largerPrefetch;
    /** When the current step of a resize is given up, or the next may begin. */
    private long resizeDeadline;

    Subscription(QueueTraits traits, int prefetch, Effects effects) {
        this.traits = traits;
        this.effects = effects;
        this.knownToBeShared = traits.consumers() == QueueTraits.Consumers.SHARED;
        consume(prefetch);
    }

    private void consume(int size) {
        consumer = ++consumers;
        prefetch = size;
        firstTagOfConsumer = 0;
        effects.consume(consumer, size);
    }

    /** Call for everything that the broker delivers. */
    void arrived(Receipt receipt, long now) {
        arrivals++;
        highestTag = Math.max(highestTag, receipt.tag());
        if (resize == Resize.ADDING && receipt.consumer() == consumers) {
            knownToBeShared = true;
            switchToLarger();
        }
        if (firstTagOfConsumer == 0 && receipt.consumer() == consumer) {
            firstTagOfConsumer = receipt.tag();
            firstDeliveryAt = now;
        }
        addLargerIfFull(now);
    }

    /** Whether a delivery is missing, which is on its way between threads or was dropped by an error. */
    boolean hasGap() {
        return arrivals < highestTag;
    }

    /** It takes up the prefetch until the channel closes. */
    void leaveUntouched(Delivery delivery) {
        untouched++;
        delivery.body.release();
    }

    /** Returns false if this channel does not hold it. */
    boolean acknowledge(Delivery delivery, long now) {
        Receipt receipt = delivery.receipt;
        if (!held.remove(delivery)) {
            return false;
        }
        if (receipt.isSuspect() || delivery.moving) {
            acknowledgeAlone(receipt);
            return true;
        }
        ledger.finish(receipt.tag());
        // A redelivered message may be followed by the one that ends the process, which would undo a lingering ack.
        boolean urgent = receipt.redelivered() || ledger.owed() >= (prefetch + 1) / 2;
        acksDueAt = Math.min(acksDueAt, urgent ? now : now + ACK_LINGER);
        flushDueAcks(now);
        return true;
    }

    /** At once, even while a resize withholds other acks. */
    void acknowledgeAlone(Receipt receipt) {
        ledger.settled(receipt.tag());
        effects.ack(receipt.tag(), false);
    }

    void returnToBroker(Delivery delivery) {
        held.remove(delivery);
        ledger.settled(delivery.receipt.tag());
        effects.returnToBroker(delivery.receipt.tag());
    }

    void flushDueAcks(long now) {
        if (now >= acksDueAt && !withholdsAcks()) {
            flushAcks();
        }
    }

    private void flushAcks() {
        acksDueAt = Long.MAX_VALUE;
        ledger.drain().forEach(ack -> effects.ack(ack.tag(), ack.multiple()));
    }

    /** While it grows. */
    boolean withholdsAcks() {
        return resize == Resize.FILLING || resize == Resize.ADDING || resize == Resize.SWITCHING;
    }

    /** Takes the next step towards this prefetch. Call it often. */
    void resizeTo(int wanted, long now) {
        if (resize == Resize.RETURNING && nextToReturn(1).isEmpty()) {
            resize = Resize.NONE;
            consume(wanted);
        } else if (wanted < prefetch) {
            beginReturning();
        } else if (wanted > prefetch && resize == Resize.NONE && now >= resizeDeadline) {
            resize = Resize.FILLING;
            largerPrefetch = wanted;
            resizeDeadline = now + FILL_TIME;
            addLargerIfFull(now);
        }
    }

    private void addLargerIfFull(long now) {
        if (resize == Resize.FILLING
                && firstTagOfConsumer > 0
                && ledger.untold(firstTagOfConsumer, highestTag) >= prefetch) {
            resize = Resize.ADDING;
            resizeDeadline = now + GROW_TIME;
            effects.consume(++consumers, largerPrefetch);
        }
    }

    void consuming(int added) {
        if (resize == Resize.ADDING && added == consumers && knownToBeShared) {
            switchToLarger();
        }
    }

    private void switchToLarger() {
        resize = Resize.SWITCHING;
        effects.cancel(consumer);
        consumer = consumers;
        prefetch = largerPrefetch;
        firstTagOfConsumer = 0;
    }

    void cancelled(int which, long now) {
        if (resize == Resize.SWITCHING || (resize == Resize.CANCELLING && which == consumer)) {
            resize = resize == Resize.SWITCHING ? Resize.NONE : Resize.RETURNING;
            resizeDeadline = now;
            flushAcks();
        }
    }

    /** No ack is withheld past a deadline, however slowly the broker answers. */
    void enforceResizeDeadline(long now) {
        if (withholdsAcks() && now >= resizeDeadline) {
            if (resize == Resize.ADDING && knownToBeShared) {
                switchToLarger();
            }
            if (resize == Resize.ADDING) {
                effects.cancel(consumers);
            }
            resizeDeadline = now + (resize == Resize.ADDING ? GROW_PAUSE : FILL_PAUSE);
            resize = Resize.NONE;
            flushAcks();
        }
    }

    /** Cancelling a single active consumer would activate a standby while this channel still holds deliveries. */
    private boolean mayCancel() {
        return knownToBeShared && !traits.temporary();
    }

    void beginReturning() {
        if (resize == Resize.NONE && mayCancel()) {
            resize = Resize.CANCELLING;
            effects.cancel(consumer);
        }
    }

    boolean isReturning() {
        return resize == Resize.CANCELLING || resize == Resize.RETURNING;
    }

    /** The deliveries that should go back to the broker now. */
    List<Delivery> dueToReturn(long now) {
        if (resize != Resize.RETURNING || now < resizeDeadline) {
            return List.of();
        }
        resizeDeadline = now + RETURN_PAUSE;
        return nextToReturn(RETURN_STEP);
    }

    private List<Delivery> nextToReturn(int most) {
        return held.stream()
                .filter(each -> each.state == State.QUEUED && mayReturn(each))
                .limit(most)
                .toList();
    }

    boolean mayReturn(Delivery delivery) {
        return held.contains(delivery) && !delivery.moving && !delivery.receipt.isSuspect() && !isNearLimit(delivery);
    }

    /** Not quite full, since the broker takes a moment to replace what was acknowledged. */
    boolean isCrowded() {
        return 4L * usedPrefetch() > 3L * prefetch;
    }

    boolean isFull() {
        return usedPrefetch() >= prefetch;
    }

    private int usedPrefetch() {
        return held.size() - held.suspects() + untouched;
    }

    /** Whether another few returns could make the broker drop it. */
    boolean isNearLimit(Delivery delivery) {
        return returnsToSpare(delivery) <= 0;
    }

    /** How long to stay away after this channel is lost, since each such loss brings what it could not move nearer to the limit. */
    long pauseAfterLoss() {
        long overdue = held.stream()
                .filter(each -> !each.receipt.isSuspect())
                .mapToLong(each -> -returnsToSpare(each))
                .max()
                .orElse(0);
        return overdue < RETURNS_BEFORE_PAUSES || !traits.hasSuspectQueue()
                ? 0
                : PAUSES.after((int) Math.min(overdue - RETURNS_BEFORE_PAUSES + 1, Integer.MAX_VALUE))
                        .toNanos();
    }

    /** Negative if it came back once more before it could be moved. */
    long returnsToSpare(Delivery delivery) {
        Receipt receipt = delivery.receipt;
        return (receipt.isSuspect() ? QueueTraits.SAFE_RETURNS : traits.safeReturns()) - receipt.returns();
    }

    /** @param cancelFirst cancelling waits until the queue has the acks, but may change the order of what comes back */
    void close(boolean cancelFirst) {
        flushAcks();
        effects.close(cancelFirst && resize == Resize.NONE && mayCancel() ? consumer : 0);
    }

    HeldDeliveries held() {
        return held;
    }

    int prefetch() {
        return prefetch;
    }

    /** Null unless it is known to be its queue's single active consumer, which only a delivery shows. */
    @Nullable
    Long activeSince() {
        return knownToBeShared || firstTagOfConsumer == 0 ? null : firstDeliveryAt;
    }

    boolean isKnownToBeActive() {
        return knownToBeShared || firstTagOfConsumer > 0;
    }

    /** When it needs a tick, or {@link Long#MAX_VALUE}. */
    long nextDeadline() {
        return withholdsAcks() ? resizeDeadline : acksDueAt;
    }
}
