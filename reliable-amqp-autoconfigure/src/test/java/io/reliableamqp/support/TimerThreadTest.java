package io.reliableamqp.support;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.lang.reflect.Proxy;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.RunnableScheduledFuture;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;

class TimerThreadTest {
    @Test
    void tasksGoOnAfterAFullHeapHasEndedTheThreadAndPreventedItsReplacement() throws InterruptedException {
        AtomicInteger threadsToRefuse = new AtomicInteger();
        TimerThread timer = new TimerThread(
                task -> {
                    if (threadsToRefuse.getAndDecrement() > 0) {
                        throw new OutOfMemoryError("making a thread");
                    }
                    Thread thread = new Thread(task);
                    thread.setUncaughtExceptionHandler((ended, failure) -> {});
                    return thread;
                },
                Duration.ofSeconds(10));
        CountDownLatch runs = new CountDownLatch(2);
        try {
            timer.prestartCoreThread();
            threadsToRefuse.set(3);

            timer.getQueue().add(dueTask(() -> {
                runs.countDown();
                if (runs.getCount() == 1) {
                    throw new OutOfMemoryError("queueing a repeating task again");
                }
            }));

            assertThat(runs.await(10, SECONDS)).isTrue();
        } finally {
            timer.shutdownNow();
        }
    }

    /** Unlike the executor's own tasks, it lets an error through. */
    private static Runnable dueTask(Runnable work) {
        return (Runnable) Proxy.newProxyInstance(
                TimerThreadTest.class.getClassLoader(),
                new Class<?>[] {RunnableScheduledFuture.class},
                (task, method, arguments) -> switch (method.getName()) {
                    case "getDelay" -> 0L;
                    case "run" -> {
                        work.run();
                        yield null;
                    }
                    default -> throw new UnsupportedOperationException(method.getName());
                });
    }
}
