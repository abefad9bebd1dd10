package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MINUTES;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.NavigableMap;
import java.util.PriorityQueue;
import java.util.Random;
import java.util.TreeMap;

/** A listener's queues with the real ones' habits, which {@code QueueHabitsTest} checks on RabbitMQ. */
final class ModelBroker {
    static final long CONSUMER_TIMEOUT = MINUTES.toNanos(30);

    static final class Stored {
        final int id;
        final int attempts;
        final int trials;
        final long position;
        long order;
        int returns;

        Stored(int id, int attempts, int trials, long position) {
            this.id = id;
            this.attempts = attempts;
            this.trials = trials;
            this.position = position;
        }
    }

    interface Client {
        void delivered(Receipt receipt, Stored message);

        void closedByBroker();
    }

    final class Queue {
        private final boolean classic;
        private final int limit;
        private final Deque<Stored> fresh = new ArrayDeque<>();
        private final PriorityQueue<Stored> returned =
                new PriorityQueue<>(Comparator.comparingLong(each -> each.order));

        Queue(boolean classic, int limit) {
            this.classic = classic;
            this.limit = limit;
        }

        void add(Stored message) {
            message.order = ++orders;
            fresh.add(message);
            deliver();
        }

        /** A quorum queue delivers them first, in the order of their return. A classic one restores the first order. */
        void takeBack(Stored message) {
            message.order = classic ? message.order : ++orders;
            if (++message.returns > limit) {
                dropped.add(message.id);
            } else {
                returned.add(message);
            }
        }

        Stored poll() {
            return returned.isEmpty() ? fresh.poll() : returned.poll();
        }

        int ready() {
            return fresh.size() + returned.size();
        }
    }

    record Unacked(Queue queue, Stored message, Consumer consumer, long since) {}

    static final class Consumer {
        final Channel channel;
        final int number;
        int credit;

        Consumer(Channel channel, int number, int credit) {

            this.channel = channel;
            this.number = number;
            this.credit = credit;
        }
    }

    final class Channel {
        final NavigableMap<Long, Unacked> unacked = new TreeMap<>();
        private final Client client;
        private long tag;
        boolean open = true;

        Channel(Client client) {
            this.client = client;
            channels.add(this);
        }

        void consume(int number, int prefetch) {
            consumers.add(new Consumer(this, number, prefetch));
            deliver();
        }

        void cancel(int number) {
            consumers.removeIf(each -> each.channel.equals(this) && each.number == number);
            deliver();
        }

        boolean fetchSuspect() {
            Stored suspect = suspects.poll();
            if (suspect != null) {
                hand(suspects, suspect, null);
            }
            return suspect != null;
        }

        private void hand(Queue queue, Stored message, Consumer consumer) {
            unacked.put(++tag, new Unacked(queue, message, consumer, clock.now));
            client.delivered(
                    new Receipt(
                            tag,
                            consumer == null ? Receipt.FETCHED : consumer.number,
                            message.returns > 0,
                            queue.classic ? 0 : message.returns,
                            message.trials,
                            message.position),
                    message);
        }

        void ack(long acked, boolean multiple) {
            settle(acked);
            if (multiple) {
                List.copyOf(unacked.headMap(acked).keySet()).forEach(this::settle);
            }
            deliver();
        }

        void nack(long nacked) {
            Unacked held = settle(nacked);
            held.queue.takeBack(held.message);
            deliver();
        }

        private Unacked settle(long settled) {
            Unacked held = unacked.remove(settled);
            if (held == null) {
                throw new AssertionError("Delivery " + settled + " ended twice");
            }
            if (held.consumer != null) {
                held.consumer.credit++;
            }
            return held;
        }

        void close() {
            if (open) {
                open = false;
                channels.remove(this);
                consumers.removeIf(each -> each.channel.equals(this));
                List<Unacked> fetched = new ArrayList<>();
                unacked.values().forEach(held -> {
                    if (held.consumer == null) {
                        fetched.add(held);
                    } else {
                        work.takeBack(held.message);
                    }
                });
                // Fetched messages go back in any order.
                Collections.shuffle(fetched, random);
                fetched.forEach(held -> suspects.takeBack(held.message));
                unacked.clear();
                deliver();
            }
        }

        void cut() {
            if (open) {
                close();
                client.closedByBroker();
            }
        }
    }

    final Queue work;
    final Queue suspects = new Queue(false, Integer.MAX_VALUE);
    final List<Integer> dropped = new ArrayList<>();
    final List<Channel> channels = new ArrayList<>();
    int consumerTimeouts;
    boolean alarm;

    private final ModelClock clock;
    private final Random random;
    private final boolean singleActiveConsumer;
    private final Deque<Consumer> consumers = new ArrayDeque<>();
    private long orders;

    ModelBroker(ModelClock clock, Random random, boolean classic, int deliveryLimit, boolean singleActiveConsumer) {
        this.clock = clock;
        this.random = random;
        this.work = new Queue(classic, deliveryLimit);
        this.singleActiveConsumer = singleActiveConsumer;
    }

    private void deliver() {
        for (int without = 0; work.ready() > 0 && without < consumers.size(); ) {
            Consumer consumer = consumers.getFirst();
            if (consumer.credit > 0) {
                consumer.credit--;
                consumer.channel.hand(work, work.poll(), consumer);
                without = 0;
            } else {
                without++;
            }
            if (!singleActiveConsumer) {
                consumers.add(consumers.removeFirst());
            }
        }
    }

    void enforceConsumerTimeout() {
        for (Channel channel : List.copyOf(channels)) {
            if (!channel.unacked.isEmpty()
                    && clock.now - channel.unacked.firstEntry().getValue().since > CONSUMER_TIMEOUT) {
                consumerTimeouts++;
                channel.cut();
            }
        }
    }

    QueueCounts counts() {
        long holders = channels.stream()
                .flatMap(channel -> channel.unacked.values().stream())
                .filter(held -> held.consumer == null)
                .count();
        int counted = singleActiveConsumer ? Math.min(1, consumers.size()) : consumers.size();
        return new QueueCounts(work.ready(), counted, suspects.ready(), (int) holders);
    }

    boolean isEmpty() {
        return work.ready() + suspects.ready() == 0 && channels.stream().allMatch(channel -> channel.unacked.isEmpty());
    }
}
