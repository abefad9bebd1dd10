package io.reliableamqp.listen;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.MessageHandler;
import io.reliableamqp.handler.ReceivedMessage;
import io.reliableamqp.support.BodyStore;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.SerialExecutor;
import io.reliableamqp.support.Text;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Makes deliveries of what the broker sends, and gives them their keys in the order of arrival. */
final class Inbound {
    private static final Pattern NUMBER = Pattern.compile("\\d{1,9}");

    /** A message is moved before it has come back this often, unless no process lives to do so. */
    private static final int RETURNS_WITHOUT_A_MOVE = 12;

    private static final Duration SLOW_KEY = Duration.ofSeconds(30);

    private final ListenerSettings settings;
    private final MessageHandler handler;
    private final ListenerEvents events;
    private final BodyStore bodies = new BodyStore();
    /** A key is the application's work, and the client's threads are shared by all listeners. */
    private final Executor keys;

    private final AtomicInteger unpassed = new AtomicInteger();
    private volatile long lastArrival = Long.MIN_VALUE;
    private volatile long readingSince = Long.MAX_VALUE;

    Inbound(ListenerSettings settings, MessageHandler handler, ListenerEvents events, Executor handlerThreads) {
        this.settings = settings;
        this.handler = handler;
        this.events = events;
        this.keys = events.guarded(new SerialExecutor(handlerThreads));
    }

    Delivery deliveryOf(int consumer, Envelope envelope, BasicProperties properties, byte[] body) {
        lastArrival = System.nanoTime();
        Map<String, Object> headers = Headers.of(properties);
        boolean suspect = consumer == Receipt.FETCHED;
        // RabbitMQ 4.3 counts a nack and a consumer timeout in the second header only.
        long returns = envelope.isRedeliver()
                ? Math.max(count(headers.get("x-delivery-count")), count(headers.get("x-acquired-count")))
                : 0;
        Receipt receipt = new Receipt(
                envelope.getDeliveryTag(),
                consumer,
                envelope.isRedeliver(),
                returns,
                suspect ? number(headers.get(History.TRIALS)) : 0,
                suspect ? number(headers.get(History.POSITION)) : 0);
        return new Delivery(
                receipt,
                properties,
                bodies.store(body),
                History.of(settings.queues().work(), envelope, properties));
    }

    private static long count(@Nullable Object header) {
        return header instanceof Number number ? Math.max(0, number.longValue()) : 0;
    }

    private static int number(@Nullable Object header) {
        String text = String.valueOf(header);
        return NUMBER.matcher(text).matches() ? Integer.parseInt(text) : 0;
    }

    /** Sends the event once the delivery has its key. */
    void pass(@Nullable Delivery delivery, ListenerEvents.Event event) {
        if (!settings.ordered()) {
            events.post(event);
            return;
        }
        int count = delivery == null ? 0 : 1;
        unpassed.addAndGet(count);
        keys.execute(() -> {
            if (delivery != null) {
                readKey(delivery);
            }
            events.send(event);
            unpassed.addAndGet(-count);
        });
    }

    /** @param time by {@link System#nanoTime()} */
    boolean hasReceivedSince(long time) {
        long last = lastArrival;
        return last != Long.MIN_VALUE && last - time > 0;
    }

    /** The deliveries that wait for their keys, and that the state machine does not know of yet. */
    int unpassed() {
        return unpassed.get();
    }

    private void readKey(Delivery delivery) {
        Receipt receipt = delivery.receipt;
        // Reading a key can end the process too. Without that, the message is first read in its attempt, under a trial.
        if (receipt.isSuspect()
                ? Headers.of(delivery.properties).containsKey(History.UNKNOWN_KEY)
                : receipt.returns() >= RETURNS_WITHOUT_A_MOVE) {
            delivery.key = Delivery.UNKNOWN_KEY;
            return;
        }
        ReceivedMessage message = delivery.message();
        readingSince = ListenerEvents.now();
        try {
            delivery.key = handler.orderKey(message);
        } catch (OutOfMemoryError e) {
            delivery.key = Delivery.UNKNOWN_KEY;
        } catch (RuntimeException | Error e) {
            delivery.unreadable = Failure.of(Reason.UNREADABLE, e);
        } finally {
            readingSince = Long.MAX_VALUE;
        }
    }

    /** Why deliveries do not reach the state machine, or null. */
    @Nullable
    String problem() {
        return ListenerEvents.now() - SLOW_KEY.toNanos() > readingSince
                ? "reading a message's orderBy key has taken over " + Text.of(SLOW_KEY)
                        + ". Look for a converter that blocks."
                : null;
    }
}
