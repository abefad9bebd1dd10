package io.reliableamqp.listen;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.GetResponse;
import io.reliableamqp.broker.Refusal;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/** A listener's consumer on one physical channel, from opening to closing. */
final class Subscription extends DefaultConsumer {

    private static final Duration SLOW = Duration.ofSeconds(1);

    final Listener listener;
    private final String queue;
    private final Acks acks;
    private final Quarantine quarantine;
    private final Growth growth;
    private final CancelNotice notice;
    private final @Nullable Prefetch automatic;
    private final AtomicInteger held = new AtomicInteger();
    private final AtomicLong heldBytes = new AtomicLong();
    private final AtomicBoolean cancelled = new AtomicBoolean();
    private volatile int prefetch;
    private volatile String consumerTag = "";

    /** Once one delivery is turned away all later ones are too, or they would overtake it. */
    private volatile boolean turningAway;

    private volatile boolean retiring;

    /** @param automatic null if the prefetch is fixed */
    Subscription(Listener listener, Channel channel, CancelNotice notice, @Nullable Prefetch automatic) {
        super(channel);
        this.listener = listener;
        this.queue = listener.settings().queues().work();
        this.acks = new Acks(channel, listener.broker().acks());
        this.notice = notice;
        this.automatic = automatic;
        this.growth = new Growth(acks, size -> listener.broker().control().execute(() -> grow(size)));
        this.quarantine = new Quarantine(listener, this);
    }

    void open(int size) throws IOException {
        // A quorum queue may still deliver to a consumer that it has reported as cancelled.
        getChannel().setDefaultConsumer(this);
        consume(size);
        getChannel().addShutdownListener(signal -> listener.lost(this, Refusal.describe(signal), signal.isHardError()));
        quarantine.subscribed();
    }

    private void consume(int size) throws IOException {
        getChannel().basicQos(size);
        prefetch = size;
        growth.consuming(size);
        consumerTag = getChannel().basicConsume(queue, false, notice.consumerArguments(), this);
        notice.arm(getChannel());
    }

    @Override
    public void handleDelivery(String tag, Envelope envelope, BasicProperties properties, byte[] body) {
        if (automatic != null) {
            growth.delivered(tag, envelope.getDeliveryTag());
            automatic.received(body.length);
            if (!turningAway
                    && heldBytes.get() > Prefetch.MAX_HELD_BYTES
                    && held.get() > listener.settings().slots()) {
                turningAway = true;
                automatic.overflowed(held.get(), System.nanoTime());
            }
        }
        if (turningAway) {
            acks.leaveUnhandled(envelope.getDeliveryTag());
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

    void end(Delivery delivery, Delivery.End end) {
        long tag = delivery.envelope.getDeliveryTag();
        switch (end) {
            case ACK -> {
                // The next suspect may end the process, which would count against this one too.
                if (delivery.suspect) {
                    acks.ackNow(tag);
                } else {
                    acks.ack(tag, (prefetch + 1) / 2);
                }
            }
            case REQUEUE -> acks.requeue(tag);
            case DROP -> acks.leaveUnhandled(tag);
        }
        heldBytes.addAndGet(-delivery.body.length);
        held.decrementAndGet();
    }

    /** Returns once the broker has the acks owed so far. */
    void awaitAcks() throws IOException {
        acks.flush();
        // A round trip that changes nothing.
        getChannel().rpc(new AMQP.Channel.Flow.Builder().active(true).build());
    }

    /**
     * Call on the timer thread while there is work.
     *
     * @param oldest the age of the oldest running attempt
     */
    void review(Dispatcher.Load load, Duration oldest) {
        if (automatic == null || growth.isUnderWay() || isRetiring()) {
            return;
        }
        ListenerSettings settings = listener.settings();
        // Cancelling would make another instance the active one, so an ordered listener resizes by closing its channel.
        // That waits for every running key, so not while a slow one is all that runs.
        boolean slowKey = settings.ordered() && load.running() < settings.concurrency() && oldest.compareTo(SLOW) > 0;
        int size = slowKey ? prefetch : automatic.review(load, held.get(), System.nanoTime());
        if (turningAway || size < prefetch || (size > prefetch && settings.ordered())) {
            listener.replace(this);
        } else if (size > prefetch) {
            growth.want(size);
        }
    }

    /** A consumer's prefetch is fixed, so a larger one takes its place on the same channel. */
    private void grow(int size) {
        try {
            if (!isRetiring()) {
                getChannel().basicCancel(consumerTag);
                consume(size);
            }
        } catch (IOException | RuntimeException e) {
            failed(e);
        } finally {
            growth.end();
        }
    }

    /** A call on its channel has failed, so another subscription takes its place. */
    void failed(Exception e) {
        listener.lost(this, Refusal.describe(e), !getChannel().getConnection().isOpen());
    }

    @Override
    public void handleCancel(String tag) {
        cancelled.set(true);
        listener.lost(
                this,
                "the broker cancelled it: the queue was deleted or is down, or a handler outlasted the consumer timeout",
                false);
    }

    /** Starts nothing new, and lets what is running finish for at most that long. Call it once. */
    Retirement retire(Duration limit) {
        retiring = true;
        Retirement retirement = new Retirement(this, acks, listener.settings(), listener.threads());
        listener.threads().execute(() -> {
            quarantine.withdraw();
            listener.pipeline().dispatcher.withdraw(this);
            retirement.run(limit);
        });
        return retirement;
    }

    /** Returns false if it was cancelled already, or the channel is gone. */
    boolean cancel() {
        try {
            if (cancelled.compareAndSet(false, true)) {
                getChannel().basicCancel(consumerTag);
                return true;
            }
        } catch (IOException | RuntimeException e) {
            // The channel has handed everything back.
        }
        return false;
    }

    /** Whether its deliveries can still be acknowledged. */
    boolean isOpen() {
        return getChannel().isOpen();
    }

    /** Whether it is being given up, so that nothing new should start. */
    boolean isRetiring() {
        return retiring || !isOpen();
    }

    boolean hasWork() {
        return held.get() > 0 || turningAway || growth.isUnderWay();
    }

    int held() {
        return held.get();
    }

    int prefetch() {
        return prefetch;
    }
}
