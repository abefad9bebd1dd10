package io.reliableamqp.support;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.Executor;
import org.jspecify.annotations.Nullable;

/** Runs tasks one at a time and in order, on borrowed threads. */
public final class SerialExecutor implements Executor {

    private final Executor threads;
    private final Deque<Runnable> tasks = new ArrayDeque<>();
    private boolean draining;

    public SerialExecutor(Executor threads) {
        this.threads = threads;
    }

    @Override
    public void execute(Runnable task) {
        synchronized (this) {
            tasks.add(task);
            if (draining) {
                return;
            }
            draining = true;
        }
        threads.execute(() -> {
            for (Runnable next = next(); next != null; next = next()) {
                Scheduler.runLogged(next);
            }
        });
    }

    private synchronized @Nullable Runnable next() {
        draining = !tasks.isEmpty();
        return tasks.poll();
    }
}
