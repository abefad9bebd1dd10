package io.reliableamqp.listen;

import java.time.Duration;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Keys whose last message failed through all its retry delays. The messages that waited behind it have waited out those
 * delays too. If each waited again, one key would fill the prefetch for hours and stop all others.
 */
final class FailingKeys {
    private final long retention;
    /** Oldest first. */
    private final Map<String, Long> parkedAt = new LinkedHashMap<>();

    FailingKeys(Duration retention) {
        this.retention = retention.toNanos();
    }

    void parked(Delivery delivery, long now) {
        if (delivery.key != null && delivery.notBefore > 0) {
            parkedAt.remove(delivery.key);
            parkedAt.put(delivery.key, now);
        }
    }

    void succeeded(Delivery delivery) {
        if (delivery.key != null) {
            parkedAt.remove(delivery.key);
        }
    }

    boolean skipsDelay(Delivery delivery, boolean prefetchIsFull) {
        Long parked = parkedAt.get(delivery.key);
        return parked != null && (delivery.receivedAt <= parked || prefetchIsFull);
    }

    void expire(long now) {
        Iterator<Long> times = parkedAt.values().iterator();
        while (times.hasNext() && now - times.next() > retention) {
            times.remove();
        }
    }
}
