package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.listen.Delivery.State;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.Set;
import java.util.function.LongUnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Gives deliveries their turns: at most {@code concurrency} at once, equal keys one after another, batches when full or
 * due, and none during a pause or ahead of the rate limit. It outlives channels, so a key stays taken while a handler from before a reconnect still runs.
 */
final class Dispatcher {
    /** Just under the promised 100 ms. */
    private static final long BATCH_WAIT = MILLISECONDS.toNanos(90);
    /** How long an interrupted handler has to return before another thread takes its slot. */
    private static final long INTERRUPT_GRACE = SECONDS.toNanos(1);

    private static final int MIN_ABANDONED_LIMIT = 16;

    enum Load {
        IDLE,
        BUSY,
        /** Nothing else may start. */
        EXCLUSIVE
    }

    private final int concurrency;
    private final int batchSize;
    private final int maxWorkers;
    private final long ackTimeout;
    private final PrefetchRule prefetchRule;
    private final Effects effects;
    private final Pause pause;
    private final RateLimiter rate;

    private final KeyedQueue queue = new KeyedQueue();
    private final PriorityQueue<Delivery> delayed =
            new PriorityQueue<>(Comparator.comparingLong(delivery -> delivery.notBefore));
    /** Those that failed for want of a dependency, and take turns behind all others. Longest waiting first. */
    private final Deque<Delivery> setAside = new ArrayDeque<>();

    /** Those that have a slot or an unsettled delivery, oldest first. */
    private final Set<Attempt> attempts = new LinkedHashSet<>();

    private final Map<Delivery, Attempt> attemptOf = new HashMap<>();

    final LostHandOffs lostHandOffs = new LostHandOffs();

    private int usedSlots;
    /** Whether nothing else may start, until a trial is recorded or the attempt that it led to is over. */
    private boolean exclusive;

    private int workers;
    private boolean workerStarting;
    /** Threads that ignored their interrupt, and no longer count as workers. */
    private int abandoned;

    Dispatcher(ListenerSettings settings, int maxWorkers, PrefetchRule prefetchRule, Pause pause, Effects effects) {
        this.pause = pause;
        this.rate = new RateLimiter(settings.rateLimit());
        this.concurrency = settings.concurrency();
        this.batchSize = Math.max(1, settings.batchSize());
        this.ackTimeout = settings.ackTimeout().toNanos();
        this.maxWorkers = maxWorkers;
        this.prefetchRule = prefetchRule;
        this.effects = effects;
    }

    void add(Delivery delivery) {
        delivery.state = State.QUEUED;
        queue.add(delivery);
    }

    /** Gives another turn to one that has its key, not before its {@link Delivery#notBefore}. */
    void again(Delivery delivery) {
        add(delivery);
        queue.releaseKeyOf(delivery);
    }

    void setAside(Delivery delivery) {
        delivery.state = State.DELAYED;
        delivery.setAside = true;
        setAside.add(delivery);
        // Keys that fail together often came together, so every other try goes to the far end.
        if (delivery.key != null) {
            queue.promoteLastAfter(delivery);
        }
    }

    /** A handler has put off one key. */
    void preferOtherKeys() {
        queue.promoteFirstUnpostponed();
    }

    void endSettingAside() {
        queue.endPromotion();
        while (!setAside.isEmpty()) {
            takeUpAgain();
        }
    }

    private void takeUpAgain() {
        Delivery longestWaiting = setAside.remove();
        longestWaiting.setAside = false;
        again(longestWaiting);
    }

    int countKeys() {
        return queue.keys();
    }

    int countSetAside() {
        return setAside.size();
    }

    void releaseKeyOf(Delivery delivery) {
        queue.releaseKeyOf(delivery);
    }

    /** Takes it out, unless a handler or a copy is at work on it. */
    void withdraw(Delivery delivery) {
        switch (delivery.state) {
            case QUEUED -> queue.remove(delivery);
            case DELAYED -> {
                delayed.remove(delivery);
                setAside.remove(delivery);
                queue.releaseKeyOf(delivery);
                delivery.state = State.QUEUED;
            }
            case RECORDING_TRIAL -> {
                freeSlot();
                queue.releaseKeyOf(delivery);
                delivery.state = State.QUEUED;
            }
            case RUNNING, COPYING, SETTLED -> {}
        }
    }

    void endDelays(long now) {
        while (!delayed.isEmpty() && delayed.element().notBefore <= now) {
            again(delayed.remove());
        }
    }

