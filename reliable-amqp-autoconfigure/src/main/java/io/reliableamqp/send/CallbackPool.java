package io.reliableamqp.send;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Ticker;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.concurrent.Executor;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;

/**
 * Completes the futures that the application holds. A few threads serve while callbacks are quick, which is much cheaper
 * than a thread for each confirm. While a task has to wait, because callbacks block, the threads are doubled.
 */
public final class CallbackPool implements Executor, AutoCloseable {
    private static final int USUAL_THREADS = Math.max(4, Runtime.getRuntime().availableProcessors());

    /** As many as there can be unconfirmed sends. Without a bound, callbacks that never return would exhaust memory. */
    private static final int MAX_THREADS = 4096;

    private static final Duration LONGEST_WAIT = Duration.ofMillis(20);

    private final Scheduler timer = Scheduler.daemon("callback-timer");
    private final Ticker ticker = new Ticker(timer, LONGEST_WAIT, this::resize);
    private final ThreadPoolExecutor pool;
    private volatile boolean markerWaits;

    public CallbackPool(ThreadFactory threads) {
        // A future must complete even after the shutdown, so a rejected task runs on the caller's thread.
        pool = new ThreadPoolExecutor(
                USUAL_THREADS,
                MAX_THREADS,
                10,
                SECONDS,
                new LinkedBlockingQueue<>(),
                threads,
                (task, closed) -> task.run());
        pool.allowCoreThreadTimeOut(true);
    }

    @Override
    public void execute(Runnable task) {
        pool.execute(task);
        ticker.keepTicking();
    }

    /** A marker task that is still queued at the next tick shows that the tasks before it have waited too long. */
    private boolean resize() {
        int waiting = pool.getQueue().size();
        if (markerWaits) {
            int threads = pool.getPoolSize();
            pool.setCorePoolSize(Math.min(MAX_THREADS, threads + Math.min(threads, waiting)));
            return true;
        }
        if (pool.getCorePoolSize() != USUAL_THREADS) {
            // The extra threads go on serving, and end once they have been idle for a while.
            pool.setCorePoolSize(USUAL_THREADS);
        }
        if (waiting > 0) {
            markerWaits = true;
            pool.execute(() -> markerWaits = false);
        }
        return waiting > 0;
    }

    @Override
    public void close() {
        pool.shutdown();
        timer.close();
        // The threads are daemons, so the JVM would not wait for the callbacks of the last sends.
        Wait.until(pool::isTerminated, Duration.ofSeconds(2));
    }
}
