package io.reliableamqp.listen;

import com.rabbitmq.client.AMQP;
import io.reliableamqp.broker.Declaration;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Semaphore;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A listener's queue of messages that may have killed their consumer. They are fetched singly, so that a crash counts
 * against few, and one that keeps coming back here too is parked. Its methods block.
 */
final class Suspects {

    private static final int MAX_RETURNS = 3;
    private static final Duration GLANCE = Duration.ofMillis(100);

    interface Step {
        void run() throws IOException;
    }

    private final Listener listener;
    private final Subscription subscription;
    private final ListenerSettings settings;
    private final String queue;

    Suspects(Listener listener, Subscription subscription) {
        this.listener = listener;
        this.subscription = subscription;
        this.settings = listener.settings();
        this.queue = settings.queues().suspects();
    }

    static boolean isSuspicious(Delivery delivery) {
        return returns(delivery).orElse(MAX_RETURNS) >= MAX_RETURNS;
    }

    /** How often the broker says that it came back. A classic queue says only that it did, which reads as unknown. */
    private static OptionalLong returns(Delivery delivery) {
        if (!delivery.envelope.isRedeliver()) {
            return OptionalLong.of(0);
        }
        Map<String, Object> headers = Headers.of(delivery.properties);
        // RabbitMQ 4.3 counts a consumer timeout in the second only.
        return Stream.of(headers.get("x-delivery-count"), headers.get("x-acquired-count"))
                .mapToLong(count -> count instanceof Number number ? number.longValue() : 0)
                .filter(count -> count > 0)
                .max();
    }

    /** Moves them here by a confirmed copy and an ack. Returns those that it could not move. */
    List<Delivery> add(List<Delivery> deliveries) {
        List<Delivery> unmoved = new ArrayList<>();
        // A copy that had to be sent again would be overtaken, so where order matters they go one by one.
        int step = settings.ordered() ? 1 : deliveries.size();
        for (int i = 0; i < deliveries.size(); i += step) {
            Map<Delivery, CompletableFuture<?>> copies = new LinkedHashMap<>();
            for (Delivery delivery : deliveries.subList(i, i + step)) {
                OutboundMessage copy = delivery.copy().whole(queue);
                if (!unmoved.isEmpty() || subscription.isRetiring() || cannotSend()) {
                    unmoved.add(delivery);
                } else if (copy == null) {
                    park(delivery, "It was delivered before, and its headers leave no room for ours.");
                } else {
                    copies.put(delivery, listener.broker().publisher().publish(copy));
                }
            }
            copies.forEach((delivery, copy) -> {
                if (isConfirmed(copy)) {
                    delivery.end(Delivery.End.ACK);
                } else {
                    unmoved.add(delivery);
                }
            });
        }
        return unmoved;
    }

    private boolean isConfirmed(CompletableFuture<?> copy) {
        Wait.until(() -> cannotSend() || Wait.finished(copy, GLANCE), settings.ackTimeout());
        return copy.isDone() && !copy.isCompletedExceptionally();
    }

    private boolean cannotSend() {
        return listener.broker().publishing().outage() != null;
    }

    /** Does not block. */
    CompletableFuture<AMQP.Queue.@Nullable DeclareOk> inspect() {
        return listener.broker().declarer().inspect(queue);
    }

    boolean mayExist() {
        var state = inspect().join();
        if (!settings.ordered()) {
            return state != null && state.getMessageCount() > 0;
        }
        // The broker counts whoever holds a fetched message as a consumer. An ordered listener waits for it.
        while (state != null && state.getConsumerCount() > 0 && !Wait.until(subscription::isRetiring, GLANCE)) {
            state = inspect().join();
        }
        // A quorum queue that is slow to answer reports no messages, so only an empty fetch proves that there are none.
        return listener.broker().declarer().problems().keySet().stream()
                .noneMatch(each -> each instanceof Declaration.OfQueue missing
                        && missing.name().equals(queue));
    }

    /** Returns when the queue is empty and none is running. */
    void tryAll(Step beforeEach) throws IOException {
        // The broker takes fetched messages back in any order, so an ordered listener never holds two.
        int width = settings.ordered() ? 1 : settings.concurrency();
        Semaphore room = new Semaphore(width);
        while (true) {
            room.acquireUninterruptibly();
            beforeEach.run();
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
            listener.pipeline().accept(suspect);
        } else {
            park(
                    suspect,
                    "It was delivered again and again without being settled: it ends the process or its connection, or"
                            + " is requeued without end.");
        }
    }

    private void park(Delivery delivery, String why) {
        listener.pipeline().settler.fail(delivery, new Failure(Reason.REDELIVERED, why, null));
    }
}
