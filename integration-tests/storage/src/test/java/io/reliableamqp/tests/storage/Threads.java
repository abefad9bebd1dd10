package io.reliableamqp.tests.storage;

import java.util.concurrent.CompletableFuture;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;

final class Threads {

    private Threads() {}

    static CompletableFuture<Void> aside(Runnable work) {
        return CompletableFuture.runAsync(work, task -> new Thread(task).start());
    }

    /** Runs the work on that many threads at once, and waits for all. */
    static void together(int count, IntConsumer work) {
        IntStream.range(0, count)
                .mapToObj(number -> aside(() -> work.accept(number)))
                .toList()
                .forEach(CompletableFuture::join);
    }
}
