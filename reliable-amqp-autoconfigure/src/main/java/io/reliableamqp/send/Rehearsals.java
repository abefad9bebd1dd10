package io.reliableamqp.send;

import io.reliableamqp.PublishException;
import io.reliableamqp.broker.Outage;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.Publisher;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The broker refuses a send by closing its channel. If a listener consumes on that channel, all that it has prefetched
 * comes again at once, and counts against a delivery limit. So after one such refusal, sends to that exchange are first
 * tried on a channel of ours and rolled back. It is not done for all, since a plugin's exchange may keep that copy.
 */
final class Rehearsals {
    private static final Duration SUSPICION = Duration.ofMinutes(10);

    private record Exchange(BrokerClient broker, String name) {}

    /** By {@link System#nanoTime()}. */
    private final Map<Exchange, Long> lastRefused = new ConcurrentHashMap<>();

    void suspect(BrokerClient broker, String exchange) {
        lastRefused.put(new Exchange(broker, exchange), System.nanoTime());
    }

    void rehearseIfSuspect(BrokerClient broker, OutboundMessage message) {
        lastRefused.values().removeIf(time -> System.nanoTime() - time > SUSPICION.toNanos());
        Outage outage = broker.publishing().outage();
        if (outage != null && outage.isAlarm()) {
            // This waits for its end. A publish on Spring's connection would hold up every plain listener until then.
            Publisher.await(broker.publisher().rehearse(message));
        } else if (lastRefused.containsKey(new Exchange(broker, message.exchange()))) {
            try {
                Publisher.await(broker.publisher().rehearse(message));
            } catch (PublishException e) {
                suspect(broker, message.exchange());
                throw e;
            }
        }
    }
}
