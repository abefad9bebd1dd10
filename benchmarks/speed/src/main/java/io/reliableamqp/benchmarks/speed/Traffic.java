package io.reliableamqp.benchmarks.speed;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;
import org.springframework.core.task.VirtualThreadTaskExecutor;

/** Threads that send through a producer, as fast as they can or on a schedule. */
final class Traffic implements AutoCloseable {

    private final Round round;
    private final Producer producer;
    private final int limit;
    private final double nanosApart;
    private final long began = System.nanoTime();
    private final AtomicInteger numbers = new AtomicInteger();
    private final LongAdder confirmed = new LongAdder();
    private final ExecutorService threads;
    private final List<Future<?>> running = new ArrayList<>();
    private volatile boolean stopping;

    /** @param perSecond the schedule, which is kept however late a send was; infinite for none */
    Traffic(Round round, Producer producer, double perSecond) {
        this.round = round;
        this.producer = producer;
        this.limit = round.load.messages > 0 ? round.messages() : 100_000_000;
        this.nanosApart = 1e9 / perSecond;
        this.threads = Executors.newFixedThreadPool(
                round.load.threads,
                round.lab.options.virtualThreads()
                        ? new VirtualThreadTaskExecutor().getVirtualThreadFactory()
                        : Executors.defaultThreadFactory());
        for (int i = 0; i < round.load.threads; i++) {
            running.add(threads.submit(() -> producer.onThread(this::send)));
        }
    }

    private void send() {
        int group = round.load.perTransaction;
        Deque<Future<?>> outstanding = new ArrayDeque<>();
        while (!stopping && numbers.get() < limit) {
            if (group == 0) {
                sendNext(outstanding);
            } else {
                producer.inTransaction(() -> {
                    for (int i = 0; i < group; i++) {
                        sendNext(outstanding);
                    }
                    awaitConfirms(outstanding, 0);
                });
            }
        }
        awaitConfirms(outstanding, 0);
    }

    private void sendNext(Deque<Future<?>> outstanding) {
        int number = numbers.getAndIncrement();
        if (number < limit) {
            long due = began + (long) (number * nanosApart);
            if (nanosApart > 0) {
                Work.sleepUntil(due);
            }
            outstanding.add(producer.send(round.route(number), round.work.payload(number, due)));
            awaitConfirms(outstanding, round.load.outstanding - 1);
        }
    }

    private void awaitConfirms(Deque<Future<?>> outstanding, int allowed) {
        while (outstanding.size() > allowed
                || (!outstanding.isEmpty() && outstanding.getFirst().isDone())) {
            Producer.await(outstanding.removeFirst());
            confirmed.increment();
        }
    }

    /** Throws if a thread has failed. */
    long confirmed() {
        running.stream().filter(Future::isDone).forEach(Producer::await);
        return confirmed.sum();
    }

    /** Ends it, unless it has a fixed number to send, and returns how many were sent. */
    long finish() throws ExecutionException, InterruptedException {
        stopping = round.load.messages == 0;
        for (Future<?> thread : running) {
            thread.get();
        }
        return confirmed.sum();
    }

    @Override
    public void close() {
        stopping = true;
        threads.shutdown();
    }
}
