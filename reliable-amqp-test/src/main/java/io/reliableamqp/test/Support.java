package io.reliableamqp.test;

import java.io.IOException;
import java.net.InetAddress;
import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;

/** Waiting, threads and unchecked failures, so that a fault stays one line of a test. */
final class Support {

    static final String LOOPBACK = "127.0.0.1";
    static final InetAddress ADDRESS = call(() -> InetAddress.getByAddress(new byte[] {127, 0, 0, 1}));

    /** Long, because only a broken server uses it up and a loaded machine must not. */
    static final Duration SERVER_TIMEOUT = Duration.ofMinutes(3);

    interface Action {
        void run() throws IOException, InterruptedException;
    }

    private Support() {}

    static <T> T call(Callable<T> work) {
        try {
            return work.call();
        } catch (RuntimeException e) {
            throw e;
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new IllegalStateException("Interrupted", e);
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    static void run(Action action) {
        call(() -> {
            action.run();
            return true;
        });
    }

    static void await(BooleanSupplier condition, Supplier<String> failure) {
        awaitValue(() -> condition.getAsBoolean() ? Optional.of(true) : Optional.empty(), failure);
    }

    static <T> T awaitValue(Supplier<Optional<T>> attempt, Supplier<String> failure) {
        long start = System.nanoTime();
        while (System.nanoTime() - start < SERVER_TIMEOUT.toNanos()) {
            Optional<T> value = attempt.get();
            if (value.isPresent()) {
                return value.get();
            }
            run(() -> Thread.sleep(25));
        }
        throw new IllegalStateException("After " + SERVER_TIMEOUT.toSeconds() + " s: " + failure.get());
    }

    static Thread daemon(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static Fault clearedBy(Runnable clear) {
        AtomicBoolean cleared = new AtomicBoolean();
        return () -> {
            if (cleared.compareAndSet(false, true)) {
                clear.run();
            }
        };
    }

    /** Sets up something that is already open, and closes it if that fails. */
    static <T extends AutoCloseable> T orClose(T resource, Action setUp) {
        try {
            run(setUp);
            return resource;
        } catch (RuntimeException e) {
            try {
                resource.close();
            } catch (Exception closing) {
                e.addSuppressed(closing);
            }
            throw e;
        }
    }
}
