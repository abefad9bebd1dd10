package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.GetResponse;
import io.reliableamqp.connection.Link;
import io.reliableamqp.connection.Refusal;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.NavigableSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;

/**
 * A listener's consumer on one physical channel, from opening to closing. Methods that wait for the broker are called
 * on the control thread.
 */
final class Subscription extends DefaultConsumer implements Delivery.Source {

    private static final Duration ANSWER_TIME = Duration.ofSeconds(2);

    private final Listener listener;
    private final String queue;
    private final Acks acks;
    private final Quarantine quarantine;
    private final @Nullable Prefetch automatic;
    private final AtomicInteger held = new AtomicInteger();
    private final AtomicLong heldBytes = new AtomicLong();
    private final NavigableSet<Long> unhandled = new ConcurrentSkipListSet<>();
    private final AtomicReference<@Nullable CompletableFuture<Void>> retirement = new AtomicReference<>();
    private volatile int prefetch;
    private volatile String consumerTag = "";

    /** Once one delivery is turned away all later ones are too, or they would overtake it. */
    private volatile boolean turningAway;

    private volatile boolean resizing;

    /** @param automatic null if the prefetch is fixed */
    Subscription(Listener listener, Channel channel, @Nullable Prefetch automatic) {
        super(channel);
        this.listener = listener;
        this.queue = listener.settings().queues().work();
        this.acks = new Acks(channel, listener.broker().acks());
        this.automatic = automatic;
        this.quarantine = new Quarantine(listener, this);
    }

    void open(int size) throws IOException {
        // A quorum queue may still deliver to a consumer that it has reported as cancelled.
        getChannel().setDefaultConsumer(this);
        getChannel().addShutdownListener(signal -> listener.lost(this, Refusal.describe(signal), signal.isHardError()));
        consume(size);
        quarantine.subscribed();
    }

    private void consume(int size) throws IOException {
        getChannel().basicQos(size);
        prefetch = size;
        consumerTag = getChannel().basicConsume(queue, false, this);
    }

    @Override
    public void handleDelivery(String tag, Envelope envelope, BasicProperties properties, byte[] body) {
        if (automatic != null) {
            automatic.received(body.length);
            if (!turningAway
                    && heldBytes.get() > Prefetch.MAX_HELD_BYTES
                    && held.get() > listener.settings().slots()) {
                turningAway = true;
                automatic.overflowed(held.get(), System.nanoTime());
            }
        }
        if (turningAway) {
            unhandled.add(envelope.getDeliveryTag());
        } else {
            quarantine.admit(hold(envelope, properties, body, false));
        }
        listener.watch();
    }

    private Delivery hold(Envelope envelope, BasicProperties properties, byte[] body, boolean suspect) {
        Delivery delivery = new Delivery(this, queue, envelope, properties, body, suspect);
        held.incrementAndGet();
        heldBytes.addAndGet(body.length);
        return delivery;
    }

    @Nullable
    Delivery getSuspect() throws IOException {
        // Counted in advance, so that a stop does not close the channel over a suspect that is on its way.
        held.incrementAndGet();
        try {
            GetResponse got = isRetiring()
                    ? null
                    : getChannel().basicGet(listener.settings().queues().suspects(), false);
            listener.watch();
            return got == null ? null : hold(got.getEnvelope(), got.getProps(), got.getBody(), true);
        } finally {
            held.decrementAndGet();
        }
    }

    @Override
    public void end(Delivery delivery, Delivery.End end) {
        long tag = delivery.envelope.getDeliveryTag();
        switch (end) {
            case ACK -> acks.ack(tag, delivery.suspect ? 1 : (prefetch + 1) / 2);
            case REQUEUE -> acks.requeue(tag);
            case DROP -> unhandled.add(tag);
        }
        heldBytes.addAndGet(-delivery.body.length);
        held.decrementAndGet();
    }

    /** Returns once the broker has the acks owed so far. */
    void awaitAcks() throws IOException {
        acks.flush();
        getChannel().basicQos(prefetch);
    }

    /** Call on the timer thread while there is work. */
    void review(Dispatcher.Load load) {
        if (automatic == null || resizing || isRetiring()) {
            return;
        }
        int size = automatic.review(load, System.nanoTime());
        if (size == prefetch && !turningAway && unhandled.isEmpty()) {
            return;
        }
        if (listener.settings().ordered()) {
            // Cancelling would make another instance the active consumer while this one still handles messages.
            listener.reopen(this);
            return;
        }
        resizing = true;
        if (size <= prefetch) {
            turningAway = true;
        }
        onControl(() -> getChannel().basicCancel(consumerTag));
    }

    /** A consumer's prefetch is fixed, so resizing replaces it. This comes after the last delivery to the old one. */
    @Override
    public void handleCancelOk(String tag) {
        onControl(() -> {
            if (turningAway) {
                withdraw();
                for (Long each = unhandled.pollFirst(); each != null; each = unhandled.pollFirst()) {
                    acks.returnUnhandled(each);
                }
                turningAway = false;
            }
            consume(requireNonNull(automatic).size());
            resizing = false;
        });
    }

    @Override
    public void handleCancel(String tag) {
        listener.lost(
                this,
                "the broker cancelled it: the queue was deleted, or a handler outlasted the consumer timeout",
                false);
    }

    private void onControl(Step step) {
        listener.broker().control().execute(() -> {
            try {
                if (!isRetiring()) {
                    step.run();
                }
            } catch (IOException | RuntimeException e) {
                listener.lost(this, Refusal.describe(e), false);
            }
        });
    }

    private void withdraw() {
        quarantine.withdraw();
        listener.dispatcher().withdraw(this);
    }

    /**
     * Starts nothing new, lets what is running finish for at most that long, and closes the channel, which hands back
     * the rest. It does not cancel first, so another instance takes over an ordered queue only when this one is done.
     */
    CompletableFuture<Void> retire(Duration limit) {
        CompletableFuture<Void> retired = new CompletableFuture<>();
        CompletableFuture<Void> earlier = retirement.compareAndExchange(null, retired);
        if (earlier != null) {
            return earlier;
        }
        listener.threads().execute(() -> {
            withdraw();
            Wait.until(() -> held.get() == 0 || !isOpen(), limit);
            Wait.finished(
                    CompletableFuture.runAsync(
                            () -> {
                                acks.flush();
                                Link.closeQuietly(getChannel());
                            },
                            listener.threads()),
                    ANSWER_TIME);
            retired.complete(null);
        });
        return retired;
    }

    @Override
    public boolean isOpen() {
        return getChannel().isOpen();
    }

    @Override
    public boolean isRetiring() {
        return retirement.get() != null || !isOpen();
    }

    boolean hasWork() {
        return held.get() > 0 || turningAway;
    }

    int held() {
        return held.get();
    }

    int prefetch() {
        return prefetch;
    }

    private interface Step {
        void run() throws IOException;
    }
}
