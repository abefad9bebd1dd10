package io.reliableamqp.autoconfigure;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.send.CallbackPool;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;
import org.springframework.core.task.VirtualThreadTaskExecutor;

/** The threads that run the application's code. They come and go with the work. */
final class Threads implements AutoCloseable {

    private final Executor handlers;
    private final CallbackPool callbacks;

    Threads(boolean virtual, @Nullable ClassLoader classLoader) {
        handlers = virtual
                ? new VirtualThreadTaskExecutor("reliable-amqp-handler-")
                : new ThreadPoolExecutor(
                        0,
                        Integer.MAX_VALUE,
                        10,
                        SECONDS,
                        new SynchronousQueue<>(),
                        platformThreads("reliable-amqp-handler-", classLoader),
                        new ThreadPoolExecutor.DiscardPolicy());
        callbacks = new CallbackPool(platformThreads("reliable-amqp-callback-", classLoader));
    }

    private static ThreadFactory platformThreads(String prefix, @Nullable ClassLoader classLoader) {
        AtomicInteger count = new AtomicInteger();
        return task -> {
            Thread thread = new Thread(task, prefix + count.incrementAndGet());
            thread.setDaemon(true);
            thread.setContextClassLoader(classLoader);
            return thread;
        };
    }

    Executor handlers() {
        return handlers;
    }

    /** Completes the futures that the application holds. */
    Executor callbacks() {
        return callbacks;
    }

    @Override
    public void close() {
        callbacks.close();
        if (handlers instanceof ExecutorService pool) {
            pool.shutdownNow();
        }
    }
}
