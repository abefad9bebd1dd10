package io.reliableamqp.listen;

import io.reliableamqp.handler.ListenerSettings;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * Keys whose last message failed through all its retry delays. The messages that waited behind it have waited out those
 * delays too. If each waited again, one key would fill the prefetch for hours and stop all others.
 */
final class FailingKeys {
    /**
     * If this many keys fail and none succeeds, a dependency may be down, and hurrying would park the whole backlog. So each
     * run of the delays clears only what crowds one prefetch, in case healthy keys are behind it.
     */
    static final int KEYS_OF_AN_OUTAGE = 3;

    private final long retention;
    /** Handlers that were running when an outage began still succeed, so the start of a run of delays does not count. */
    private final long successHorizon;
    /** When each key last failed, oldest first. */
    private final Map<String, Long> failedAt = new LinkedHashMap<>();

    private record Parking(long time, boolean inOutage) {}

    private final Map<String, Parking> parkings = new HashMap<>();
    private long lastSuccess = Long.MIN_VALUE;

    FailingKeys(ListenerSettings settings) {
        this.retention = settings.ackTimeout().toNanos();
        this.successHorizon =
                settings.ordered() ? settings.retries().totalDelay().toNanos() / 10 * 9 : 0;
    }

    /**
     * Returns whether it runs again at once.
     *
     * @param crowded whether healthy keys may be hidden behind the prefetch
     */
    boolean failed(Delivery delivery, boolean crowded, long now) {
        if (delivery.key == null) {
            return false;
        }
        failedAt.remove(delivery.key);
        failedAt.put(delivery.key, now);
        Parking last = parkings.get(delivery.key);
        if (last == null) {
            return false;
        }
        boolean waitedBehindIt = delivery.receivedAt <= last.time;
        return last.inOutage ? waitedBehindIt && crowded : waitedBehindIt || crowded;
    }

    void parked(Delivery delivery, long now) {
        if (delivery.key != null && delivery.notBefore > 0 && failedAt.containsKey(delivery.key)) {
            boolean outage = failedAt.size() >= KEYS_OF_AN_OUTAGE && lastSuccess < now - successHorizon;
            Parking last = parkings.get(delivery.key);
            long runBegan = outage && last != null && delivery.receivedAt <= last.time ? last.time : now;
            parkings.put(delivery.key, new Parking(runBegan, outage));
        }
    }

    void succeeded(Delivery delivery, long now) {
        lastSuccess = now;
        if (delivery.key != null && failedAt.remove(delivery.key) != null) {
            parkings.remove(delivery.key);
        }
    }

    void expire(long now) {
        for (var entries = failedAt.entrySet().iterator(); entries.hasNext(); ) {
            var oldest = entries.next();
            if (now - oldest.getValue() <= retention) {
                return;
            }
            parkings.remove(oldest.getKey());
            entries.remove();
        }
    }
}
