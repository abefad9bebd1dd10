package io.reliableamqp.autoconfigure;

import io.reliableamqp.support.TimerThread;
import java.time.Duration;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;
import org.springframework.core.env.Environment;

/** The listeners' one timer, and the factory of the threads that run their handlers. */
final class ListenerThreads implements AutoCloseable {
    /** A thread is often started by another listener's, and must inherit none of its InheritableThreadLocals. */
    static final ThreadFactory PLATFORM = task -> new Thread(null, task, "", 0, false);

    private final TimerThread timer;
    private final ThreadFactory handlers;

    ListenerThreads(boolean virtual, @Nullable ClassLoader classLoader) {
        handlers = named("handler", virtual ? virtualThreads() : PLATFORM, classLoader);
        timer = new TimerThread(
                task -> {
                    Thread thread = new Thread(null, task, "reliable-amqp-listener-timer", 0, false);
                    thread.setDaemon(false);
                    return thread;
                },
                Duration.ofSeconds(2));
    }

    /** As Boot's {@code Threading} decides, which is in another package in each major version. */
    static boolean areVirtual(Environment environment) {
        return Runtime.version().feature() >= 21
                && environment.getProperty("spring.threads.virtual.enabled", boolean.class, false);
    }

    /** For threads that run the application's code. */
    static ThreadFactory named(String job, ThreadFactory plain, @Nullable ClassLoader classLoader) {
        AtomicInteger count = new AtomicInteger();
        return task -> {
            Thread thread = plain.newThread(task);
            thread.setName("reliable-amqp-" + job + "-" + count.incrementAndGet());
            thread.setDaemon(true);
            thread.setContextClassLoader(classLoader);
            return thread;
        };
    }

    /** By reflection, since the library is compiled for Java 17. */
    private static ThreadFactory virtualThreads() {
        try {
            Class<?> type = Class.forName("java.lang.Thread$Builder");
            Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
            type.getMethod("inheritInheritableThreadLocals", boolean.class).invoke(builder, false);
            return (ThreadFactory) type.getMethod("factory").invoke(builder);
        } catch (ReflectiveOperationException e) {
            throw new LinkageError("Virtual threads need Java 21 or later", e);
        }
    }

    ScheduledExecutorService timer() {
        return timer;
    }

    ThreadFactory handlers() {
        return handlers;
    }

    @Override
    public void close() {
        timer.shutdownNow();
    }
}
