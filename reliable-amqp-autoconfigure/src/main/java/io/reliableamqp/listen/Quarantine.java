package io.reliableamqp.listen;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Headers;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Ends crash loops. A crash counts against every prefetched message, so the count cannot tell the killer from its
 * neighbours. Messages that keep coming back are therefore moved, unhandled, to the queue of {@link Suspects}.
 *
 * <p>Where order matters, later deliveries wait here until that queue is empty.
 */
final class Quarantine {

    /** Marks an empty message that asks the active instance of an ordered listener to look for suspects. */
    private static final String WAKE = "reliable-wake";

    private static final Duration LOOK_INTERVAL = Duration.ofSeconds(5);

    private final Listener listener;
    private final Subscription subscription;
    private final ListenerSettings settings;
    private final Suspects suspects;
    private final boolean keepsOrder;
    private final List<Delivery> toMove = new ArrayList<>();
    private final List<Delivery> waiting = new ArrayList<>();
    private boolean everDrained;
    private boolean draining;
    private boolean lookAgain;

    /** Once one could not be moved the later ones are not either, or they would overtake it. */
    private boolean moveFailed;

    Quarantine(Listener listener, Subscription subscription) {
        this.listener = listener;
        this.subscription = subscription;
        this.settings = listener.settings();
        this.suspects = new Suspects(listener, subscription);
        this.keepsOrder = settings.ordered()
                || (settings.slots() == 1 && !listener.method().acknowledges());
    }

    void subscribed() {
        // An ordered listener is on standby until its first delivery, and must leave the suspects to the active one.
        if (!settings.ordered()) {
            drain();
        }
        lookLater(0);
    }

    synchronized void admit(Delivery delivery) {
        if (subscription.isRetiring()) {
            delivery.end(Delivery.End.DROP);
        } else if (isWake(delivery)) {
            delivery.end(Delivery.End.ACK);
            drain();
        } else if (Suspects.isSuspicious(delivery)) {
            toMove.add(delivery);
            drain();
        } else if (keepsOrder && (draining || !everDrained)) {
            waiting.add(delivery);
            if (!draining) {
                drain();
            }
        } else {
            listener.pipeline().accept(delivery);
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
                suspects.inspect().thenAccept(queue -> {
                    int idle = queue == null || queue.getConsumerCount() > 0 ? 0 : queue.getMessageCount();
                    if (idle > 0 && idle == idleBefore) {
                        pickUp();
                    }
                    lookLater(idle);
                });
            }
        });
    }

    /** Only a delivery shows that an ordered listener is the active one, so one that has had none causes one. */
    @SuppressWarnings("FutureReturnValueIgnored") // The next look sends another.
    private synchronized void pickUp() {
        if (!settings.ordered() || everDrained || draining) {
            drain();
            return;
        }
        String queue = settings.queues().work();
        BasicProperties wake =
                new BasicProperties.Builder().headers(Map.of(WAKE, queue)).build();
        listener.threads()
                .execute(() -> listener.broker()
                        .publisher()
                        .publish(new OutboundMessage("", queue, wake, new byte[0], OutboundMessage.Routing.REQUIRED)));
    }

    private boolean isWake(Delivery delivery) {
        return delivery.body.length == 0 && Headers.of(delivery.properties).containsKey(WAKE);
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
                if (moveSuspicious() || suspects.mayExist()) {
                    suspects.tryAll(this::moveSuspicious);
                }
            }
        } catch (IOException | RuntimeException e) {
            subscription.failed(e);
        }
    }

    private synchronized boolean hasMoreToDo() {
        if (lookAgain && !subscription.isRetiring()) {
            lookAgain = false;
            return true;
        }
        draining = false;
        everDrained = true;
        moveFailed = false;
        waiting.sort(Comparator.comparingLong(each -> each.envelope.getDeliveryTag()));
        waiting.forEach(listener.pipeline()::accept);
        waiting.clear();
        return false;
    }

    /** One that cannot be moved is handled where it is: to wait would stop the very draining that ends an alarm. */
    private boolean moveSuspicious() throws IOException {
        List<Delivery> moving;
        synchronized (this) {
            moving = List.copyOf(toMove);
            toMove.clear();
            if (moveFailed || moving.isEmpty()) {
                keep(moving);
                return false;
            }
        }
        List<Delivery> unmoved = suspects.add(moving);
        keep(unmoved);
        // Were the killer to run before its original is acknowledged, each crash would add a copy of it.
        subscription.awaitAcks();
        return unmoved.size() < moving.size();
    }

    private synchronized void keep(List<Delivery> unmoved) {
        moveFailed |= !unmoved.isEmpty();
        waiting.addAll(unmoved);
        if (subscription.isRetiring()) {
            withdraw();
        }
    }
}
