package io.reliableamqp.autoconfigure;

import static java.util.concurrent.TimeUnit.SECONDS;

import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicInteger;
import org.jspecify.annotations.Nullable;
import org.springframework.core.task.VirtualThreadTaskExecutor;

/** The threads that run the application's code. They come and go with the work. */
final class Threads implements AutoCloseable {

    private final Executor handlers;
    private final ForkJoinPool callbacks;

    Threads(boolean virtual, @Nullable ClassLoader classLoader) {
        AtomicInteger count = new AtomicInteger();
        ThreadFactory platform = task -> {
            Thread thread = new Thread(task, "reliable-amqp-handler-" + count.incrementAndGet());
            thread.setDaemon(true);
            thread.setContextClassLoader(classLoader);
            return thread;
        };
        handlers = virtual
                ? new VirtualThreadTaskExecutor("reliable-amqp-handler-")
                : new ThreadPoolExecutor(
                        0,
                        Integer.MAX_VALUE,
                        10,
                        SECONDS,
                        new SynchronousQueue<>(),
                        platform,
                        new ThreadPoolExecutor.DiscardPolicy());
        // This kind of pool adds a thread while a callback waits for another send's future.
        callbacks = new ForkJoinPool(
                Math.max(4, Runtime.getRuntime().availableProcessors()),
                pool -> {
                    ForkJoinWorkerThread thread = ForkJoinPool.defaultForkJoinWorkerThreadFactory.newThread(pool);
                    thread.setName("reliable-amqp-callback-" + count.incrementAndGet());
                    thread.setContextClassLoader(classLoader);
                    return thread;
                },
                null,
                true);
    }

    Executor handlers() {
        return handlers;
    }

    /** Completes the futures that the application holds. A future must complete even after the shutdown. */
    Executor callbacks() {
        return task -> {
            try {
                callbacks.execute(task);
            } catch (RejectedExecutionException e) {
                task.run();
            }
        };
    }

    @Override
    public void close() {
        callbacks.shutdown();
        if (handlers instanceof ExecutorService pool) {
            pool.shutdownNow();
        }
    }
}
