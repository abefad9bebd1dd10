package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.rabbitmq.client.Channel;
import io.reliableamqp.broker.Declaration;
import io.reliableamqp.broker.Declarer;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Ticker;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One {@code @ReliableListener}: keeps a subscription open for as long as it is started, whatever happens to it. */
public final class Listener {

    private static final Logger log = LoggerFactory.getLogger(Listener.class);
    private static final Duration PAUSE = Duration.ofMillis(250);
    private static final Duration PAUSE_AFTER_REFUSAL = Duration.ofSeconds(2);
    private static final Duration TICK = Duration.ofMillis(50);

    /** A new listener has the smallest prefetch until it is measured, so its first ticks come sooner. */
    private static final Duration FIRST_TICK = Duration.ofMillis(3);

    /** For a queue on which replacing the consumer is not safe. */
    private static final int FIXED_PREFETCH = 50;

    private final ListenerSettings settings;
    private final ListenerMethod method;
    private final List<Declaration> topology;
    private final Tools tools;
    private final Pipeline pipeline;
    private final Prefetch prefetch;
    private final Ticker ticker;

    /** Differs for each start, so that a retry from before a stop does nothing. Null while stopped. */
    private volatile @Nullable Object run;

    private volatile @Nullable Subscription subscription;
    private volatile @Nullable String problem;

    private CompletableFuture<Void> started = CompletableFuture.completedFuture(null);
    private CompletableFuture<Void> handedBack = CompletableFuture.completedFuture(null);
    private final List<CompletableFuture<Void>> closing = new ArrayList<>();

    /** @param topology what it needs on the broker, its own queue first */
    public Listener(ListenerSettings settings, ListenerMethod method, List<Declaration> topology, Tools tools) {
        this.settings = settings;
        this.method = method;
        this.topology = topology;
        this.tools = tools;
        this.pipeline = new Pipeline(settings, method, tools);
        this.prefetch = new Prefetch(settings, System.nanoTime());
        this.ticker = new Ticker(tools.broker().timer(), FIRST_TICK, TICK, this::tick);
    }

    /** The future completes after the first attempt to subscribe. It goes on trying for ever. */
    public synchronized CompletableFuture<Void> start() {
        // A mock would acknowledge real messages and do nothing with them.
        if (run == null && !method.isMock()) {
            Object thisRun = new Object();
            run = thisRun;
            problem = "it has not subscribed yet";
            subscribeOnceHandedBack(thisRun);
        }
        return started;
    }

    /** The future completes when running handlers have finished and the rest is handed back, or time is up. */
    public synchronized CompletableFuture<Void> stop() {
        run = null;
        problem = null;
        retireCurrent(tools.stopTimeout());
        // A handler may outlive its delivery: it has acknowledged early, or its channel has died.
        CompletableFuture<Boolean> idle = CompletableFuture.supplyAsync(
                () -> Wait.until(() -> isStarted() || pipeline.dispatcher.load().running() == 0, tools.stopTimeout()),
                threads());
        return Wait.forAll(Stream.concat(closing.stream(), Stream.of(idle)))
                .completeOnTimeout(null, tools.stopTimeout().plusSeconds(2).toNanos(), NANOSECONDS);
    }

    private void retireCurrent(Duration limit) {
        Subscription current = subscription;
        subscription = null;
        if (current != null) {
            Retirement retirement = current.retire(limit);
            handedBack = retirement.handedBack;
            closing.removeIf(CompletableFuture::isDone);
            closing.add(retirement.closed);
        }
    }

    private void subscribeOnceHandedBack(Object thisRun) {
        started = handedBack.thenRunAsync(() -> subscribe(thisRun), broker().control());
    }

    private void subscribe(Object thisRun) {
        subscribe(thisRun, null);
    }

