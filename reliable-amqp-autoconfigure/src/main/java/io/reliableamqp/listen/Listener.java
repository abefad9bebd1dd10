package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.broker.Declaration;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.MessageHandler;
import io.reliableamqp.publish.BrokerClient;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ScheduledFuture;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** One {@code @ReliableListener}: consumes for as long as it is started, whatever happens to it. */
public final class Listener implements AutoCloseable {
    private static final Logger log = LoggerFactory.getLogger(Listener.class);
    private static final CompletableFuture<Void> DONE = CompletableFuture.completedFuture(null);
    private static final long IDLE_THREAD_SECONDS = 2;
    private static final long WATCH_SECONDS = 1;
    private final ListenerSettings settings;
    private final MessageHandler handler;
    private final ListenerContext context;
    private final @Nullable QueueGroup group;
    private final Supplier<ListenerEvents> member = this::currentEvents;
    private final QueueOpener opener;
    private final ExecutorService threads;
    private final Restarts restarts = new Restarts();
    private final AtomicReference<@Nullable ScheduledFuture<?>> watch = new AtomicReference<>();

    private volatile ListenerRuntime runtime;
    private volatile boolean started;
    private volatile boolean retired;
    /**
     * @param topology what it needs on the broker, its own queue first
     * @param group null unless its queue is one of several ordered ones that instances share out
     */
    public Listener(
            ListenerSettings settings,
            MessageHandler handler,
            List<Declaration> topology,
            @Nullable QueueGroup group,
            ListenerContext context) {
        this.settings = settings;
        this.handler = handler;
        this.context = context;
        this.group = group;
        this.opener = new QueueOpener(settings, topology, context.broker());
        this.threads = new ThreadPoolExecutor(
                0,
                Integer.MAX_VALUE,
                context.virtualThreads() ? 0 : IDLE_THREAD_SECONDS,
                SECONDS,
                new SynchronousQueue<>(),
                context.handlerThreads(),
                new ThreadPoolExecutor.DiscardPolicy());
        this.runtime = new ListenerRuntime(settings, handler, context, opener, threads);
    }

    /** The future completes after the first attempt to subscribe. It goes on trying for ever. */
    public CompletableFuture<Void> start() {
        if (handler.isMock() || retired) {
            return DONE;
        }
        started = true;
        keepWatching();
        return applyStarted(runtime);
    }

    /** The future completes when running handlers have finished and the rest is handed back, or time is up. Its own handler would wait for itself, so there this waits only for the other handlers. */
    public CompletableFuture<Void> stop() {
        started = false;
        ListenerRuntime current = runtime;
        CompletableFuture<Void> finished = applyStarted(current);
        if (current.runner.isOnThisThread()) {
            current.runner.awaitOtherWorkers(context.stopTimeout());
            return DONE;
        }
        return threads.isShutdown() ? DONE : finished;
    }

    /** Stops it for good, whoever else may start it. */
    public CompletableFuture<Void> retire() {
        retired = true;
        return stop();
    }

    private CompletableFuture<Void> applyStarted(ListenerRuntime on) {
        return requireNonNullElse(
                on.events.apply((machine, now) -> {
                    boolean wanted = started && !retired;
                    if (group != null) {
                        group.setStarted(member, wanted);
                    }
                    return wanted ? on.start(machine, now) : on.stop(machine, now);
                }),
                DONE);
    }

    private ListenerEvents currentEvents() {
        return runtime.events;
    }

    /** The pending task also keeps the JVM running while the broker is down, when no connection has a thread. */
    private void keepWatching() {
        if (watch.get() == null) {
            ScheduledFuture<?> task =
                    context.timer().scheduleWithFixedDelay(this::watch, WATCH_SECONDS, WATCH_SECONDS, SECONDS);
            if (!watch.compareAndSet(null, task)) {
                task.cancel(false);
            }
        }
    }

    /** Never throws, which would end the repetition. */
    private void watch() {
        ListenerRuntime current = runtime;
        try {
            Throwable failure = current.events.failure();
            if (failure != null) {
                replace(current, failure);
                return;
            }
            current.checkChannel();
            current.tick();
            if ((!started || retired) && status().held() == 0) {
                stopWatching();
            }
        } catch (Throwable e) {
            runtime.events.fail(e);
        }
    }

    private void stopWatching() {
        ScheduledFuture<?> task = watch.getAndSet(null);
        if (task != null) {
            task.cancel(false);
        }
        if (started && !retired) {
            keepWatching();
        }
    }

    private void replace(ListenerRuntime failed, Throwable failure) {
        long now = ListenerEvents.now();
        if (restarts.shouldAbandon(failed.runner.hasWorkers(), now)) {
            failed.abandon();
            restarts.abandoned(now);
            // Aside, since a logging class that was first used in a full heap fails for ever.
            threads.execute(() -> log.error(
                    "Listener '{}' failed inside, gives its messages back, and starts again", settings.id(), failure));
        } else if (restarts.isDue(now)) {
            runtime = new ListenerRuntime(settings, handler, context, opener, threads);
            restarts.restarted(now);
            var unused = applyStarted(runtime);
        }
    }

    public ListenerSettings settings() {
        return settings;
    }

    public BrokerClient broker() {
        return context.broker();
    }

    public boolean isStarted() {
        return started;
    }

    public ListenerStatus status() {
        ListenerEvents events = runtime.events;
        ListenerStatus status = events.apply(ListenerStateMachine::status);
        if (status != null) {
            String inboundProblem = runtime.inbound.problem();
            if (inboundProblem == null && status.problem() == null) {
                inboundProblem = broker().declarer()
                        .whyNothingComes(settings.queues().work(), runtime.inbound::hasReceivedSince);
            }
            return inboundProblem == null || !started
                    ? status
                    : new ListenerStatus(
                            true, inboundProblem, status.waiting(), status.prefetch(), status.held(), status.oldest());
        }
        String problem =
                "it failed with " + requireNonNull(events.failure()).getClass().getName() + ", and is starting again";
        return new ListenerStatus(started, started ? problem : null, null, 0, 0, Duration.ZERO);
    }

    /** For the test kit: how long a delay, a pause or the rate limit lets nothing start. */
    public Duration untilNextStart() {
        return requireNonNullElse(runtime.events.apply(ListenerStateMachine::untilNextStart), Duration.ZERO);
    }

    /** For the test kit: lets time pass for those waits, and not for {@code ack-timeout}. */
    public void shortenWaits(Duration time) {
        runtime.events.send((machine, now) -> machine.shortenWaits(NANOSECONDS.convert(time), now));
    }

    /** For the test kit: ends those waits, and takes the dependency to be back. */
    public void forgetWaits() {
        runtime.events.send(ListenerStateMachine::forgetWaits);
    }

    /** Whether a message has reached it and is not settled. */
    public boolean holdsMessages() {
        // In the order of a message's way, so that none slips between the two.
        return runtime.inbound.unpassed() > 0 || status().held() > 0;
    }

    /** What an operator should know, though the listener works. */
    public List<String> warnings() {
        return Stream.of(opener.limitWarning(), opener.suspectsWarning(), runtime.overdueRetries.warning())
                .filter(Objects::nonNull)
                .toList();
    }

    /** Interrupts the handlers that a stop has left running, unless one of them is closing the application. */
    @Override
    public void close() {
        if (group != null) {
            group.setStarted(member, false);
        }
        if (runtime.runner.isOnThisThread()) {
            threads.shutdown();
        } else {
            threads.shutdownNow();
        }
    }
}
