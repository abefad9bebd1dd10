package io.reliableamqp.actuate;

import io.reliableamqp.DeadLetters;
import io.reliableamqp.DeadLetters.Progress;
import io.reliableamqp.support.DaemonThread;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Function;
import java.util.function.ToIntFunction;
import org.jspecify.annotations.Nullable;
import org.springframework.context.SmartLifecycle;

/** The endpoint's work on dead letters that is running, and the replays and discards that have lately ended. */
public final class Jobs implements SmartLifecycle {

    private static final Duration REMEMBERED = Duration.ofMinutes(10);
    private static final int MAX_REMEMBERED = 50;
    private static final Duration STOP_TIMEOUT = Duration.ofSeconds(10);

    static final class Job {
        private final String id = UUID.randomUUID().toString();
        private final String listener;
        private final String action;
        private final Json details;
        private final CompletableFuture<Integer> count = new CompletableFuture<>();
        private volatile Progress progress = new Progress(-1, 0, 0);
        private volatile boolean stopped;
        private volatile @Nullable Instant endedAt;

        private Job(String listener, String action, Json details) {
            this.listener = listener;
            this.action = action;
            this.details = details;
        }

        String id() {
            return id;
        }

        /** Completes when it has ended. */
        CompletableFuture<Integer> count() {
            return count;
        }

        private Json describe() {
            Progress now = progress;
            Json json = new Json()
                    .with("id", id)
                    .with("listener", listener)
                    .with("action", action)
                    .with("parked", now.parked() < 0 ? null : now.parked())
                    .with("unread", now.unread())
                    .with("selected", now.selected())
                    .with("stopped", stopped);
            json.putAll(details);
            return !count.isDone()
                    ? json
                    : count.handle((done, failure) -> json.with("endedAt", endedAt)
                                    .with("count", done)
                                    .with("error", failure == null ? null : failure.getMessage()))
                            .join();
        }
    }

    private final DeadLetters deadLetters;
    private final List<Job> jobs = new CopyOnWriteArrayList<>();
    private volatile boolean running;

    public Jobs(DeadLetters deadLetters) {
        this.deadLetters = deadLetters;
    }

    /** Looks on the calling thread. The job is listed only while it runs. */
    <T> T read(String listener, Function<DeadLetters, T> work) {
        Job job = new Job(listener, "read", new Json());
        jobs.add(job);
        try {
            return work.apply(watchedBy(job));
        } finally {
            jobs.remove(job);
        }
    }

    /** Replays or discards on a thread of its own. */
    Job write(String listener, String action, Json details, ToIntFunction<DeadLetters> work) {
        Job job = new Job(listener, action, details);
        forgetOld();
        jobs.add(job);
        DaemonThread.run(job.action, () -> {
            try {
                int count = work.applyAsInt(watchedBy(job));
                job.endedAt = Instant.now();
                job.count.complete(count);
            } catch (RuntimeException | Error e) {
                job.endedAt = Instant.now();
                job.count.completeExceptionally(e);
            }
        });
        return job;
    }

    private DeadLetters watchedBy(Job job) {
        return deadLetters.watchedBy(progress -> {
            job.progress = progress;
            if (!running) {
                job.stopped = true;
            }
            return !job.stopped;
        });
    }

    private void forgetOld() {
        Instant oldest = Instant.now().minus(REMEMBERED);
        for (Job job : List.copyOf(jobs)) {
            Instant endedAt = job.endedAt;
            if (endedAt != null && (jobs.size() > MAX_REMEMBERED || endedAt.isBefore(oldest))) {
                jobs.remove(job);
            }
        }
    }

    void stop(String id) {
        jobs.stream()
                .filter(job -> job.id.equals(id))
                .findFirst()
                .orElseThrow(() -> new IllegalArgumentException(
                        "This instance has no such job. Take its id from the overview of the instance that runs it."))
                .stopped = true;
    }

    List<Json> describe() {
        forgetOld();
        return jobs.stream().map(Job::describe).toList();
    }

    /** The depth of the listener's dead-letter queue as a running job knows it, or null. The broker's is too low. */
    @Nullable
    Integer parked(String listener) {
        return jobs.stream()
                .filter(job -> job.listener.equals(listener) && !job.count.isDone())
                .map(job -> job.progress.parked())
                .filter(parked -> parked >= 0)
                .findFirst()
                .orElse(null);
    }

    @Override
    public void start() {
        running = true;
    }

    /** A replay that is cut off with its connection would leave its last messages in both queues. */
    @Override
    public void stop() {
        running = false;
        Wait.until(() -> jobs.stream().allMatch(job -> job.count.isDone()), STOP_TIMEOUT);
    }

    @Override
    public boolean isRunning() {
        return running;
    }
}
