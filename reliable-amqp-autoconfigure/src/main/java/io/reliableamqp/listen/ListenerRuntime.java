package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.MessageHandler;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Recovery;
import io.reliableamqp.support.SerialExecutor;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Executor;
import java.util.concurrent.ScheduledExecutorService;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.core.NestedExceptionUtils;

/** One state machine and the means to carry out its effects. After an unexpected error, {@link Listener} makes a new one. */
@SuppressWarnings("FutureReturnValueIgnored") // Each outcome becomes an event.
final class ListenerRuntime implements Effects {
    private static final Logger log = LoggerFactory.getLogger(ListenerRuntime.class);

    final ListenerEvents events;
    final AttemptRunner runner;
    final Inbound inbound;
    final OverdueRetries overdueRetries = new OverdueRetries();

    private final ListenerSettings settings;
    private final BrokerClient broker;
    private final ScheduledExecutorService timer;
    private final QueueOpener opener;

    private final FailureHandler failures;
    private final Executor threads;
    private final Executor workers;
    /** Publishing blocks while too much is unconfirmed. */
    private final Executor publishing;
    /** A confirm comes on a thread of the connection, which must not write acks. */
    private final Executor confirms;

    private volatile @Nullable ConsumerChannel channel;
    // Guarded by the lock of the events.
    private CompletableFuture<Void> startFinished = CompletableFuture.completedFuture(null);
    private CompletableFuture<Void> stopFinished = CompletableFuture.completedFuture(null);

    /** @param threads this listener's own, so that what it leaves in a {@code ThreadLocal} reaches no other */
    ListenerRuntime(
            ListenerSettings settings,
            MessageHandler handler,
            ListenerContext context,
            QueueOpener opener,
            Executor threads) {
        this.settings = settings;
        this.broker = context.broker();
        this.timer = context.timer();
        this.opener = opener;
        this.threads = threads;
        this.events = new ListenerEvents(threads);
        this.workers = events.guarded(threads);
        this.publishing = events.guarded(new SerialExecutor(threads));
        this.confirms = events.guarded(new SerialExecutor(threads));
        this.inbound = new Inbound(settings, handler, events, threads);
        this.failures = new FailureHandler(settings, context, events, overdueRetries);
        this.runner = new AttemptRunner(settings, handler, context, events, failures, overdueRetries);
        // Starting a stage takes no waiting, so a few threads serve any concurrency.
        int maxWorkers = handler.isAsynchronous()
                ? Math.min(2 * Runtime.getRuntime().availableProcessors(), settings.concurrency())
                : settings.concurrency();
        events.deliverTo(
                new ListenerStateMachine(settings, handler.acknowledges(), maxWorkers, context.stopTimeout(), this));
    }

    /** Call during an event. */
    CompletableFuture<Void> start(ListenerStateMachine machine, long now) {
        if (!machine.isStarted()) {
            startFinished = new CompletableFuture<>();
            machine.start(now);
        }
        return startFinished;
    }

    /** Call during an event. */
    CompletableFuture<Void> stop(ListenerStateMachine machine, long now) {
        stopFinished = stopFinished.isDone() ? new CompletableFuture<>() : stopFinished;
        CompletableFuture<Void> finished = stopFinished;
        machine.stop(now);
        return finished;
    }

    @Override
    public void startFinished() {
        CompletableFuture<Void> finished = startFinished;
        events.afterEvent(() -> finished.complete(null));
    }

    @Override
    public void stopFinished() {
        opener.consumerEnded();
        CompletableFuture<Void> finished = stopFinished;
        stopFinished = CompletableFuture.completedFuture(null);
        // The application's callback may block.
        events.afterEvent(() -> workers.execute(() -> finished.complete(null)));
    }

    @Override
    public void open(int number) {
        events.afterEvent(() -> events.guarded(broker.reconciler()::inTurn).execute(() -> {
            try {
                if (Boolean.TRUE.equals(events.apply((machine, now) -> machine.isOpening(number)))) {
                    adopt(number, opener.open());
                }
            } catch (IOException | RuntimeException e) {
                boolean outage = Refusal.in(e) == null && broker.consuming().outage() != null;
                events.post((machine, now) -> machine.lost(number, Refusal.describe(e), outage, now));
            }
        }));
    }

    private void adopt(int number, QueueOpener.Opened opened) {
        ConsumerChannel adopted = new ConsumerChannel(number, opened, settings, events, inbound, threads);
        opener.inspect()
                .thenAccept(counts -> {
                    Boolean wanted = events.apply((machine, now) -> {
                        boolean opening = machine.isOpening(number);
                        if (opening) {
                            channel = adopted;
                            machine.opened(opened.traits(), counts, now);
                        }
                        return opening;
                    });
                    if (!Boolean.TRUE.equals(wanted)) {
                        threads.execute(adopted::abort);
                    }
                })
                .exceptionally(failure -> {
                    events.fail(NestedExceptionUtils.getMostSpecificCause(failure));
                    return null;
                });
    }

    private ConsumerChannel current() {
        return requireNonNull(channel);
    }

    // A channel's calls only join its queue of calls, in the order of the events.

    @Override
    public void consume(int consumer, int prefetch) {
        current().consume(consumer, prefetch, opener::learnFrom);
    }

    @Override
    public void cancel(int consumer) {
        current().cancel(consumer);
    }

    @Override
    public void fetchSuspect() {
        current().fetchSuspect(opener::suspectsRefused);
    }

