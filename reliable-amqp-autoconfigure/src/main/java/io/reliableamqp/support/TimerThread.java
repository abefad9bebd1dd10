package io.reliableamqp.support;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadFactory;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One thread, which exists only while it has tasks. In a full heap the JDK's own loses its thread while that waits, fails
 * to make another, and runs nothing more until a new task is scheduled.
 */
public final class TimerThread extends ScheduledThreadPoolExecutor {
    @SuppressWarnings("UnnecessaryLambda") // It is made while there is memory.
    private final Consumer<Runnable> putBack = task -> {
        if (!getQueue().contains(task)) {
            getQueue().add(task);
        }
    };

    public TimerThread(ThreadFactory threads, Duration keepAlive) {
        super(1, new DiscardPolicy());
        setThreadFactory(Recovery.afterError(threads, failure -> prestartCoreThread()));
        setKeepAliveTime(keepAlive.toNanos(), NANOSECONDS);
        allowCoreThreadTimeOut(true);
        setRemoveOnCancelPolicy(true);
    }

    /** A task keeps its own failure, so one here means that a repeating task could not be queued again. */
    @Override
    protected void afterExecute(Runnable task, @Nullable Throwable failure) {
        if (failure != null) {
            Recovery.insist(putBack, task);
        }
    }
}
