package io.reliableamqp.deadletter;

import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.broker.Outage;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.Publisher;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.AmqpException;

/** One dead-letter queue, whose scans take turns so that none hides messages from another. */
final class DeadLetterQueue {

    /** How long to wait for a consumer elsewhere that neither takes messages nor ends. */
    private static final Duration IDLE_RIVAL_TIMEOUT = Duration.ofSeconds(30);

    /** Those who wait for their turn elsewhere ask at least this often. */
    private static final int TURN_POLL_MILLIS = 150;

    private static final Scan.Action DISCARD = letter -> CompletableFuture.completedFuture(null);

    private final BrokerClient broker;
    private final Queues queues;
    private final ReentrantLock lock = new ReentrantLock(true);

    /** Guarded by the lock. */
    private @Nullable ParkedMessage unrenewed;

    DeadLetterQueue(BrokerClient broker, Queues queues) {
        this.broker = broker;
        this.queues = queues;
    }

    Pace pace(int perSecond) {
        return new Pace(perSecond, lock::hasQueuedThreads);
    }

    /** Shows the selected messages to the reader, and keeps them. */
    void read(Cursor cursor, Consumer<ParkedMessage> reader) {
        scan(cursor, letter -> {
            reader.accept(letter);
            return null;
        });
        if (cursor.isStopped()) {
            throw new CancellationException("Reading '" + queues.deadLetters() + "' was stopped.");
        }
    }

    int replay(Cursor cursor) {
        return scan(cursor, letter -> broker.publisher().publish(letter.replay(broker.maxPropertiesBytes())));
    }

    int discard(Cursor cursor) {
        return scan(cursor, DISCARD);
    }

    private int scan(Cursor cursor, Scan.Action action) {
        try {
            scanInTurn(cursor, action);
            while (cursor.resumes()) {
                Thread.sleep(2 * TURN_POLL_MILLIS);
                scanInTurn(cursor, action);
            }
            cursor.throwIfFailed();
            return cursor.removed();
        } catch (IOException | InterruptedException | RuntimeException e) {
            if (e instanceof InterruptedException) {
                Thread.currentThread().interrupt();
            }
            throw new AmqpException(
                    "Could not go through '%s'; %d were removed from it, and none is lost, though a replay may have left some in both queues. Try again once this is over: %s"
                            .formatted(queues.deadLetters(), cursor.removed(), Refusal.describe(e)),
                    e);
        }
    }

    private void scanInTurn(Cursor cursor, Scan.Action action) throws IOException, InterruptedException {
        if (lock.isHeldByCurrentThread()) {
            throw new IllegalStateException("a reader, condition or watcher made another call on the same queue");
        }
        lock.lockInterruptibly();
        try {
            retryFailedRenewal();
            awaitTurnAndScan(cursor, action);
        } finally {
            lock.unlock();
        }
    }

    /**
     * While messages near the delivery limit cannot be renewed, each further scan would bring them closer to it. So the
     * renewal that failed must succeed first, from memory, and only then is its original removed.
     */
    private void retryFailedRenewal() throws IOException, InterruptedException {
        ParkedMessage letter = unrenewed;
        if (letter == null) {
            return;
        }
        try {
            Publisher.await(
                    broker.publisher().publish(letter.renewal(queues.deadLetters(), broker.maxPropertiesBytes())));
        } catch (RuntimeException e) {
            throw new IOException("it takes no fresh copy of a message near the delivery limit, so it is left alone."
                    + " If it is full, raise its max-length. " + Refusal.describe(e));
        }
        unrenewed = null;
        Selection original = Selection.all().withFingerprints(List.of(letter.fingerprint()));
        awaitTurnAndScan(new Cursor(original, progress -> true, null), DISCARD);
    }

    private void awaitTurnAndScan(Cursor cursor, Scan.Action action) throws IOException, InterruptedException {
        int lastDepth = -1;
        long deadline = 0;
        while (cursor.goesOn()) {
            // Messages near the delivery limit could not be renewed, and more scans would make the broker drop
            // them.
            Outage outage = broker.publishing().outage();
            if (outage != null) {
                throw new IOException(outage.description());
            }
            try (QueueReader reader = new QueueReader(broker, queues.deadLetters())) {
                if (reader.takeTurn()) {
                    run(new Scan(broker, queues, reader, cursor, action));
                    return;
                }
                if (reader.unread() != lastDepth) {
                    lastDepth = reader.unread();
                    deadline = System.nanoTime() + IDLE_RIVAL_TIMEOUT.toNanos();
                }
            }
            if (System.nanoTime() - deadline > 0) {
                throw new IOException("it has another consumer, and what that one holds cannot be seen");
            }
            // At random, so that two that have collided do not collide again.
            Thread.sleep(ThreadLocalRandom.current().nextInt(TURN_POLL_MILLIS));
        }
    }

    private void run(Scan scan) throws IOException, InterruptedException {
        try {
            scan.run();
        } finally {
            unrenewed = scan.unrenewed();
        }
    }
}