    @Override
    public void close(int consumer) {
        current().close(consumer);
    }

    @Override
    public void ack(long tag, boolean multiple) {
        ConsumerChannel on = current();
        events.queueWrite(() -> on.ack(tag, multiple));
    }

    @Override
    public void returnToBroker(long tag) {
        ConsumerChannel on = current();
        events.queueWrite(() -> on.returnToBroker(tag));
    }

    @Override
    public void inspectQueues() {
        int number = current().number();
        events.afterEvent(() -> opener.inspect().thenAccept(counts -> {
            overdueRetries.inspected(counts, ListenerEvents.now());
            events.post((machine, now) -> machine.inspected(number, counts, now));
        }));
    }

    @Override
    public void announceSuspects() {
        String queue = settings.queues().work();
        BasicProperties wake = new BasicProperties.Builder()
                .headers(Map.of(ConsumerChannel.WAKE, queue))
                .build();
        // If it fails, the next inspection sends another.
        publishing.execute(() -> broker.publisher()
                .publish(new OutboundMessage("", queue, wake, new byte[0], OutboundMessage.Routing.REQUIRED)));
    }

    @Override
    public void move(Delivery delivery, int trials, long position) {
        int number = current().number();
        publishing.execute(() -> {
            CompletableFuture<?> confirm;
            try {
                confirm = canPublish()
                        ? publish(delivery, failures.suspectCopyOf(delivery, trials, position))
                        : CompletableFuture.failedFuture(new IOException("Sending is interrupted"));
            } catch (UncheckedIOException settledMeanwhile) {
                confirm = CompletableFuture.failedFuture(settledMeanwhile);
            }
            confirm.whenCompleteAsync(
                    (returned, failure) ->
                            events.send((machine, now) -> machine.moved(number, delivery, failure == null, now)),
                    confirms);
        });
    }

    @Override
    public void publishCopy(Delivery delivery, OutboundMessage copy) {
        events.afterEvent(() -> publishing.execute(() -> publish(delivery, copy)
                .whenCompleteAsync(
                        (returned, failure) -> events.send((machine, now) ->
                                machine.copied(delivery, failure == null ? null : messageOf(failure), now)),
                        confirms)));
    }

    /** The application is told of a dead letter before the state machine is, so that a stop waits for that. */
    private CompletableFuture<?> publish(Delivery delivery, OutboundMessage copy) {
        CompletableFuture<?> confirm = broker.publisher().publish(copy);
        return copy.routingKey().equals(settings.queues().deadLetters())
                ? confirm.thenRunAsync(() -> failures.parked(delivery, copy, publishing), confirms)
                : confirm;
    }

    private static String messageOf(Throwable failure) {
        Throwable cause = failure instanceof CompletionException ? failure.getCause() : null;
        return String.valueOf((cause != null ? cause : failure).getMessage());
    }

    @Override
    public void parkAsRedelivered(Delivery delivery, String why) {
        events.afterEvent(() -> publishing.execute(() -> runner.parkAsRedelivered(delivery, why)));
    }

    @Override
    public void startWorker() {
        events.afterEvent(() -> workers.execute(runner::work));
    }

    @Override
    public void timeOut(Attempt attempt) {
        events.afterEvent(() -> confirms.execute(() -> runner.timeOut(attempt)));
    }

    @Override
    public void tickAt(long time) {
        events.afterEvent(
                () -> timer.schedule(() -> events.guard(this::tick), time - ListenerEvents.now(), NANOSECONDS));
    }

    void tick() {
        boolean canPublish = canPublish();
        events.post((machine, now) -> machine.tick(canPublish, now));
    }

    private boolean canPublish() {
        return broker.publishing().outage() == null;
    }

    @Override
    public void cannotConsume(String why) {
        opener.consumerEnded();
        events.afterEvent(() -> log.warn(
                "Listener '{}' cannot consume from '{}', and keeps trying: {}",
                settings.id(),
                settings.queues().work(),
                why));
    }

    @Override
    public void replaceSilentConnection() {
        events.afterEvent(() -> threads.execute(() -> broker.consuming().replaceIfSilent(threads)));
    }

    @Override
    public void cannotCopy(String why) {
        events.afterEvent(() -> log.warn(
                "Listener '{}' keeps failed messages until their copies are confirmed: {}", settings.id(), why));
    }

    @Override
    public void pauses(String why) {
        events.afterEvent(
                () -> log.warn("Listener '{}' waits, and tries a message now and then: {}", settings.id(), why));
    }

    @Override
    public void resumes() {
        events.afterEvent(() -> log.info("Listener '{}' has handled a message again, and goes on", settings.id()));
    }

    void checkChannel() {
        broker.consuming().followRefresh(threads);
        ConsumerChannel last = channel;
        if (last != null) {
            last.checkOpen();
        }
    }

    /** After a failure: gives the broker its messages back, and lets go of whoever waits. */
    void abandon() {
        Consumer<ListenerRuntime> letGo = ListenerRuntime::letGo;
        threads.execute(() -> Recovery.insist(letGo, this));
    }

    private void letGo() {
        if (events.failure() instanceof OutOfMemoryError) {
            broker.consuming()
                    .replace(System.nanoTime(), "the heap was full, which the client may not have survived", null);
        }
        ConsumerChannel last = channel;
        if (last != null) {
            last.abort();
        }
        startFinished.complete(null);
        stopFinished.complete(null);
    }
}
