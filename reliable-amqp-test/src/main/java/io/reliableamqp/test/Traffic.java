package io.reliableamqp.test;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.autoconfigure.ApplicationJson;
import io.reliableamqp.autoconfigure.TestKitAccess;
import io.reliableamqp.convert.JsonConverter;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.amqp.core.Message;
import org.springframework.beans.factory.BeanFactory;
import org.springframework.context.ConfigurableApplicationContext;

/**
 * What the listeners of a {@link ReliableAmqpTest} have done during the current test. Each question first waits until
 * the application is idle, so a test needs no sleep.
 */
public final class Traffic {

    private static final Duration IDLE_TIMEOUT = Duration.ofSeconds(30);
    private static final Duration IDLE_TIMEOUT_BETWEEN_TESTS = Duration.ofSeconds(5);
    private static final int MAX_DEAD_LETTERS = 1000;
    private static final int MAX_STEPS = 50;

    /** Longer than a delivery is on its way from the broker, when neither the queue nor the listener counts it. */
    private static final Duration QUIET_PERIOD = Duration.ofMillis(100);

    final TestKitAccess library;

    private final BeanFactory beans;
    private final JsonConverter json;
    private final Map<String, List<Message>> handled = new ConcurrentHashMap<>();

    /** The ids of the listeners whose queues can hold only what the tests of this context have caused. */
    private final Set<String> purgeable = ConcurrentHashMap.newKeySet();

    private volatile Instant testBegan = Instant.now().truncatedTo(ChronoUnit.MILLIS);

    Traffic(ConfigurableApplicationContext beans) {
        this.beans = beans;
        this.json = ApplicationJson.of(beans.getBeanFactory(), beans.getEnvironment());
        this.library = new TestKitAccess(beans, this::recordHandled);
    }

    /** The messages that the listener has handled successfully, in that order. */
    public List<Message> handled(String listenerId) {
        if (!library.listenerIds().contains(listenerId)) {
            throw new IllegalArgumentException(
                    "There is no listener '" + listenerId + "'. The ids are " + library.listenerIds() + ".");
        }
        awaitIdle();
        return List.copyOf(handled.getOrDefault(listenerId, List.of()));
    }

    /** Their bodies, read as JSON. */
    public <T> List<T> handled(String listenerId, Class<T> type) {
        return handled(listenerId).stream()
                .map(message -> json.read(message.getBody(), type))
                .toList();
    }

    /** The dead letters that the listener has parked during this test. */
    public List<DeadLetter> parked(String listenerId) {
        awaitIdle();
        DeadLetters deadLetters = beans.getBean(DeadLetters.class);
        if (purgeable.contains(listenerId)) {
            return deadLetters.peek(listenerId, MAX_DEAD_LETTERS);
        }
        return deadLetters.peek(listenerId, Integer.MAX_VALUE).stream()
                .filter(letter ->
                        letter.failedAt() != null && !letter.failedAt().isBefore(testBegan))
                .limit(MAX_DEAD_LETTERS)
                .toList();
    }

    /**
     * Waits until every send is confirmed, the application's outbox rows are sent, and each running listener has handled
     * or parked all its messages, retries included. It does not wait for a message whose time has yet to come.
     *
     * @throws AssertionError after 30 seconds, saying what is still busy
     */
    public void awaitIdle() {
        unfinishedAfter(IDLE_TIMEOUT).ifPresent(work -> {
            throw new AssertionError("Not idle after " + IDLE_TIMEOUT.toSeconds() + " s: " + work);
        });
    }

    /**
     * Lets this much time pass for scheduled sends and for messages that a handler has postponed. They arrive in the order
     * of their times, as does what their handlers schedule within that time. It returns when the application is idle. The
     * application's own clocks do not move.
     */
    public void advance(Duration time) {
        if (time.isNegative()) {
            throw new IllegalArgumentException("Time cannot go back: " + time);
        }
        awaitIdle();
        for (long left = time.toMillis(); left > 0; ) {
            left -= step(time.toMillis() / MAX_STEPS + 1, left);
        }
        // For a message that was between two queues during the last step.
        step(0, 0);
    }

    private long step(long leastMillis, long mostMillis) {
        long step = Support.call(() -> library.advance(leastMillis, mostMillis));
        awaitIdle();
        return step;
    }

    private Optional<String> unfinishedAfter(Duration timeout) {
        long deadline = System.nanoTime() + timeout.toNanos();
        Optional<String> unfinished;
        do {
            long outcomes = library.outcomes();
            unfinished = library.unfinishedWork();
            long pause = unfinished.isEmpty() ? QUIET_PERIOD.toMillis() : 5;
            Support.run(() -> Thread.sleep(pause));
            unfinished = unfinished
                    .or(library::unfinishedWork)
                    .or(() -> library.outcomes() == outcomes
                            ? Optional.empty()
                            : Optional.of("messages are still being handled"));
        } while (unfinished.isPresent() && System.nanoTime() - deadline < 0);
        return unfinished;
    }

    private void recordHandled(String listenerId, Message message) {
        handled.computeIfAbsent(listenerId, id -> Collections.synchronizedList(new ArrayList<>()))
                .add(message);
    }

    /** Call before the listeners start. */
    void findPurgeableQueues(boolean onPrivateBroker) {
        library.listenerIds().stream()
                .filter(id -> onPrivateBroker || library.areQueuesUnused(id))
                .forEach(purgeable::add);
    }

    /** Leaves nothing of this test for the next. */
    void reset() throws IOException {
        library.discardOutboxRows();
        if (unfinishedAfter(IDLE_TIMEOUT_BETWEEN_TESTS).isPresent()) {
            library.discardOutboxRows();
        }
        for (String listenerId : purgeable) {
            library.purgeQueues(listenerId);
        }
        library.reset();
        handled.clear();
        testBegan = Instant.now().truncatedTo(ChronoUnit.MILLIS);
    }
}
