package io.reliableamqp.autoconfigure;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import io.reliableamqp.Outbox;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.jdbc.JdbcOutbox;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerStatus;
import io.reliableamqp.listen.Outcome;
import io.reliableamqp.listen.OutcomeObserver;
import io.reliableamqp.support.WallClock;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;
import java.util.stream.Stream;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.beans.factory.BeanFactory;

/**
 * Internal. All that reliable-amqp-test may ask of the library. The test kit registers it as a bean, and the outbox of
 * a context that has this bean touches only the rows that it wrote itself.
 */
public final class TestKitAccess implements OutcomeObserver {

    /** Longer than any gap between the tries of {@code pauseOn}. */
    private static final Duration WAIT_WORTH_AWAITING = Duration.ofSeconds(15);

    private final BeanFactory beans;
    private final BiConsumer<String, Message> onHandled;
    private final AtomicLong outcomes = new AtomicLong();

    /** Counted here because a message on its way back from a retry queue is in no queue's depth. */
    private final AtomicInteger awaitingRetry = new AtomicInteger();

    /** The ids of the listeners whose handlers have postponed a message. */
    private final Set<String> postponing = ConcurrentHashMap.newKeySet();

    /** The callback gets each message that was handled successfully, with its listener's id. */
    public TestKitAccess(BeanFactory beans, BiConsumer<String, Message> onHandled) {
        this.beans = beans;
        this.onHandled = onHandled;
    }

    public List<String> listenerIds() {
        return beans.getBeanProvider(Listeners.class).stream()
                .flatMap(listeners -> listeners.all().stream())
                .map(listener -> listener.settings().id())
                .toList();
    }

    /** How many attempts have ended so far. */
    public long outcomes() {
        return outcomes.get();
    }

    /** Says what is still to be sent or handled. */
    public Optional<String> unfinishedWork() {
        if (outbox().filter(JdbcOutbox::hasOwnRows).isPresent()) {
            return Optional.of("the outbox has rows");
        }
        if (beans.getBean(SharedResources.class).brokers().all().stream()
                .anyMatch(broker -> broker.health().unconfirmed() > 0)) {
            return Optional.of("a send is unconfirmed");
        }
        return listenerIds().stream()
                .filter(id -> hasWork(listener(id)))
                .findFirst()
                .map(id -> "listener '" + id + "' has messages, or cannot reach its queue")
                .or(() -> awaitingRetry.get() > 0 ? Optional.of("a message waits for its retry") : Optional.empty());
    }

    private static boolean hasWork(Listener listener) {
        ListenerStatus.Wait wait = listener.status().waiting();
        if (wait != null && wait.untilNextTry().compareTo(WAIT_WORTH_AWAITING) > 0) {
            return false;
        }
        Queues queues = listener.settings().queues();
        boolean queued = listener.isStarted()
                && Stream.of(queues.work(), queues.suspects())
                        .map(queue ->
                                listener.broker().declarer().inspect(queue).join())
                        .anyMatch(queue -> queue == null || queue.getMessageCount() > 0);
        return queued || listener.status().held() > 0;
    }

    /** Whether each of the listener's queues is missing, or has no message and no consumer. False if that is unknown. */
    public boolean areQueuesUnused(String listenerId) {
        Listener listener = listener(listenerId);
        return queuesOf(listener).stream().allMatch(queue -> isUnused(listener, queue));
    }

    private static boolean isUnused(Listener listener, String queue) {
        try {
            Channel channel = listener.broker().consuming().openChannel();
            try {
                AMQP.Queue.DeclareOk found = channel.queueDeclarePassive(queue);
                // A quorum queue that is slow to answer reports 0 messages, so dead letters get a second look. Closing
                // the channel returns what that look fetched.
                return found.getMessageCount() + found.getConsumerCount() == 0
                        && (!queue.equals(listener.settings().queues().deadLetters())
                                || channel.basicGet(queue, false) == null);
            } finally {
                channel.abort();
            }
        } catch (IOException | RuntimeException e) {
            Refusal refusal = Refusal.in(e);
            return refusal != null && refusal.isNotFound();
        }
    }

