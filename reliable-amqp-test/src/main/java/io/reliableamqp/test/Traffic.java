package io.reliableamqp.test;

import static java.util.Objects.requireNonNullElse;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.Outbox;
import io.reliableamqp.autoconfigure.Listeners;
import io.reliableamqp.autoconfigure.SharedResources;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerSettings;
import io.reliableamqp.listen.Outcome;
import io.reliableamqp.listen.OutcomeObserver;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.beans.factory.BeanFactory;
import tools.jackson.databind.json.JsonMapper;

/**
 * What the listeners of a {@link ReliableAmqpTest} have done during the current test. Each question first waits until
 * the application is idle, so a test needs no sleep.
 */
public final class Traffic implements OutcomeObserver {

    private static final Duration PATIENCE = Duration.ofSeconds(30);
    private static final Duration PATIENCE_BETWEEN_TESTS = Duration.ofSeconds(5);

    /** Longer than a delivery is on its way from the broker, where it is in no count. */
    private static final Duration QUIET = Duration.ofMillis(100);

    private final BeanFactory beans;
    private final Map<String, List<Message>> handled = new ConcurrentHashMap<>();

    /** A message on its way back from a retry queue is in no queue's depth either. */
    private final AtomicInteger awaitingRetry = new AtomicInteger();

    private final AtomicLong outcomes = new AtomicLong();

    Traffic(BeanFactory beans) {
        this.beans = beans;
    }

    /** The messages that the listener has handled successfully, in that order. */
    public List<Message> handled(String listenerId) {
        listener(listenerId);
        awaitIdle();
        return List.copyOf(handled.getOrDefault(listenerId, List.of()));
    }

    /** Their bodies, read as JSON. */
    public <T> List<T> handled(String listenerId, Class<T> type) {
        JsonMapper json = beans.getBeanProvider(JsonMapper.class).getIfUnique(JsonMapper::new);
        return handled(listenerId).stream()
                .map(message -> json.readValue(message.getBody(), type))
                .toList();
    }

    /** The listener's dead letters. */
    public List<DeadLetter> parked(String listenerId) {
        awaitIdle();
        return beans.getBean(DeadLetters.class).peek(listenerId, 1000);
    }

    /**
     * Waits until every send is confirmed, the outbox is empty, and each running listener has handled or parked all its
     * messages, retries included.
     *
     * @throws AssertionError after 30 seconds, saying what is still busy
     */
    public void awaitIdle() {
        String busy = awaitIdle(PATIENCE);
        if (busy != null) {
            throw new AssertionError("Not idle after " + PATIENCE.toSeconds() + " s: " + busy);
        }
    }

    private @Nullable String awaitIdle(Duration patience) {
        long deadline = System.nanoTime() + patience.toNanos();
        String busy;
        do {
            long before = outcomes.get();
            Wait.until(() -> busy() == null, Duration.ofNanos(deadline - System.nanoTime()));
            boolean disturbed = Wait.until(() -> outcomes.get() != before, QUIET);
            busy = disturbed ? "messages are still being handled" : busy();
            if (busy == null && outcomes.get() == before) {
                return null;
            }
        } while (System.nanoTime() - deadline < 0);
        return requireNonNullElse(busy, "messages are still being handled");
    }

    private @Nullable String busy() {
        Outbox outbox = beans.getBeanProvider(Outbox.class).getIfAvailable();
        if (outbox != null && outbox.backlog().rows() > 0) {
            return "the outbox has rows";
        }
        if (beans.getBean(SharedResources.class).brokers().all().stream()
                .anyMatch(broker -> broker.health().unconfirmed() > 0)) {
            return "a send is unconfirmed";
        }
        for (Listener listener : beans.getBean(Listeners.class).all()) {
            Queues queues = listener.settings().queues();
            boolean waiting = listener.isStarted()
                    && Stream.of(queues.work(), queues.suspects())
                            .map(queue ->
                                    listener.broker().declarer().inspect(queue).join())
                            .anyMatch(queue -> queue == null || queue.getMessageCount() > 0);
            if (waiting || listener.status().held() > 0) {
                return "listener '" + listener.settings().id() + "' has messages, or cannot reach its queue";
            }
        }
        return awaitingRetry.get() > 0 ? "a message waits for its retry" : null;
    }

    /** Called by the listeners. */
    @Override
    public void observe(String listenerId, BasicProperties properties, byte[] body, Outcome outcome, long nanos) {
        if (outcome == Outcome.HANDLED) {
            handled.computeIfAbsent(listenerId, id -> Collections.synchronizedList(new ArrayList<>()))
                    .add(new Message(
                            body,
                            new DefaultMessagePropertiesConverter().toMessageProperties(properties, null, "UTF-8")));
        }
        ListenerSettings settings = listener(listenerId).settings();
        if (!settings.ordered() && outcome != Outcome.REQUEUED) {
            boolean wasRetry = History.of(settings.queues().work(), new Envelope(0, false, "", ""), properties)
                            .attempts()
                    > 0;
            awaitingRetry.updateAndGet(
                    count -> Math.max(0, count - (wasRetry ? 1 : 0)) + (outcome == Outcome.RETRIED ? 1 : 0));
        }
        outcomes.incrementAndGet();
    }

    /** Leaves nothing of this test for the next. */
    void reset() throws IOException {
        beans.getBeanProvider(Outbox.class)
                .ifAvailable(outbox -> outbox.discard(
                        outbox.stuck(10_000).stream().map(Outbox.StuckRow::id).toList()));
        awaitIdle(PATIENCE_BETWEEN_TESTS);
        for (Listener listener : beans.getBean(Listeners.class).all()) {
            ListenerSettings settings = listener.settings();
            Channel channel = listener.broker().consuming().openChannel();
            channel.queuePurge(settings.queues().work());
            for (Queue queue : settings.queues().companions(settings.queuedDelays())) {
                channel.queuePurge(queue.getName());
            }
            channel.abort();
        }
        handled.clear();
        awaitingRetry.set(0);
    }

    private Listener listener(String id) {
        return beans.getBean(Listeners.class).get(id);
    }
}
