package io.reliableamqp.listen;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.support.Text;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeoutException;

/** A listener's attempts that are not over, and their {@code ack-timeout}. */
final class Attempts {
    private final ListenerSettings settings;
    private final Executor threads;
    private final Set<Attempt> attempts = ConcurrentHashMap.newKeySet();

    Attempts(ListenerSettings settings, Executor threads) {
        this.settings = settings;
        this.threads = threads;
    }

    void watch(Attempt attempt) {
        attempts.add(attempt);
    }

    /** One that is settled early is still watched, or a stage that never completes would keep its turn. */
    void forgetIfOver(Attempt attempt) {
        if (attempt.isOver()) {
            attempts.remove(attempt);
        }
    }

    /** Fails what has been unsettled for longer than {@code ack-timeout}. */
    void enforceTimeout() {
        long now = System.nanoTime();
        for (Attempt attempt : attempts) {
            forgetIfOver(attempt);
            if (now - attempt.began >= settings.ackTimeout().toNanos() && !attempt.hasTimedOut()) {
                threads.execute(() -> attempt.timeOut(this::timeout, settings.ordered()));
            }
        }
    }

    private Failure timeout(StackTraceElement[] whereItIs) {
        TimeoutException exception =
                new TimeoutException("Not settled within ack-timeout (" + Text.of(settings.ackTimeout()) + ")");
        exception.setStackTrace(whereItIs);
        return Failure.of(null, exception);
    }

    /** How long the oldest attempt has been running. */
    Duration oldest() {
        long now = System.nanoTime();
        return Duration.ofNanos(attempts.stream()
                .mapToLong(attempt -> now - attempt.began)
                .max()
                .orElse(0));
    }
}
