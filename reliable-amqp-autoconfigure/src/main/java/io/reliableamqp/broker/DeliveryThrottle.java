package io.reliableamqp.broker;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Command;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.TrafficListener;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicLong;
import org.springframework.beans.DirectFieldAccessor;

/**
 * Back-pressure for large deliveries. The client queues up to 1,000 for each channel, whatever their size, and can read
 * them faster than a listener stores them. Only a traffic listener runs on the reading thread, and can make it wait.
 */
public final class DeliveryThrottle implements TrafficListener {
    /** Other consumers of the connection are not throttled. */
    public static final String CONSUMER_TAG_PREFIX = "reliable-amqp-";

    private static final int LARGE_BODY = 64 * 1024;
    private static final long MOST_BYTES = 32L * 1024 * 1024;
    /** The deliveries of a channel that has closed may never be taken. */
    private static final Duration LONGEST_WAIT = Duration.ofSeconds(2);
    /** One for the JVM, like the heap. */
    private static final AtomicLong untaken = new AtomicLong();

    private DeliveryThrottle() {}

    /** A traffic listener of the application's own stays. */
    public static void install(ConnectionFactory factory) {
        if (NO_OP.equals(new DirectFieldAccessor(factory).getPropertyValue("trafficListener"))) {
            factory.setTrafficListener(new DeliveryThrottle());
        }
    }

    /** The listener has put the body where it accounts for it. */
    public static void taken(byte[] body) {
        if (body.length >= LARGE_BODY) {
            untaken.updateAndGet(bytes -> Math.max(0, bytes - body.length));
        }
    }

    @Override
    public void read(Command command) {
        if (command.getMethod() instanceof AMQP.Basic.Deliver deliver
                && command.getContentBody().length >= LARGE_BODY
                && deliver.getConsumerTag().startsWith(CONSUMER_TAG_PREFIX)) {
            if (!Wait.until(() -> untaken.get() < MOST_BYTES, LONGEST_WAIT)) {
                untaken.set(0);
            }
            untaken.addAndGet(command.getContentBody().length);
        }
    }

    @Override
    public void write(Command command) {}
}
