package io.reliableamqp.test;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.autoconfigure.TestKitAccess;
import java.io.IOException;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.function.Predicate;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.util.Assert;

/**
 * What the application of a {@link ReliableAmqpTest} has sent and handled during the current test. Each question first
 * waits until the application is idle, so a test needs no sleep.
 */
public final class Traffic {

    private static final Duration IDLE_TIMEOUT = Duration.ofSeconds(30);
    private static final Duration IDLE_TIMEOUT_BETWEEN_TESTS = Duration.ofSeconds(5);
    private static final int MAX_DEAD_LETTERS = 1000;
    private static final int MAX_STEPS = 50;

    /** Longer than a delivery is on its way from the broker, when neither the queue nor the listener counts it. */
    private static final Duration QUIET_PERIOD = Duration.ofMillis(100);

    final TestKitAccess library;
    final Sends sends = new Sends();
    final Semaphore turn = new Semaphore(1, true);

    private final ConfigurableListableBeanFactory beans;
    private final Map<String, List<Message>> handled = new ConcurrentHashMap<>();

    private volatile Instant testBegan = Instant.now().truncatedTo(ChronoUnit.MILLIS);

    Traffic(ConfigurableListableBeanFactory beans, boolean strictRouting) {
        this.beans = beans;
        this.library = new TestKitAccess(beans, strictRouting, this::recordHandled, sends::add);
    }

    /**
     * The messages that have gone to this exchange, in the order in which they left. One that a transaction, the outbox
     * or a schedule keeps counts once it has left, and one whose send has failed does not count.
     */
    public List<Message> sent(String exchange) {
        Assert.state(
                library.hasStarter() || isSlice(),
                "Sends are not recorded, because the context has a ConnectionFactory and the starter is off or left out.");
        awaitIdle();
        return sends.to(exchange);
    }

    /** Their payloads of this class. A message whose {@code type} or {@code __TypeId__} names another is left out. */
    public <T> List<T> sent(String exchange, Class<T> type) {
        return payloads(sent(exchange), properties -> namesNoOther(properties, type), type);
    }

    /** The payloads of those with this routing key, read as this class whatever they were sent as. */
    public <T> List<T> sent(String exchange, String routingKey, Class<T> type) {
        return payloads(sent(exchange), properties -> routingKey.equals(properties.getReceivedRoutingKey()), type);
    }

    private static boolean namesNoOther(MessageProperties properties, Class<?> type) {
        Object name = properties.getType() != null ? properties.getType() : properties.getHeader("__TypeId__");
        return name == null || name.equals(type.getSimpleName()) || name.equals(type.getName());
    }

    /** The messages that the listener has handled successfully, in that order. */
    public List<Message> handled(String listenerId) {
        awaitListener(listenerId);
        return List.copyOf(handled.getOrDefault(listenerId, List.of()));
    }

    /** Their payloads. */
    public <T> List<T> handled(String listenerId, Class<T> type) {
        return handled(listenerId).stream()
                .map(message -> library.readHandled(message, type))
                .toList();
    }

    private <T> List<T> payloads(List<Message> messages, Predicate<MessageProperties> wanted, Class<T> type) {
        return messages.stream()
                .filter(message -> wanted.test(message.getMessageProperties()))
                .map(message -> library.read(message, type))
                .toList();
    }

    /** The dead letters that the listener has parked during this test. */
    public List<DeadLetter> parked(String listenerId) {
        awaitListener(listenerId);
        if (library.queuesUsedBefore().isEmpty()) {
            return library.deadLetters(listenerId, MAX_DEAD_LETTERS);
        }
        return library.deadLetters(listenerId, Integer.MAX_VALUE).stream()
                .filter(letter ->
                        letter.failedAt() != null && !letter.failedAt().isBefore(testBegan))
                .limit(MAX_DEAD_LETTERS)
                .toList();
    }

