package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.DeadLetter;
import io.reliableamqp.Outbox;
import io.reliableamqp.SendInterceptor;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.convert.Conversion;
import io.reliableamqp.deadletter.DeadLetterQueues;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.handler.RateLimit;
import io.reliableamqp.jdbc.JdbcOutbox;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.Outcome;
import io.reliableamqp.listen.OutcomeObserver;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.send.SendInterceptors;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.WallClock;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.ResolvableType;
import org.springframework.core.convert.support.DefaultConversionService;
import org.springframework.core.env.Environment;
import org.springframework.util.function.SingletonSupplier;

/**
 * Internal. All that reliable-amqp-test may ask of the library. The test kit registers it as a bean, and the outbox of
 * a context that has this bean touches only the rows that it wrote itself.
 */
public final class TestKitAccess implements OutcomeObserver {

    public static final String BEAN_NAME = "reliableAmqpTestKitAccess";
    public static final String OUTBOX_HAS_ROWS = "the outbox has rows";

    private static final Logger log = LoggerFactory.getLogger(TestKitAccess.class);

    /** For an ordered retry's delay and a rate limit's gap. */
    private static final long LONGEST_AWAITED_MILLIS = 15_000;

    /** Less than the second for which a postponed message waits in a listener that has no retry queue. */
    private static final long LONGEST_AWAITED_POSTPONEMENT_MILLIS = 500;

    private final ConfigurableListableBeanFactory beans;
    private final boolean strictRouting;
    private final BiConsumer<String, Message> onHandled;
    private final BiConsumer<Message, CompletableFuture<?>> onSend;
    private final ApplicationQueues queues;
    private final Supplier<Conversion> conversion = SingletonSupplier.of(this::newConversion);
    private final SendInterceptors interceptors;
    private final AtomicLong outcomes = new AtomicLong();
    private final Set<String> excusedDestinations = ConcurrentHashMap.newKeySet();

    /** By listener id. Counted here because a message on its way back from a retry queue is in no queue's depth. */
    private final Map<String, Integer> awaitingRetry = new ConcurrentHashMap<>();

    /** The ids of the listeners whose handlers have postponed a message, or found a dependency down. */
    private final Set<String> postponing = ConcurrentHashMap.newKeySet();

    /** The messages that wait for a time. Noted here because one on its way between two queues cannot be fetched. */
    private final Set<Due> waitingFor = ConcurrentHashMap.newKeySet();

    private record Due(long time, String queue, @Nullable String messageId) {
        static Due of(String queue, BasicProperties properties) {
            return new Due(WaitingMessages.historyOf(queue, properties).due(), queue, properties.getMessageId());
        }
    }

    /**
     * @param strictRouting whether a send for another service must reach a queue too
     * @param onHandled gets each message that was handled successfully, with its listener's id
     * @param onSend gets each message that leaves the application, with its outcome to come
     */
    public TestKitAccess(
            ConfigurableListableBeanFactory beans,
            boolean strictRouting,
            BiConsumer<String, Message> onHandled,
            BiConsumer<Message, CompletableFuture<?>> onSend) {
        this.beans = beans;
        this.strictRouting = strictRouting;
        this.onHandled = onHandled;
        this.onSend = onSend;
        this.queues = new ApplicationQueues(beans);
        this.interceptors = new SendInterceptors(() ->
                beans.getBeanProvider(SendInterceptor.class).orderedStream().toList());
    }

    /** False in a test slice, which leaves the starter out. */
    public boolean hasStarter() {
        return beans.containsBeanDefinition(SharedResources.BEAN_NAME);
    }

    /** Call before the listeners start. */
    public void watchQueues(boolean onPrivateBroker) {
        queues.watch(onPrivateBroker);
    }

    /** With those of closed registrations. */
    public List<String> listenerIds() {
        return queues.listenerIds();
    }

    /** If there is none, the queues hold only what the tests of this context have caused, and are emptied between them. */
    public List<String> queuesUsedBefore() {
        return queues.inUse();
    }

    public List<DeadLetter> deadLetters(String listenerId, int limit) {
        Listener listener = requireNonNull(queues.listener(listenerId));
        return DeadLetterQueues.at(id -> new DeadLetterQueues.Place(
                        listener.broker(), listener.settings().queues()))
                .peek(listenerId, limit);
    }

    /** As a listener with no converter of its own would read it. */
    public <T> T read(Message message, Class<T> type) {
        Object value = conversion.get().read(Conversion.copyOf(message), ResolvableType.forClass(type));
        return requireNonNull(
                type.isInstance(value)
                        ? type.cast(value)
                        : DefaultConversionService.getSharedInstance().convert(value, type),
                "The body is null");
    }

