package io.reliableamqp.listen;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.support.Scheduler;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.NavigableSet;
import java.util.Objects;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Writes one channel's acks and rejections. On a closed channel it does nothing: the broker has requeued them all. */
final class Acks {

    private static final Logger log = LoggerFactory.getLogger(Acks.class);

    /** Each ack frame is a replicated write for the broker, so neighbours wait this long to travel together. */
    private static final Duration LINGER = Duration.ofMillis(4);

    private final Channel channel;
    private final Scheduler scheduler;
    private final AckLedger ledger = new AckLedger();
    private final NavigableSet<Long> unhandled = new ConcurrentSkipListSet<>();
    private final ReentrantLock writing = new ReentrantLock();
    private final AtomicBoolean scheduled = new AtomicBoolean();
    private volatile boolean withheld;

    Acks(Channel channel, Scheduler scheduler) {
        this.channel = channel;
        this.scheduler = scheduler;
    }

    /** @param enough how many owed acks are worth sending at once, so that the broker is not kept waiting */
    void ack(long tag, int enough) {
        if (ledger.finish(tag) >= enough) {
            flushUnlessWithheld();
        } else if (!scheduled.get() && scheduled.compareAndSet(false, true)) {
            scheduler.after(LINGER, () -> {
                scheduled.set(false);
                flushUnlessWithheld();
            });
        }
    }

    /** Acknowledges this one alone, even while others are withheld. */
    void ackNow(long tag) {
        write(() -> {
            channel.basicAck(tag, false);
            ledger.settled(tag);
        });
    }

    private void flushUnlessWithheld() {
        write(() -> {
            if (!withheld) {
                flush();
            }
        });
    }

    /** Lets acks pile up until {@link #release()}. Does not block, and returns false while some are being written. */
    boolean withhold() {
        if (!writing.tryLock()) {
            return false;
        }
        try {
            withheld = true;
        } finally {
            writing.unlock();
        }
        return true;
    }

    void release() {
        withheld = false;
        scheduler.execute(this::flushUnlessWithheld);
    }

    long untold(long firstTag, long lastTag) {
        return ledger.untold(firstTag, lastTag);
    }

    void flush() {
        write(() -> {
            for (AckLedger.Ack ack : ledger.drain()) {
                channel.basicAck(ack.tag(), ack.multiple());
            }
        });
    }

    /** Gives it back in the form that every broker version counts, so that an endless loop is noticed. */
    void requeue(long tag) {
        write(() -> {
            channel.basicReject(tag, true);
            ledger.settled(tag);
        });
    }

    /** It goes back when the channel closes, if not before. */
    void leaveUnhandled(long tag) {
        unhandled.add(tag);
    }

    /** Gives back the oldest so many, in the form that RabbitMQ 4.3 does not hold against them. False if there were none. */
    boolean returnUnhandled(int most) {
        List<Long> tags = Stream.generate(unhandled::pollFirst)
                .limit(most)
                .filter(Objects::nonNull)
                .toList();
        write(() -> {
            for (long tag : tags) {
                channel.basicNack(tag, false, true);
                ledger.settled(tag);
            }
        });
        return !tags.isEmpty();
    }

    private void write(Frames frames) {
        writing.lock();
        try {
            frames.write();
        } catch (IOException | ShutdownSignalException e) {
            log.debug("The channel is gone; its messages will be delivered again", e);
        } finally {
            writing.unlock();
        }
    }

    private interface Frames {
        void write() throws IOException;
    }
}
