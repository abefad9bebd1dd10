package io.reliableamqp.send;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;

/** The plain listeners whose sends keep failing. Only a quiet time ends that, since a future's success is not seen. */
public final class StalledListeners {

    private static final int FAILURES = 5;
    private static final long QUIET_TIME = SECONDS.toNanos(20);

    private record Failures(int count, String problem, long lastAt) {}

    private final Map<AbstractMessageListenerContainer, Failures> recent = new ConcurrentHashMap<>();

    StalledListeners() {}

    void noteFailure(AbstractMessageListenerContainer container, String problem) {
        forgetEnded();
        recent.compute(
                container,
                (same, before) -> new Failures(before == null ? 1 : before.count + 1, problem, System.nanoTime()));
    }

    public List<String> problems() {
        forgetEnded();
        return recent.values().stream()
                .filter(each -> each.count >= FAILURES)
                .map(Failures::problem)
                .toList();
    }

    private void forgetEnded() {
        long now = System.nanoTime();
        recent.entrySet().removeIf(each -> !each.getKey().isActive() || now - each.getValue().lastAt >= QUIET_TIME);
    }
}