    /** The listener may have a converter of its own, or take the body as text, so plain JSON will do as well. */
    public <T> T readHandled(Message message, Class<T> type) {
        try {
            return read(message, type);
        } catch (RuntimeException refusal) {
            try {
                return ApplicationJson.of(beans, beans.getBean(Environment.class))
                        .read(message.getBody(), type);
            } catch (RuntimeException notJson) {
                refusal.addSuppressed(notJson);
                throw refusal;
            }
        }
    }

    /** The message that {@code ReliablePublisher} would send. */
    public Message writeLikePublisher(String exchange, String key, Object payload, MessagePostProcessor options) {
        return write(exchange, key, payload, options, conversion.get()::write);
    }

    /** The message that {@code RabbitTemplate} would send. */
    public Message writeLikeTemplate(String exchange, String key, Object payload, MessagePostProcessor options) {
        return write(exchange, key, payload, options, value -> conversion.get().writeLikeTemplate(value, null));
    }

    private Message write(
            String exchange,
            String key,
            Object payload,
            MessagePostProcessor options,
            Function<Object, Message> usual) {
        Message message = Conversion.write(payload, usual, options, null, exchange, key);
        return interceptors.postProcessMessage(message, null, exchange, key);
    }

    /** Made anew, because a slice has none of the starter's beans. */
    private Conversion newConversion() {
        Environment environment = beans.getBean(Environment.class);
        return new Conversion(
                DefaultBeans.unique(beans, MessageConverter.class),
                ApplicationJson.of(beans, environment),
                environment.getProperty("reliable-amqp.json", Boolean.class, false));
    }

    /** Returns whether the send is for another service, whose queues a test does not have. */
    boolean beforeSend(String exchange, String routingKey) {
        queues.examineNew();
        if (strictRouting || queues.receive(exchange, routingKey)) {
            return false;
        }
        String destination = exchange.isEmpty() ? "default exchange" : "exchange '" + exchange + "'";
        if (excusedDestinations.add(destination)) {
            log.info(
                    "No queue of this application is behind the {} and key '{}', so such sends succeed here even if no queue takes them",
                    Text.oneLine(destination),
                    Text.oneLine(routingKey));
        }
        return true;
    }

    void sending(OutboundMessage sent, CompletableFuture<?> outcome) {
        if (!queues.isListenersCopy(sent)) {
            Envelope envelope = new Envelope(0, false, sent.exchange(), sent.routingKey());
            onSend.accept(messageOf(sent.properties(), sent.body(), envelope), outcome);
            return;
        }
        Due due = Due.of(String.valueOf(Headers.of(sent.properties()).get(History.QUEUE)), sent.properties());
        if (due.time > 0) {
            waitingFor.add(due);
        }
    }

    private static Message messageOf(BasicProperties properties, byte[] body, @Nullable Envelope envelope) {
        return new Message(
                body, new DefaultMessagePropertiesConverter().toMessageProperties(properties, envelope, "UTF-8"));
    }

    /** How many attempts have ended so far. */
    public long outcomes() {
        return outcomes.get();
    }

    /** Says what is still to be sent or handled. */
    public Optional<String> unfinishedWork() {
        if (outbox().filter(JdbcOutbox::hasOwnRows).isPresent()) {
            return Optional.of(OUTBOX_HAS_ROWS);
        }
        if (resources().brokers().all().stream()
                .anyMatch(broker -> broker.health().unconfirmed() > 0)) {
            return Optional.of("a send is unconfirmed");
        }
        return listeners().stream()
                .filter(this::hasWork)
                .findFirst()
                .map(listener -> "listener '" + listener.settings().id()
                        + "' has messages or waits for a retry, or cannot reach its queue");
    }

    private boolean hasWork(Listener listener) {
        if (listener.untilNextStart().toMillis() > longestAwaitedMillis(listener)) {
            return false;
        }
        Queues own = listener.settings().queues();
        boolean queued = listener.isStarted()
                && (awaitingRetry.getOrDefault(listener.settings().id(), 0) > 0
                        || Stream.of(own.work(), own.suspects())
                                .map(queue -> listener.broker()
                                        .declarer()
                                        .inspect(queue)
                                        .join())
                                .anyMatch(queue -> queue == null || queue.getMessageCount() > 0));
        return queued || listener.holdsMessages();
    }

