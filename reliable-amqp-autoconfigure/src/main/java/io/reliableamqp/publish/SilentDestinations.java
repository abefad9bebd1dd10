package io.reliableamqp.publish;

import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BooleanSupplier;
import org.jspecify.annotations.Nullable;

/**
 * The destinations that left a send unanswered for a whole timeout while the connection worked, as a quorum queue
 * without a majority does. Further sends to them fail at once. The broker answers that send when the queue is back,
 * which ends the silence.
 */
final class SilentDestinations {

    /** In case the late answer never comes, one send is let through this often. */
    private static final Duration TRIAL_INTERVAL = Duration.ofSeconds(30);

    /** A destination that has had no trial for this long is forgotten. */
    static final Duration MEMORY = Duration.ofMinutes(2);

    private final Map<Destination, Long> lastTrials = new ConcurrentHashMap<>();

    void addIf(Destination destination, BooleanSupplier isSilent) {
        if (!lastTrials.containsKey(destination) && isSilent.getAsBoolean()) {
            lastTrials.put(destination, System.nanoTime());
            // The answer may have come in between, and found nothing to remove.
            if (!isSilent.getAsBoolean()) {
                lastTrials.remove(destination);
            }
        }
    }

    void remove(Destination destination) {
        if (!lastTrials.isEmpty()) {
            lastTrials.remove(destination);
        }
    }

    void clear() {
        lastTrials.clear();
    }

    /** The first of these that must fail at once, or null if they may be sent. */
    @Nullable
    OutboundMessage firstBarred(List<OutboundMessage> messages) {
        if (lastTrials.isEmpty()) {
            return null;
        }
        Set<Destination> checked = new HashSet<>();
        return messages.stream()
                .filter(message -> checked.add(message.destination()) && !admits(message.destination()))
                .findFirst()
                .orElse(null);
    }

    private boolean admits(Destination destination) {
        Long lastTrial = lastTrials.get(destination);
        long now = System.nanoTime();
        return lastTrial == null
                || (now - lastTrial >= TRIAL_INTERVAL.toNanos() && lastTrials.replace(destination, lastTrial, now));
    }

    Optional<Destination> any() {
        forgetOld();
        return lastTrials.keySet().stream().findAny();
    }

    void forgetOld() {
        lastTrials.values().removeIf(lastTrial -> System.nanoTime() - lastTrial > MEMORY.toNanos());
    }
}
