package io.reliableamqp.send;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;

/** The plain listeners that get nothing done because their sends keep failing. */
public final class StalledListeners {

    /** A listener whose message has gone elsewhere has no success to tell of. */
    private static final long VALID_FOR = SECONDS.toNanos(30);

    private record Stall(String problem, long at) {}

    private final Map<AbstractMessageListenerContainer, Stall> stalls = new ConcurrentHashMap<>();

    StalledListeners() {}

    void note(AbstractMessageListenerContainer container, String problem) {
        forgetEnded();
        stalls.put(container, new Stall(problem, System.nanoTime()));
    }

    void forget(AbstractMessageListenerContainer container) {
        stalls.remove(container);
    }

    public List<String> problems() {
        forgetEnded();
        return stalls.values().stream().map(Stall::problem).toList();
    }

    private void forgetEnded() {
        long now = System.nanoTime();
        stalls.entrySet().removeIf(each -> !each.getKey().isActive() || now - each.getValue().at >= VALID_FOR);
    }
}