    /** A longer wait inside the listener is left to {@link #advance}. */
    private long longestAwaitedMillis(Listener listener) {
        RateLimit rate = listener.settings().rateLimit();
        long gap = rate == null ? 0 : rate.period().toMillis() / rate.starts();
        return postponing.contains(listener.settings().id())
                ? Math.min(LONGEST_AWAITED_MILLIS, gap + LONGEST_AWAITED_POSTPONEMENT_MILLIS)
                : LONGEST_AWAITED_MILLIS;
    }

    private boolean mayHaveWaiting(Listener listener) {
        return postponing.contains(listener.settings().id())
                || listener.settings().equals(resources().scheduler());
    }

    /**
     * Moves the clock on to the next time at which a message is due, within these bounds in milliseconds, and lets what
     * is then due go. Returns how far it moved.
     */
    public long advance(long least, long most) throws IOException {
        WallClock clock = resources().clock();
        List<WaitingMessages> opened = new ArrayList<>();
        try {
            long now = clock.now();
            long next = waitingFor.stream()
                    .mapToLong(Due::time)
                    .filter(time -> time > now)
                    .min()
                    .orElse(Long.MAX_VALUE);
            for (Listener listener : listeners()) {
                if (mayHaveWaiting(listener)) {
                    WaitingMessages waiting = new WaitingMessages(listener);
                    opened.add(waiting);
                    next = Math.min(next, waiting.fetch());
                }
                Duration wait = listener.untilNextStart();
                next = wait.isZero() ? next : Math.min(next, clock.after(wait));
            }
            Duration step = Duration.ofMillis(Math.min(most, Math.max(least, next - clock.now())));
            clock.advance(step);
            listeners().forEach(listener -> listener.shortenWaits(step));
            for (WaitingMessages waiting : opened) {
                waiting.wake();
            }
            return step.toMillis();
        } finally {
            opened.forEach(WaitingMessages::close);
        }
    }

    /** Whether a message whose time has come has yet to reach a handler that is free to take it. */
    public boolean hasOverdue() {
        List<String> open = listeners().stream()
                .filter(listener ->
                        listener.isStarted() && listener.untilNextStart().isZero())
                .map(listener -> listener.settings().queues().work())
                .toList();
        return waitingFor.stream().anyMatch(due -> isOver(due) && open.contains(due.queue));
    }

    /** For those that will not come, as when their listener is paused. */
    public void forgetOverdue() {
        waitingFor.removeIf(this::isOver);
    }

    private boolean isOver(Due due) {
        return due.time <= resources().clock().now();
    }

    /** Empties the queues if that is allowed, ends the listeners' waits, and puts the clock back. */
    public void reset() throws IOException {
        queues.purge(listener ->
                mayHaveWaiting(listener) || !listener.untilNextStart().isZero());
        listeners().forEach(Listener::forgetWaits);
        awaitingRetry.clear();
        waitingFor.clear();
        postponing.clear();
        resources().clock().reset();
    }

    /** Deletes the outbox rows that this context wrote and cannot send. */
    public void discardOutboxRows() {
        outbox().ifPresent(JdbcOutbox::discardOwnRows);
    }

    @Override
    public void observe(String listenerId, BasicProperties properties, byte[] body, Outcome outcome, long nanos) {
        if (outcome == Outcome.HANDLED) {
            onHandled.accept(listenerId, messageOf(properties, body, null));
        }
        if (outcome == Outcome.POSTPONED) {
            postponing.add(listenerId);
        }
        Listener listener = queues.listener(listenerId);
        if (listener != null && !listener.settings().ordered() && outcome != Outcome.REQUEUED) {
            String queue = listener.settings().queues().work();
            waitingFor.remove(Due.of(queue, properties));
            History history = WaitingMessages.historyOf(queue, properties);
            int returned = history.attempts() > 0 && history.due() == 0 ? 1 : 0;
            int left = outcome == Outcome.RETRIED ? 1 : 0;
            awaitingRetry.merge(listenerId, left, (count, more) -> Math.max(0, count - returned) + more);
        }
        outcomes.incrementAndGet();
    }

    private Optional<JdbcOutbox> outbox() {
        return beans.getBeanProvider(Outbox.class).getIfAvailable() instanceof JdbcOutbox outbox
                ? Optional.of(outbox)
                : Optional.empty();
    }

    private SharedResources resources() {
        return beans.getBean(SharedResources.class);
    }

    private Collection<Listener> listeners() {
        return beans.getBean(Listeners.class).all();
    }
}
