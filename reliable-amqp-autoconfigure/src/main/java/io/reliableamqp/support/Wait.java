package io.reliableamqp.support;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;

/** Bounded waits, for where going on matters more than why the wait ended. */
public final class Wait {

    private Wait() {}

    /** Returns whether the work finished, well or not, in time. */
    public static boolean finished(Future<?> work, Duration limit) {
        try {
            work.get(limit.toNanos(), NANOSECONDS);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        } catch (ExecutionException | TimeoutException e) {
            // The result tells them apart.
        }
        return work.isDone();
    }

    /** Returns when all of them have finished, or none has for the length of the silence, or time is up. */
    public static void whileAnswersCome(
            List<? extends CompletableFuture<?>> answers, Duration silence, Duration limit) {
        CompletableFuture<Void> all = forAll(answers.stream());
        long began = System.nanoTime();
        long lastAnswer = began;
        long answered = 0;
        while (!finished(all, silence.dividedBy(20)) && !Thread.currentThread().isInterrupted()) {
            long now = System.nanoTime();
            long count = answers.stream().filter(Future::isDone).count();
            lastAnswer = count > answered ? now : lastAnswer;
            answered = count;
            if (now - lastAnswer >= silence.toNanos() || now - began >= limit.toNanos()) {
                return;
            }
        }
    }

    /** Returns whether the condition came to hold in time. */
    public static boolean until(BooleanSupplier condition, Duration limit) {
        long deadline = System.nanoTime() + limit.toNanos();
        while (!condition.getAsBoolean()) {
            if (System.nanoTime() - deadline >= 0 || Thread.currentThread().isInterrupted()) {
                return false;
            }
            LockSupport.parkNanos(MILLISECONDS.toNanos(2));
        }
        return true;
    }

    /** Completes when all of them have. */
    public static CompletableFuture<Void> forAll(Stream<? extends CompletableFuture<?>> futures) {
        return CompletableFuture.allOf(futures.toArray(CompletableFuture<?>[]::new));
    }
}
