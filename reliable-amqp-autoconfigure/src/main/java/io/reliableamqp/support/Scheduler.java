package io.reliableamqp.support;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.concurrent.Executor;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.scheduling.concurrent.CustomizableThreadFactory;

/** One thread that runs tasks in turn. It exists only while it has work, and drops tasks once closed. */
public final class Scheduler implements Executor, AutoCloseable {

    private static final Logger log = LoggerFactory.getLogger(Scheduler.class);

    private final TimerThread executor;

    private Scheduler(String name, boolean daemon) {
        CustomizableThreadFactory threads = new CustomizableThreadFactory("reliable-amqp-" + name + "-");
        threads.setDaemon(daemon);
        executor = new TimerThread(threads, Duration.ofSeconds(10));
    }

    public static Scheduler daemon(String name) {
        return new Scheduler(name, true);
    }

    /** Its pending tasks keep the JVM running. */
    public static Scheduler keepingAlive(String name) {
        return new Scheduler(name, false);
    }

    @Override
    public void execute(Runnable task) {
        after(Duration.ZERO, task);
    }

    @SuppressWarnings("FutureReturnValueIgnored") // The task's failure is logged.
    public void after(Duration delay, Runnable task) {
        executor.schedule(() -> runLogged(task), delay.toNanos(), NANOSECONDS);
    }

    static void runLogged(Runnable task) {
        try {
            task.run();
        } catch (RuntimeException | Error e) {
            log.error("A background task failed", e);
        }
    }

    @Override
    public void close() {
        executor.shutdownNow();
    }
}
