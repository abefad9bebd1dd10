package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.Conditions;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.messaging.handler.annotation.Header;

/** A listener that notes first handlings that are out of their key's order. It may serve several applications. */
final class KeyedRecorder {
    static final String ORDERED = "order-by=headers['key']";

    final Set<Integer> handled = ConcurrentHashMap.newKeySet();
    final AtomicInteger runs = new AtomicInteger();
    final AtomicInteger outOfOrder = new AtomicInteger();
    final AtomicInteger mostAtOnce = new AtomicInteger();
    volatile long millis;

    private final Map<String, Integer> highest = new ConcurrentHashMap<>();
    private final AtomicInteger atOnce = new AtomicInteger();

    KeyedRecorder(long millis) {
        this.millis = millis;
    }

    @ReliableListener(id = "work", queue = "${queue}")
    void on(@Header(AmqpHeaders.MESSAGE_ID) int id, @Header("key") String key) {
        runs.incrementAndGet();
        if (key.startsWith("bad")) {
            throw new IllegalStateException("planned");
        }
        mostAtOnce.accumulateAndGet(atOnce.incrementAndGet(), Math::max);
        Conditions.work(millis);
        if (handled.add(id) && highest.merge(key, id, Math::max) != id) {
            outOfOrder.incrementAndGet();
        }
        atOnce.decrementAndGet();
    }

    void awaitMore(int count) {
        int reached = handled.size() + count;
        eventually(() -> assertThat(handled.size()).isGreaterThanOrEqualTo(reached));
    }

    /** The rest is handled at full speed. */
    void assertAllInOrder(int count) {
        millis = 0;
        eventually(() -> assertThat(handled.size()).as("handled").isEqualTo(count));
        assertThat(outOfOrder).as("out of order").hasValue(0);
    }
}
