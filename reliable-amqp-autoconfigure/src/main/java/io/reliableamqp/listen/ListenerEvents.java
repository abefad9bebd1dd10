package io.reliableamqp.listen;

import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;

/**
 * The only way to a state machine: one event at a time, with the effects carried out after the lock is released. After
 * anything unexpected, such as an {@code OutOfMemoryError}, the state is not trusted and no further event counts.
 */
final class ListenerEvents {
    private static final long ORIGIN = System.nanoTime();

    interface Event {
        void on(ListenerStateMachine machine, long now);
    }

    interface Question<T> {
        @Nullable
        T on(ListenerStateMachine machine, long now);
    }

    private final Executor threads;
    private final Queue<Runnable> writes = new ConcurrentLinkedQueue<>();
    /** An ack that covers several tags relies on the frames before it. */
    private final Lock writing = new ReentrantLock();

    private final AtomicBoolean writingAside = new AtomicBoolean();

    private @Nullable ListenerStateMachine machine;
    private List<Runnable> afterEvent = new ArrayList<>();
    private volatile @Nullable Throwable failure;

    ListenerEvents(Executor threads) {
        this.threads = threads;
    }

    synchronized void deliverTo(ListenerStateMachine target) {
        machine = target;
    }

    static long now() {
        return System.nanoTime() - ORIGIN;
    }

    /** May block while it writes acks. */
    void send(Event event) {
        sendWithoutWriting(event);
        write();
    }

    /** May block while it writes acks. Null after a failure. */
    <T> @Nullable T ask(Question<T> question) {
        T answer = apply(question);
        write();
        return answer;
    }

    /** For threads that must not block. */
    void post(Event event) {
        sendWithoutWriting(event);
        writeAside();
    }

    /** One thread at most, however long a write blocks. */
    private void writeAside() {
        if (!writes.isEmpty() && writingAside.compareAndSet(false, true)) {
            guard(() -> threads.execute(() -> {
                write();
                writingAside.set(false);
                writeAside();
            }));
        }
    }

    private void sendWithoutWriting(Event event) {
        apply((target, now) -> {
            event.on(target, now);
            return null;
        });
    }

    /** Never blocks, and leaves any acks to the next event. */
    <T> @Nullable T apply(Question<T> question) {
        try {
            T answer;
            List<Runnable> effects = List.of();
            synchronized (this) {
                if (failure != null || machine == null) {
                    return null;
                }
                answer = question.on(machine, now());
                if (!afterEvent.isEmpty()) {
                    effects = afterEvent;
                    afterEvent = new ArrayList<>();
                }
            }
            effects.forEach(Runnable::run);
            return answer;
        } catch (Throwable e) {
            fail(e);
            return null;
        }
    }

    /** For an effect, during an event. It must not block. */
    void afterEvent(Runnable effect) {
        afterEvent.add(effect);
    }

    /** For an effect, during an event. Frames are written in this order. */
    void queueWrite(Runnable frame) {
        writes.add(frame);
    }

    void write() {
        if (!writes.isEmpty()) {
            awaitWrites();
        }
    }

    /** Returns once all frames queued so far are written, whichever thread writes them. */
    void awaitWrites() {
        writing.lock();
        try {
            for (Runnable frame = writes.poll(); frame != null; frame = writes.poll()) {
                guard(frame);
            }
        } finally {
            writing.unlock();
        }
    }

    /** A task that ends early would leave the state machine waiting for its answer. */
    void guard(Runnable task) {
        try {
            task.run();
        } catch (Throwable e) {
            fail(e);
        }
    }

    Executor guarded(Executor executor) {
        return task -> guard(() -> executor.execute(() -> guard(task)));
    }

    /** Allocates nothing. */
    void fail(Throwable cause) {
        if (failure == null) {
            failure = cause;
        }
    }

    @Nullable
    Throwable failure() {
        return failure;
    }
}
