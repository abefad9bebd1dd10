package io.reliableamqp.actuate;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;

import com.rabbitmq.client.AMQP;
import io.reliableamqp.publish.BrokerClient;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The depth of a dead-letter queue. The broker leaves out what a scan holds, on any instance, and a slow quorum queue
 * reports zero. So the figure falls only at an answer that is neither, and is unknown once there has long been no such answer.
 */
final class ParkedDepth implements Supplier<CompletableFuture<Integer>> {

    /** After this long the broker gives up on a quorum queue, and answers zero. */
    private static final long SLOW = MILLISECONDS.toNanos(250);

    private static final long LONGEST_HELD = MINUTES.toNanos(2);

    private final BrokerClient broker;
    private final String queue;
    private int depth;
    private long lastSure = System.nanoTime() - LONGEST_HELD;

    ParkedDepth(BrokerClient broker, String queue) {
        this.broker = broker;
        this.queue = queue;
    }

    @Override
    public CompletableFuture<Integer> get() {
        // Taken on the thread that asks, so that the wait for that thread does not count.
        CompletableFuture<Long> asked = CompletableFuture.supplyAsync(System::nanoTime, broker.control());
        return broker.declarer()
                .inspect(queue)
                .thenCombine(asked, (state, since) -> state == null ? null : accept(state, since));
    }

    /** Null if it may be hiding messages, and there is no recent figure. */
    private synchronized @Nullable Integer accept(AMQP.Queue.DeclareOk state, long asked) {
        long now = System.nanoTime();
        int ready = state.getMessageCount();
        if (state.getConsumerCount() == 0 && (ready > 0 || now - asked < SLOW)) {
            lastSure = now;
            depth = ready;
        } else if (now - lastSure < LONGEST_HELD) {
            depth = Math.max(depth, ready);
        } else {
            return null;
        }
        return depth;
    }
}