    /** The delivery whose turn it is, if a slot is free and its batch need not wait. */
    @Nullable
    Delivery peek(long now) {
        Delivery first = queue.peek();
        for (; first != null && first.mustWait(now); first = queue.peek()) {
            first.state = State.DELAYED;
            (first.setAside ? setAside : delayed).add(queue.take());
        }
        if (usedSlots >= concurrency || exclusive || now < opensAt()) {
            return null;
        }
        if (first == null) {
            if (setAside.isEmpty()) {
                return null;
            }
            takeUpAgain();
            return peek(now);
        }
        return first.alone || queue.ready() >= batchSize || now >= first.receivedAt + BATCH_WAIT ? first : null;
    }

    /** Before this, a pause or the rate limit lets nothing start. */
    long opensAt() {
        return Math.max(pause.opensAt(), rate.opensAt());
    }

    /** For a further run of the method within an attempt. Returns how long it must wait. */
    long takeTurnWithin(long now) {
        return rate.take(now);
    }

    /** An attempt has ended without a call of the method. */
    void giveTurnBack() {
        rate.giveBack();
    }

    /** Gives the key and a slot to the delivery that {@link #peek} gave, without running it. */
    Delivery reserve(boolean onlySlot) {
        usedSlots++;
        exclusive = onlySlot;
        return queue.take();
    }

    /** Starts the delivery that {@link #peek} gave, and as many more as may share its batch. */
    Attempt start(boolean onlySlot, long now) {
        Delivery first = reserve(onlySlot);
        List<Delivery> batch = first.alone || batchSize == 1 ? List.of(first) : fill(first, now);
        Attempt attempt = new Attempt(batch, now);
        attempt.exclusive = onlySlot;
        for (Delivery delivery : batch) {
            delivery.state = State.RUNNING;
            attemptOf.put(delivery, attempt);
            delivery.hasRun = true;
        }
        if (attempts.isEmpty()) {
            prefetchRule.becameBusy(now);
        }
        attempts.add(attempt);
        rate.take(now);
        pause.attemptBegan(now);
        return attempt;
    }

    private List<Delivery> fill(Delivery first, long now) {
        List<Delivery> batch = new ArrayList<>(List.of(first));
        for (Delivery next = queue.peek();
                batch.size() < batchSize && next != null && !next.alone && !next.mustWait(now);
                next = queue.peek()) {
            batch.add(queue.take());
        }
        return batch;
    }

    /** Undoes {@link #reserve}, but for the key. */
    void freeSlot() {
        usedSlots--;
        exclusive = false;
    }

    /** The method has returned, and its stage, if it has one, has completed or timed out. */
    void freeSlotOf(Attempt attempt, long now) {
        if (attempt.holdsSlot) {
            attempt.holdsSlot = false;
            attempt.slotFreedAt = now;
            usedSlots--;
            forgetIfOver(attempt, now);
        }
    }

    void gotVerdict(Delivery delivery, boolean handled, long now) {
        Attempt attempt = attemptOf.remove(delivery);
        if (attempt != null) {
            pause.gotVerdict();
            if (handled) {
                pause.succeeded(attempt.began, now);
                endSettingAside();
            }
            attempt.unsettled--;
            prefetchRule.finished(attempt.holdsSlot ? 0 : now - attempt.slotFreedAt);
            forgetIfOver(attempt, now);
        }
    }

    /** Ends the attempt without a verdict, if its method has handed the delivery on and returned. */
    void takeBackIfHandedOn(Delivery delivery, long now) {
        Attempt attempt = attemptOf.get(delivery);
        if (attempt != null && !attempt.holdsSlot && attempt.claim(delivery)) {
            attemptOf.remove(delivery);
            attempt.unsettled--;
            pause.gotVerdict();
            forgetIfOver(attempt, now);
            delivery.state = State.QUEUED;
            lostHandOffs.add(attempt, now);
        }
    }

    boolean hasHandedOn(int prefetch) {
        return attempts.size() + lostHandOffs.excess() >= prefetch;
    }

    private void forgetIfOver(Attempt attempt, long now) {
        if (attempt.exclusive && !attempt.holdsSlot && (attempt.unsettled == 0 || attempt.abandoned)) {
            attempt.exclusive = false;
            exclusive = false;
        }
        if (!attempt.holdsSlot && attempt.unsettled == 0 && attempts.remove(attempt) && attempts.isEmpty()) {
            prefetchRule.becameIdle(now);
        }
    }

    /** Workers start one another, so a fast handler is served by few threads. */
    boolean mayStartWorker() {
        return !workerStarting && workers < maxWorkers;
    }

    void startWorker() {
        workerStarting = true;
        workers++;
        effects.startWorker();
    }

    /** @param previous null for a worker that has just started */
    void workerIsFree(@Nullable Attempt previous) {
        if (previous == null) {
            workerStarting = false;
        } else if (previous.holdsWorker) {
            previous.holdsWorker = false;
        } else {
            abandoned--;
            workers++;
        }
    }