    public void purgeQueues(String listenerId) throws IOException {
        Listener listener = listener(listenerId);
        // A waiting message moves from queue to queue, and could slip past. Without the listener it ends in the first.
        boolean paused = listener.isStarted() && mayHaveWaiting(listener);
        if (paused) {
            listener.stop().join();
        }
        Channel channel = listener.broker().consuming().openChannel();
        for (String queue : queuesOf(listener)) {
            channel.queuePurge(queue);
        }
        if (paused) {
            channel.queuePurge(listener.settings().queues().work());
            listener.start().join();
        }
        channel.abort();
    }

    private boolean mayHaveWaiting(Listener listener) {
        return postponing.contains(listener.settings().id())
                || listener.settings()
                        .equals(beans.getBean(SharedResources.class).scheduler());
    }

    /**
     * Moves the clock on to the next time at which a message is due, within these bounds in milliseconds, and lets what
     * is then due go. Returns how far it moved.
     */
    public long advance(long least, long most) throws IOException {
        WallClock clock = beans.getBean(SharedResources.class).clock();
        List<WaitingMessages> opened = new ArrayList<>();
        try {
            long next = Long.MAX_VALUE;
            for (Listener listener : beans.getBean(Listeners.class).all()) {
                if (mayHaveWaiting(listener)) {
                    WaitingMessages waiting = new WaitingMessages(listener);
                    opened.add(waiting);
                    next = Math.min(next, waiting.fetch());
                }
            }
            long step = Math.min(most, Math.max(least, next - clock.now()));
            clock.advance(Duration.ofMillis(step));
            for (WaitingMessages waiting : opened) {
                waiting.wake();
            }
            return step;
        } finally {
            opened.forEach(WaitingMessages::close);
        }
    }

    /** Forgets the retries, and puts the clock back. */
    public void reset() {
        awaitingRetry.set(0);
        postponing.clear();
        beans.getBeanProvider(SharedResources.class)
                .ifAvailable(resources -> resources.clock().reset());
    }

    /** Deletes the outbox rows that this context wrote and cannot send. */
    public void discardOutboxRows() {
        outbox().ifPresent(JdbcOutbox::discardOwnRows);
    }

    @Override
    public void observe(String listenerId, BasicProperties properties, byte[] body, Outcome outcome, long nanos) {
        if (outcome == Outcome.HANDLED) {
            onHandled.accept(
                    listenerId,
                    new Message(
                            body,
                            new DefaultMessagePropertiesConverter().toMessageProperties(properties, null, "UTF-8")));
        }
        if (outcome == Outcome.POSTPONED) {
            postponing.add(listenerId);
        }
        // A handler may have closed its own registration.
        Listener listener = beans.getBean(Listeners.class).find(listenerId);
        if (listener != null && !listener.settings().ordered() && outcome != Outcome.REQUEUED) {
            History history = WaitingMessages.historyOf(listener, properties);
            int returned = history.attempts() > 0 && history.due() == 0 ? 1 : 0;
            awaitingRetry.updateAndGet(count -> Math.max(0, count - returned) + (outcome == Outcome.RETRIED ? 1 : 0));
        }
        outcomes.incrementAndGet();
    }

    private static List<String> queuesOf(Listener listener) {
        Queues queues = listener.settings().queues();
        return Stream.concat(
                        Stream.of(queues.work()),
                        queues.companions(listener.settings().queuedDelays()).stream()
                                .map(Queue::getName))
                .toList();
    }

    private Optional<JdbcOutbox> outbox() {
        return beans.getBeanProvider(Outbox.class).getIfAvailable() instanceof JdbcOutbox outbox
                ? Optional.of(outbox)
                : Optional.empty();
    }

    private Listener listener(String id) {
        return beans.getBean(Listeners.class).get(id);
    }
}