    /** The wait comes first, since a handler may be about to register it. */
    private void awaitListener(String listenerId) {
        requireStarter();
        awaitIdle();
        if (!library.listenerIds().contains(listenerId)) {
            throw new IllegalArgumentException(
                    "There is no listener '" + listenerId + "'. The ids are " + library.listenerIds() + ".");
        }
    }

    private void requireStarter() {
        Assert.state(
                library.hasStarter(),
                "This context has no listeners and no schedule: it is a slice, or the starter is off. Use @SpringBootTest.");
    }

    /**
     * Waits until every send is confirmed, the application's outbox rows are sent, and each running listener has handled
     * or parked all its messages, retries included. It does not wait for a message whose time has yet to come, nor for a
     * dependency that stays down.
     *
     * @throws AssertionError after 30 seconds, or once the broker keeps refusing an outbox row, saying what is still busy
     */
    public void awaitIdle() {
        if (library.hasStarter()) {
            unfinishedAfter(IDLE_TIMEOUT).ifPresent(work -> {
                throw new AssertionError("The application does not become idle: " + work + "." + sends.lastFailure());
            });
        }
    }

    /**
     * Lets this much time pass for scheduled sends, for messages that a handler has postponed, and for a listener that
     * waits for its dependency, its rate limit or an ordered retry. Messages arrive in the order of their times, as does
     * what their handlers schedule within that time. It returns when the application is idle. The application's own
     * clocks do not move.
     *
     * @throws IllegalStateException if a queue was in use before the context started
     */
    public void advance(Duration time) {
        if (time.isNegative()) {
            throw new IllegalArgumentException("Time cannot go back: " + time);
        }
        requireStarter();
        List<String> used = library.queuesUsedBefore();
        Assert.state(
                used.isEmpty(),
                "Time cannot be moved, because messages that are not this test's could be released early: the queues "
                        + used + ", or their retry or dead-letter queues, had messages or consumers before the test."
                        + " Empty them, or give the test a virtual host of its own.");
        awaitIdle();
        step(0, 0);
        for (long left = time.toMillis(); left > 0; ) {
            left -= step(time.toMillis() / MAX_STEPS + 1, left);
        }
    }

    private long step(long leastMillis, long mostMillis) {
        long step = Support.call(() -> library.advance(leastMillis, mostMillis));
        awaitIdle();
        // The clock must not move on past a message that is due, and was between two queues.
        for (int tries = 0; tries < MAX_STEPS && library.hasOverdue(); tries++) {
            Support.call(() -> library.advance(0, 0));
            awaitIdle();
        }
        library.forgetOverdue();
        return step;
    }

    private Optional<String> unfinishedAfter(Duration timeout) {
        long deadline = System.nanoTime() + timeout.toNanos();
        int earlierSends = sends.count();
        Optional<String> unfinished;
        do {
            long outcomes = library.outcomes();
            unfinished = library.unfinishedWork();
            if (unfinished.equals(Optional.of(TestKitAccess.OUTBOX_HAS_ROWS))
                    && sends.isOneRefusedTwice(earlierSends)) {
                break;
            }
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

    /** Whether the context has no way to a broker, as with {@code @JdbcTest}. */
    boolean isSlice() {
        return !library.hasStarter() && beans.getBeanNamesForType(ConnectionFactory.class, true, false).length == 0;
    }

    /** Gives what a test has sent the time to be handled. */
    void settle() {
        if (library.hasStarter()) {
            unfinishedAfter(IDLE_TIMEOUT_BETWEEN_TESTS);
        }
    }

    /** Leaves nothing of this test for the next. */
    void reset() throws IOException {
        if (library.hasStarter()) {
            library.discardOutboxRows();
            if (unfinishedAfter(IDLE_TIMEOUT_BETWEEN_TESTS).isPresent()) {
                library.discardOutboxRows();
            }
            library.reset();
        }
        sends.clear();
        handled.clear();
        testBegan = Instant.now().truncatedTo(ChronoUnit.MILLIS);
    }
}