    void workerLeaves() {
        workers--;
    }

    void enforceAckTimeout(long now) {
        lostHandOffs.expire(now);
        List<Attempt> late = attempts.stream()
                .takeWhile(attempt -> now - attempt.began >= ackTimeout)
                .toList();
        for (Attempt attempt : late) {
            if (!attempt.overdue) {
                attempt.overdue = true;
                effects.timeOut(attempt);
            } else if (attempt.holdsWorker && isPastGrace(attempt, now) && abandoned < abandonedLimit()) {
                attempt.holdsWorker = false;
                attempt.abandoned = true;
                abandoned++;
                workers--;
                freeSlotOf(attempt, now);
            }
        }
    }

    private boolean isPastGrace(Attempt attempt, long now) {
        return now - attempt.began >= ackTimeout + INTERRUPT_GRACE;
    }

    private int abandonedLimit() {
        return Math.max(MIN_ABANDONED_LIMIT, concurrency);
    }

    /** Why a handler that ignores its interrupt holds up other messages, or null. */
    @Nullable
    String problem(long now) {
        Attempt oldest = attempts.isEmpty() ? null : attempts.iterator().next();
        if (oldest == null || !isPastGrace(oldest, now - INTERRUPT_GRACE)) {
            return null;
        }
        return (oldest.holdsWorker
                        ? "more than " + abandoned
                                + " handlers ignore the interrupt at ack-timeout, so no thread replaces them"
                        : "a handler ignores the interrupt at ack-timeout, and its key must wait for it")
                + ". Give the calls that it makes a timeout.";
    }

    /** When {@link #peek} may give more without any event, or {@link Long#MAX_VALUE}. */
    long nextDeadline(long now) {
        long deadline = delayed.isEmpty() ? Long.MAX_VALUE : delayed.element().notBefore;
        deadline = opensAt() > now ? Math.min(deadline, opensAt()) : deadline;
        Delivery first = batchSize > 1 ? queue.peek() : null;
        return first != null && first.receivedAt + BATCH_WAIT > now
                ? Math.min(deadline, first.receivedAt + BATCH_WAIT)
                : deadline;
    }

    /** Work that a method has handed on counts too, since it may end the process as well. */
    boolean isBusy() {
        return usedSlots > 0 || hasLiveAttemptFrom(Long.MAX_VALUE);
    }

    Load load() {
        return exclusive ? Load.EXCLUSIVE : isBusy() ? Load.BUSY : Load.IDLE;
    }

    /** Whether an attempt that began by this time is open, and can be expected to end. */
    boolean hasLiveAttemptFrom(long time) {
        for (Attempt attempt : attempts) {
            if (!attempt.abandoned) {
                return attempt.began <= time;
            }
        }
        return false;
    }

    int openAttempts() {
        return attempts.size();
    }

    /** How long nothing can start because each key that it holds waits for its time. Null if that is not so. */
    @Nullable
    Duration allDelayedFor(long now) {
        return delayed.isEmpty() || queue.ready() > 0 || !attempts.isEmpty()
                ? null
                : Duration.ofNanos(Math.max(0, delayed.element().notBefore - now));
    }

    /** Whether no key could use a slot but those that wait for a dependency or as their handler asked. */
    boolean hasOnlyWaitingKeys(long now) {
        boolean triesAgain = attemptOf.keySet().stream().anyMatch(delivery -> delivery.postponed);
        return queue.hasOnlyPostponedReady()
                && (usedSlots < concurrency || triesAgain)
                && !pause.wasAskedFor(now)
                && (triesAgain || !setAside.isEmpty() || delayed.stream().anyMatch(delivery -> delivery.postponed));
    }

    /** How long nothing will start, if nothing arrives. Zero while anything runs. */
    long untilNextStart(long now) {
        long due = delayed.isEmpty() || queue.ready() > 0 || !setAside.isEmpty() ? now : delayed.element().notBefore;
        return attempts.isEmpty() ? Math.max(now, Math.max(due, opensAt())) - now : 0;
    }

    /** The times keep their order, so the delayed deliveries need no sorting. */
    void shortenWaits(Iterable<Delivery> held, long nanos, long now) {
        LongUnaryOperator sooner = time -> time > now ? Math.max(now, time - nanos) : time;
        held.forEach(delivery -> delivery.notBefore = sooner.applyAsLong(delivery.notBefore));
        pause.shortenWait(sooner);
        rate.shortenWait(sooner);
        endDelays(now);
    }

    /** Whether anything waits for a time that is known. */
    boolean isWaiting(long now) {
        return !delayed.isEmpty() || now < opensAt();
    }

    long ageOfOldestAttempt(long now) {
        return attempts.isEmpty() ? 0 : now - attempts.iterator().next().began;
    }
}
