package io.reliableamqp.send;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.reliableamqp.RefusedException;
import io.reliableamqp.broker.QueueTraits;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Sha256;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.messaging.converter.MessageConversionException;
import org.springframework.messaging.support.GenericMessage;
import org.springframework.util.ConcurrentLruCache;

/** Puts copies of what Spring has received, and it or the broker may drop, into the queue of {@link CommitReturns}. */
public final class InputCopies {
    private static final Logger log = LoggerFactory.getLogger(InputCopies.class);
    private static final int REMEMBERED_COPIES = 10_000;

    /** A container that stops works off its prefetch, and Spring waits 5 s for that. */
    private static final Duration PATIENCE_AT_A_STOP = Duration.ofSeconds(3);

    private final CommitReturns keeper;
    private final Supplier<BrokerClient> broker;
    private final BooleanSupplier stopping;
    private final Duration patience;
    private final ConcurrentLruCache<ByteBuffer, AtomicBoolean> copied =
            new ConcurrentLruCache<>(REMEMBERED_COPIES, message -> new AtomicBoolean());

    /** A retry interceptor runs one delivery several times, and its body is the same array each time. */
    private final Set<byte[]> droppedBodies =
            Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));

    /** @param patience how long one copy may take */
    public InputCopies(
            CommitReturns keeper, Supplier<BrokerClient> broker, BooleanSupplier stopping, Duration patience) {
        this.keeper = keeper;
        this.broker = broker;
        this.stopping = stopping;
        this.patience = patience;
    }

    /**
     * For a message that Spring is about to reject, or has acknowledged. Returns whether it is safe now.
     *
     * @param why for the log
     */
    boolean keepDropped(Message message, String why) {
        if (hasKept(message)) {
            return true;
        }
        boolean stored = store(message);
        if (stored) {
            droppedBodies.add(message.getBody());
        }
        report("Spring drops", message, stored, why);
        return stored;
    }

    /** An empty body may be one array for all messages. */
    boolean hasKept(Message message) {
        return message.getBody().length > 0 && droppedBodies.contains(message.getBody());
    }

    /** For a message that a template has acknowledged. If no copy can be kept, it throws an exception that has the body. */
    public void keepOrHandBack(Message message, String why) {
        if (!keepDropped(message, why)) {
            throw new MessageConversionException(
                    new GenericMessage<>(message.getBody()),
                    why + " No copy could be put into the queue '" + CommitReturns.QUEUE
                            + "', so take the body from getFailedMessage().");
        }
    }

    /**
     * Keeps a copy of a message whose returns the broker counts, at its first such failure: no client can read a queue's
     * limit, and a lost connection returns every prefetched message at once.
     */
    void keepIfCounted(Message message) {
        MessageProperties properties = message.getMessageProperties();
        if (!(properties.getHeaders().get("x-delivery-count") instanceof Number count) || count.intValue() == 0) {
            return;
        }
        byte[] id = String.valueOf(properties.getMessageId()).getBytes(UTF_8);
        AtomicBoolean kept = copied.get(ByteBuffer.wrap(Sha256.of(id, message.getBody())));
        // Messages with no id may look alike, so each gets a copy of its own at the default limit.
        boolean last = count.intValue() == QueueTraits.DEFAULT_DELIVERY_LIMIT;
        if (kept.get() && !(last && properties.getMessageId() == null)) {
            return;
        }
        // Before the limit, a copy that cannot be made must not hold up a message whose send would now succeed.
        boolean stored = store(message);
        while (!stored && last && !Wait.until(stopping, Duration.ofSeconds(1))) {
            stored = store(message);
        }
        kept.set(stored);
        report("The broker may drop", message, stored, "Each requeue counts against its delivery limit.");
    }

    private static void report(String danger, Message message, boolean stored, String why) {
        log.error(
                "{} message {} from '{}'. A copy {} the queue '{}'. {}",
                danger,
                Text.oneLine(message.getMessageProperties().getMessageId()),
                Text.oneLine(sourceOf(message)),
                stored ? "is in" : "could not be put into",
                CommitReturns.QUEUE,
                Text.oneLine(why));
    }

    /** Its queue, or its routing key after a template's {@code receive}, which notes no queue. */
    private static String sourceOf(Message message) {
        MessageProperties properties = message.getMessageProperties();
        return Objects.toString(properties.getConsumerQueue(), String.valueOf(properties.getReceivedRoutingKey()));
    }

    /** Then its queue dead-letters what is rejected, and a retry loop through that would add a copy in each round. */
    static boolean wasDeadLettered(Message message) {
        MessageProperties properties = message.getMessageProperties();
        List<Map<String, ?>> deaths = properties.getXDeathHeader();
        return deaths != null
                && deaths.stream()
                        .anyMatch(death -> "rejected".equals(death.get("reason"))
                                && Objects.equals(properties.getConsumerQueue(), death.get("queue")));
    }

    private boolean store(Message message) {
        MessageProperties properties = message.getMessageProperties();
        OutboundMessage copy;
        try {
            copy = CommitReturns.copyOf(
                    properties.getConsumerQueue() != null ? "" : Objects.toString(properties.getReceivedExchange(), ""),
                    sourceOf(message),
                    new DefaultMessagePropertiesConverter().fromMessageProperties(properties, "UTF-8"),
                    message.getBody());
        } catch (RefusedException tooManyHeaders) {
            return false;
        }
        CompletableFuture<?> stored = keeper.storeOnce(broker.get(), copy);
        if (!Wait.until(stored::isDone, PATIENCE_AT_A_STOP)) {
            Wait.until(() -> stored.isDone() || stopping.getAsBoolean(), patience);
        }
        return stored.isDone() && !stored.isCompletedExceptionally();
    }
}
