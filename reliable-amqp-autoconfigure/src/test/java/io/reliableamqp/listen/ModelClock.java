package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.PriorityQueue;

/** Simulated time, in nanoseconds. Tasks for one moment run in the order given. */
final class ModelClock {
    private record Task(long time, long order, Runnable work) {}

    private final PriorityQueue<Task> tasks = new PriorityQueue<>((first, second) -> first.time != second.time
            ? Long.compare(first.time, second.time)
            : Long.compare(first.order, second.order));
    private long order;
    long now = 1;

    static long millis(long millis) {
        return MILLISECONDS.toNanos(millis);
    }

    void after(long nanos, Runnable work) {
        tasks.add(new Task(now + Math.max(0, nanos), order++, work));
    }

    void runFor(long nanos) {
        long end = now + nanos;
        for (int steps = 0; !tasks.isEmpty() && tasks.element().time <= end; steps++) {
            Task task = tasks.remove();
            steps = task.time > now ? 0 : steps;
            if (steps > 1_000_000) {
                throw new AssertionError("It spins without time passing");
            }
            now = task.time;
            task.work.run();
        }
        now = end;
    }
}