    /** @param needed null unless the broker has just refused the other kind */
    private void subscribe(Object thisRun, @Nullable CancelNotice needed) {
        Subscription opening = null;
        try {
            if (!thisRun.equals(run)) {
                return;
            }
            Declarer declarer = broker().declarer();
            declarer.declare(topology);
            // The broker deletes an auto-delete queue when its consumer is replaced.
            boolean temporary = declarer.differsIn(topology.get(0), "auto_delete")
                    || declarer.differsIn(topology.get(0), "durable");
            int fixed = settings.prefetch() == 0 && temporary
                    ? Math.max(FIXED_PREFETCH, settings.slots())
                    : settings.prefetch();
            Channel channel = broker().consuming().openChannel();
            CancelNotice notice =
                    needed != null ? needed : CancelNotice.of(channel, declarer.isKnownToBeQuorum(topology.get(0)));
            opening = new Subscription(this, channel, notice, fixed == 0 ? prefetch : null);
            if (adopt(opening, thisRun)) {
                opening.open(fixed == 0 ? prefetch.size() : fixed);
                subscribed(opening);
            } else {
                ManagedConnection.closeQuietly(channel);
            }
        } catch (IOException | RuntimeException e) {
            boolean outage = Refusal.in(e) == null && broker().consuming().outage() != null;
            if (needed == null && CancelNotice.revealsQuorumQueue(e)) {
                subscribe(thisRun, CancelNotice.BY_GLOBAL_PREFETCH);
            } else if (opening != null) {
                lost(opening, Refusal.describe(e), outage);
            } else {
                subscribeLater(thisRun, Refusal.describe(e), outage);
            }
        }
    }

    private synchronized boolean adopt(Subscription opening, Object thisRun) {
        if (thisRun.equals(run)) {
            subscription = opening;
        }
        return thisRun.equals(run);
    }

    private synchronized void subscribed(Subscription opened) {
        if (opened.equals(subscription)) {
            problem = null;
        }
    }

    /** @param outage whether the whole connection is gone, which is logged once for all listeners */
    synchronized void lost(Subscription ended, String why, boolean outage) {
        Object thisRun = run;
        if (ended.equals(subscription) && thisRun != null) {
            retireCurrent(Duration.ZERO);
            subscribeLater(thisRun, why, outage);
        } else {
            // It was retiring, and its suspects were still allowed to start.
            threads().execute(() -> pipeline.dispatcher.withdraw(ended));
        }
    }

    private synchronized void subscribeLater(Object thisRun, String why, boolean outage) {
        if (!thisRun.equals(run)) {
            return;
        }
        if (!outage && !why.equals(problem)) {
            log.warn(
                    "Listener '{}' cannot consume from '{}', and keeps trying: {}",
                    settings.id(),
                    settings.queues().work(),
                    why);
        }
        Duration pause = outage || problem == null ? PAUSE : PAUSE_AFTER_REFUSAL;
        problem = why;
        broker().control().after(pause, () -> subscribe(thisRun));
    }

    /** Replaces a working subscription, once it has handed back what it has not started. */
    synchronized void replace(Subscription current) {
        Object thisRun = run;
        if (current.equals(subscription) && thisRun != null) {
            retireCurrent(settings.ackTimeout());
            subscribeOnceHandedBack(thisRun);
        }
    }

    /** Keeps an eye on timeouts and the prefetch while there is work. */
    void watch() {
        ticker.keepTicking();
    }

    private boolean tick() {
        pipeline.attempts.enforceTimeout();
        Dispatcher.Load load = pipeline.dispatcher.load();
        Duration oldest = pipeline.attempts.oldest();
        Subscription current = subscription;
        if (current != null) {
            current.review(load, oldest);
        }
        return load.running() > 0 || (current != null && current.hasWork()) || !oldest.isZero();
    }

    public ListenerSettings settings() {
        return settings;
    }

    public BrokerClient broker() {
        return tools.broker();
    }

    public boolean isStarted() {
        return run != null;
    }

    /**
     * A listener's state at one moment.
     *
     * @param problem why it cannot consume, or cannot have its copies confirmed; null if all is well or it is stopped
     * @param held deliveries received and not yet settled
     * @param oldest the age of the oldest unsettled attempt
     */
    public record Status(boolean started, @Nullable String problem, int prefetch, int held, Duration oldest) {
        public State state() {
            return !started ? State.PAUSED : problem == null ? State.UP : State.DOWN;
        }
    }

    public enum State {
        UP,
        DOWN,
        PAUSED
    }

    public Status status() {
        Subscription current = subscription;
        String cannotConsume = problem;
        return new Status(
                isStarted(),
                cannotConsume != null ? cannotConsume : pipeline.settler.problem(),
                current == null ? 0 : current.prefetch(),
                current == null ? 0 : current.held(),
                pipeline.attempts.oldest());
    }

    ListenerMethod method() {
        return method;
    }

    Pipeline pipeline() {
        return pipeline;
    }

    Executor threads() {
        return tools.threads();
    }
}
