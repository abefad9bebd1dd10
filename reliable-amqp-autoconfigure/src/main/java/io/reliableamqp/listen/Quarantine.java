package io.reliableamqp.listen;

import static java.util.Objects.requireNonNullElse;

import com.rabbitmq.client.AMQP;
import io.reliableamqp.connection.Refusal;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Ends crash loops. A crash counts against every prefetched message, so the count cannot tell the killer from its
 * neighbours. Messages that keep coming back are therefore moved, unhandled, to the queue of suspects and fetched from
 * there singly. One that keeps coming back there too is parked.
 *
 * <p>Where order matters, later deliveries wait until that queue is empty.
 */
final class Quarantine {

    private static final Logger log = LoggerFactory.getLogger(Quarantine.class);
    private static final int MAX_RETURNS = 3;
    private static final Duration LOOK_INTERVAL = Duration.ofSeconds(5);

    private final Listener listener;
    private final Subscription subscription;
    private final ListenerSettings settings;
    private final boolean keepsOrder;
    private final List<Delivery> toMove = new ArrayList<>();
    private final List<Delivery> waiting = new ArrayList<>();
    private boolean everDrained;
    private boolean draining;
    private boolean lookAgain;

    Quarantine(Listener listener, Subscription subscription) {
        this.listener = listener;
        this.subscription = subscription;
        this.settings = listener.settings();
        this.keepsOrder = settings.ordered()
                || (settings.slots() == 1 && !listener.method().acknowledges());
    }

    /** How often the broker says that it came back. A classic queue says only that it did, which reads as unknown. */
    private static OptionalLong returns(Delivery delivery) {
        if (!delivery.envelope.isRedeliver()) {
            return OptionalLong.of(0);
        }
        Map<String, Object> headers = requireNonNullElse(delivery.properties.getHeaders(), Map.of());
        if (headers.get("x-delivery-count") instanceof Number count && count.longValue() > 0) {
            return OptionalLong.of(count.longValue());
        }
        return headers.containsKey("x-acquired-count") ? OptionalLong.of(0) : OptionalLong.empty();
    }

    void subscribed() {
        // An ordered listener is on standby until its first delivery, and must leave the suspects to the active one.
        if (!settings.ordered()) {
            drain();
        }
        lookLater(0);
    }

    synchronized void admit(Delivery delivery) {
        boolean suspicious = returns(delivery).orElse(MAX_RETURNS) >= MAX_RETURNS;
        if (subscription.isRetiring()) {
            delivery.end(Delivery.End.DROP);
        } else if (suspicious) {
            toMove.add(delivery);
            drain();
        } else if (keepsOrder && (draining || !everDrained)) {
            waiting.add(delivery);
            if (!draining) {
                drain();
            }
        } else {
            listener.dispatch(delivery);
        }
    }

    /** Drops the deliveries that wait here. */
    synchronized void withdraw() {
        Stream.concat(toMove.stream(), waiting.stream()).forEach(each -> each.end(Delivery.End.DROP));
        toMove.clear();
        waiting.clear();
    }

    /** Picks up suspects that an instance left behind when it died: they are there twice running, and nobody has one. */
    @SuppressWarnings("FutureReturnValueIgnored")
    private void lookLater(int idleBefore) {
        listener.broker().timer().after(LOOK_INTERVAL, () -> {
            if (!subscription.isRetiring()) {
                inspect().thenAccept(queue -> {
                    int idle = queue == null || queue.getConsumerCount() > 0 ? 0 : queue.getMessageCount();
                    if (idle > 0 && idle == idleBefore) {
                        drain();
                    }
                    lookLater(idle);
                });
            }
        });
    }

    private CompletableFuture<AMQP.Queue.@Nullable DeclareOk> inspect() {
        return listener.broker().declarer().inspect(settings.queues().suspects());
    }

    private synchronized void drain() {
        lookAgain = true;
        if (!draining) {
            draining = true;
            listener.threads().execute(this::work);
        }
    }

    private void work() {
        try {
            while (hasMoreToDo()) {
                if (moveSuspicious() || hasSuspects()) {
                    trySuspects();
                }
            }
        } catch (IOException | RuntimeException e) {
            listener.lost(
                    subscription,
                    Refusal.describe(e),
                    !subscription.getChannel().getConnection().isOpen());
        }
    }

    private synchronized boolean hasMoreToDo() {
        if (lookAgain && !subscription.isRetiring()) {
            lookAgain = false;
            return true;
        }
        draining = false;
        everDrained = true;
        waiting.forEach(listener::dispatch);
        waiting.clear();
        return false;
    }

    private boolean hasSuspects() {
        var queue = inspect().join();
        // The broker counts whoever holds a fetched message as a consumer. An ordered listener waits for it.
        while (settings.ordered() && queue != null && queue.getConsumerCount() > 0 && !subscription.isRetiring()) {
            Wait.until(subscription::isRetiring, Duration.ofMillis(100));
            queue = inspect().join();
        }
        return queue != null && queue.getMessageCount() > 0;
    }

    private boolean moveSuspicious() throws IOException {
        List<Delivery> moving;
        synchronized (this) {
            moving = List.copyOf(toMove);
            toMove.clear();
        }
        if (moving.isEmpty()) {
            return false;
        }
        log.debug("Listener '{}' sets aside {} messages that were delivered before", settings.id(), moving.size());
        for (Delivery delivery : moving) {
            listener.settler().setAside(delivery);
            // A copy that had to be sent again would be overtaken.
            if (settings.ordered()) {
                delivery.ended.join();
            }
        }
        moving.forEach(delivery -> delivery.ended.join());
        // Were the killer to run before its original is acknowledged, each crash would add a copy of it.
        subscription.awaitAcks();
        return true;
    }

    private void trySuspects() throws IOException {
        int width = settings.ordered() ? 1 : settings.concurrency();
        Semaphore room = new Semaphore(width);
        while (true) {
            room.acquireUninterruptibly();
            moveSuspicious();
            Delivery suspect = subscription.getSuspect();
            if (suspect == null) {
                // One that is still running may be requeued.
                if (room.availablePermits() == width - 1) {
                    return;
                }
                room.acquireUninterruptibly(width - 1);
                room.release(width);
            } else {
                tryOne(suspect, room, width);
            }
        }
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    private void tryOne(Delivery suspect, Semaphore room, int width) {
        long returns = returns(suspect).orElse(1);
        // Most suspects are bystanders, so a first try may have company. Any later one runs alone.
        int needed = returns == 0 ? 1 : width;
        room.acquireUninterruptibly(needed - 1);
        suspect.ended.thenRun(() -> room.release(needed));
        if (returns < MAX_RETURNS) {
            listener.dispatch(suspect);
        } else {
            listener.settler()
                    .fail(
                            suspect,
                            new Failure(
                                    Reason.REDELIVERED,
                                    "It was delivered again and again without being settled: it ends the process or its connection, or is requeued without end.",
                                    null));
        }
    }
}
