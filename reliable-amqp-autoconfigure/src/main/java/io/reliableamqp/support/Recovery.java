package io.reliableamqp.support;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.util.concurrent.ThreadFactory;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;

/** Repairs what an {@code OutOfMemoryError} has broken. A repair needs memory too, so it is repeated until there is some. */
public final class Recovery {
    private static final int MOST_TRIES = 6000;
    private static final long PAUSE = MILLISECONDS.toNanos(100);

    static {
        // The first use of a class asks the class loader, which needs memory.
        LockSupport.parkNanos(0);
    }

    private Recovery() {}

    /** Threads that run the repair before an error ends them. */
    public static ThreadFactory afterError(ThreadFactory threads, Consumer<Throwable> repair) {
        return task -> threads.newThread(() -> {
            try {
                task.run();
            } catch (RuntimeException | Error failure) {
                insist(repair, failure);
                throw failure;
            }
        });
    }

    /** Allocates nothing itself. */
    public static <T> void insist(Consumer<T> repair, T subject) {
        for (int tries = 0; tries < MOST_TRIES; tries++) {
            try {
                repair.accept(subject);
                return;
            } catch (VirtualMachineError stillFull) {
                // Linking a lambda reports a full heap as an InternalError.
                LockSupport.parkNanos(PAUSE);
            }
        }
    }
}
