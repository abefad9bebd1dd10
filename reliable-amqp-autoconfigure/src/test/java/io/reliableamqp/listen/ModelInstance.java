package io.reliableamqp.listen;

import static io.reliableamqp.listen.ModelClock.millis;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.listen.ModelBroker.Stored;
import io.reliableamqp.listen.ModelRun.Kind;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.BodyStore;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;

/** One life of one process: a real state machine, whose effects reach the model broker over a network with a delay. */
final class ModelInstance implements Effects {
    private static final long NETWORK = millis(1);
    private static final int MARKER = -1;
    private static final OutboundMessage TO_RETRY = copyTo("retry");
    private static final OutboundMessage TO_MAKE_ROOM = copyTo("shortest retry");
    private static final OutboundMessage TO_DEAD_LETTERS = copyTo("dlq");

    final ListenerStateMachine machine;
    /** The ids that this life has begun. */
    final Set<Integer> begun = new HashSet<>();

    boolean alive = true;
    int running;
    int unsettled;
    ModelBroker.Channel channel;
    Runnable whenStopped = () -> {};

    private final ModelRun run;
    private final ModelClock clock;
    private final ModelBroker broker;
    private final ListenerSettings settings;
    private final BodyStore bodies = new BodyStore();
    private int number;
    private boolean fetchingAhead;
    /** When the one worker to which a method with an Acknowledgment hands its messages is free. */
    private long workerFreeAt;

    ModelInstance(ModelRun run, ListenerSettings settings) {
        this.run = run;
        this.clock = run.clock;
        this.broker = run.broker;
        this.settings = settings;
        this.machine = new ListenerStateMachine(
                settings, run.acknowledges, settings.concurrency(), Duration.ofSeconds(27), this);
        machine.start(clock.now);
        watch();
    }

    private static OutboundMessage copyTo(String queue) {
        return new OutboundMessage("", queue, new BasicProperties(), new byte[0], OutboundMessage.Routing.REQUIRED);
    }

    private void watch() {
        machine.tick(!broker.alarm, clock.now);
        later(millis(1000), this::watch);
    }

    void die() {
        alive = false;
        if (channel != null) {
            channel.close();
        }
    }

    private void later(long nanos, Runnable work) {
        clock.after(nanos, () -> {
            if (alive) {
                work.run();
            }
        });
    }

    /** What is on its way in either direction is lost with the channel. */
    private void over(ModelBroker.Channel on, Runnable work) {
        later(NETWORK, () -> {
            if (on.open) {
                work.run();
            }
        });
    }

    @Override
    public void open(int opening) {
        later(5 * NETWORK, () -> {
            if (machine.isOpening(opening)) {
                number = opening;
                channel = broker.new Channel(new Receiver(opening));
                machine.opened(run.traits, broker.counts(), clock.now);
            }
        });
    }

    private final class Receiver implements ModelBroker.Client {
        private final int own;

        Receiver(int own) {
            this.own = own;
        }

        @Override
        public void delivered(Receipt receipt, Stored message) {
            Delivery delivery = new Delivery(
                    receipt,
                    new BasicProperties.Builder()
                            .messageId(Integer.toString(message.id))
                            .build(),
                    bodies.store(new byte[0]),
                    new History("q", message.attempts, "", "q"));
            delivery.key = settings.ordered() && message.id != MARKER ? run.keyOf(message.id) : null;
            boolean ahead = fetchingAhead;
            over(channel, () -> {
                if (message.id == MARKER) {
                    machine.suspectsAnnounced(own, receipt, clock.now);
                } else if (ahead) {
                    machine.fetchedAhead(own, delivery, clock.now);
                } else if (receipt.isSuspect()) {
                    machine.fetched(own, delivery, clock.now);
                } else {
                    machine.delivered(own, delivery, clock.now);
                }
            });
        }

        @Override
        public void closedByBroker() {
            later(NETWORK, () -> machine.lost(own, "cut", true, clock.now));
        }
    }

    private void call(Runnable atBroker, Runnable answer) {
        ModelBroker.Channel on = channel;
        over(on, () -> {
            over(on, answer);
            atBroker.run();
        });
    }

    @Override
    public void consume(int consumer, int prefetch) {
        ModelBroker.Channel on = channel;
        int own = number;

        call(() -> on.consume(consumer, prefetch), () -> machine.consuming(own, consumer, clock.now));
    }

    @Override
    public void cancel(int consumer) {
        ModelBroker.Channel on = channel;
        int own = number;
        call(() -> on.cancel(consumer), () -> machine.cancelled(own, consumer, clock.now));
    }

    @Override
    public void close(int consumer) {
        int own = number;
        over(channel, channel::close);
        later(2 * NETWORK, () -> machine.closed(own, clock.now));
    }

    @Override
    public void ack(long tag, boolean multiple) {
        ModelBroker.Channel on = channel;
        over(on, () -> {
            (multiple ? on.unacked.headMap(tag, true) : on.unacked.subMap(tag, true, tag, true))
                    .values().stream()
                            .filter(held -> held.message().id != MARKER)
                            .forEach(held -> run.acknowledged(held.message().id));
            on.ack(tag, multiple);
        });
    }

    @Override
    public void returnToBroker(long tag) {
        ModelBroker.Channel on = channel;
        over(on, () -> on.nack(tag));
    }

    @Override
    public void fetchSuspect() {
        ModelBroker.Channel on = channel;
        int own = number;
        over(on, () -> {
            int waiting = broker.suspects.ready() - 1;
            fetchingAhead = true;
            for (int i = 0; settings.ordered() && waiting >= BulkFetch.WORTHWHILE && i < Math.min(waiting, 1000); i++) {
                on.fetchSuspect();
            }
            fetchingAhead = false;
            if (!on.fetchSuspect()) {
                over(on, () -> machine.fetched(own, null, clock.now));
            }
        });
    }

    @Override
    public void inspectQueues() {
        int own = number;
        later(2 * NETWORK, () -> machine.inspected(own, broker.counts(), clock.now));
    }

    @Override
    public void announceSuspects() {
        publish(() -> broker.work.add(new Stored(MARKER, 0, 0, 0)), confirmed -> {});
    }

    /** Copies take different times, so that they overtake one another, and arrive even if this process has died. */
    private void publish(Runnable store, Consumer<Boolean> answer) {
        clock.after(NETWORK + run.random.nextInt((int) (3 * NETWORK)), () -> {
            boolean stored = !broker.alarm;
            if (stored) {
                store.run();
            }
            long lag = run.confirmLagNanos == 0 ? 0 : run.random.nextLong(run.confirmLagNanos);
            later(NETWORK + lag, () -> answer.accept(stored));
        });
    }

    @Override
    public void move(Delivery delivery, int trials, long position) {
        int own = number;
        int id = idOf(delivery);
        publish(
                () -> {
                    run.copied(id);
                    broker.suspects.add(
                            new Stored(id, delivery.historyAsReceived().attempts(), trials, position));
                },
                confirmed -> machine.moved(own, delivery, confirmed, clock.now));
    }

    @Override
    public void publishCopy(Delivery delivery, OutboundMessage copy) {
        int id = idOf(delivery);
        int attempts = delivery.attempts;
        publish(
                () -> {
                    if (copy.equals(TO_RETRY)) {
                        run.retry(id, attempts, settings.retries().delayAfter(attempts));
                    } else if (copy.equals(TO_MAKE_ROOM)) {
                        run.retry(id, attempts, settings.retries().delayAfter(1));
                    } else {
                        run.parked(id);
                    }
                },
                confirmed -> machine.copied(delivery, confirmed ? null : "alarm", clock.now));
    }

    @Override
    public void parkAsRedelivered(Delivery delivery, String why) {
        later(0, () -> machine.settle(delivery, new Disposition.ReplaceByCopy(TO_DEAD_LETTERS), clock.now));
    }

    @Override
    public void startWorker() {
        later(10_000, () -> work(null));
    }

    private void work(Attempt previous) {
        Attempt attempt = machine.nextAttempt(previous, true, clock.now);
        if (attempt == null) {
            return;
        }
        List<Integer> ids =
                attempt.withoutVerdict().stream().map(ModelInstance::idOf).toList();
        begun.addAll(ids);
        run.begins(this, ids);
        long duration = run.durationOf(ids.get(0));
        running++;
        unsettled++;
        if (ids.stream().anyMatch(id -> run.kindOf(id) == Kind.KILLER)) {
            later(duration / 2, () -> run.crash(this));
        } else if (run.acknowledges) {
            workerFreeAt = Math.max(workerFreeAt, clock.now) + duration;
            later(workerFreeAt - clock.now, () -> finish(attempt));
            later(10_000, () -> {
                running--;
                work(attempt);
            });
        } else {
            later(duration, () -> {
                finish(attempt);
                running--;
                work(attempt);
            });
        }
    }

    private void finish(Attempt attempt) {
        unsettled--;
        List<Delivery> batch = attempt.claimAll();
        if (batch.isEmpty()) {
            machine.lateVerdict(attempt, clock.now);
        }
        boolean outage = batch.stream().anyMatch(delivery -> run.meetsOutage(idOf(delivery)));
        boolean fails = outage || batch.stream().anyMatch(delivery -> run.fails(idOf(delivery), batch.size() == 1));
        for (Delivery delivery : batch) {
            int id = idOf(delivery);
            run.ends(this, id);
            Disposition disposition;
            if (run.kindOf(id) == Kind.NOT_READY && clock.now < run.readyAt) {
                disposition = new Disposition.Postpone(
                        Duration.ofNanos(Math.min(run.readyAt - clock.now, run.longestPostponement.toNanos())), null);
            } else if (outage && run.retryAfter != null) {
                disposition = new Disposition.Postpone(run.retryAfter, "429");
            } else if (fails) {
                disposition =
                        batch.size() > 1 ? Disposition.RETRY_ALONE : outage ? metOutage(delivery) : failed(delivery);
            } else if (run.kindOf(id) == Kind.ALWAYS_REQUEUED) {
                disposition = Disposition.REQUEUE;
            } else {
                run.handled(id);
                disposition = Disposition.ACKNOWLEDGE;
            }
            machine.settle(delivery, disposition, clock.now);
        }
    }

    private Disposition metOutage(Delivery delivery) {
        return switch (machine.blame(delivery, "down", clock.now)) {
            case MESSAGE -> failed(delivery);
            case DEPENDENCY -> Disposition.SET_ASIDE;
            case DEPENDENCY_AND_NO_ROOM -> new Disposition.ReplaceByCopy(TO_MAKE_ROOM);
        };
    }

    private Disposition failed(Delivery delivery) {
        if (settings.retries().reasonToPark(null, ++delivery.attempts) != null) {
            return new Disposition.ReplaceByCopy(TO_DEAD_LETTERS);
        }
        return settings.ordered()
                ? new Disposition.RetryInPlace(settings.retries().delayAfter(delivery.attempts))
                : new Disposition.ReplaceByCopy(TO_RETRY);
    }

    private static int idOf(Delivery delivery) {
        return Integer.parseInt(delivery.properties.getMessageId());
    }

    @Override
    public void timeOut(Attempt attempt) {
        throw new AssertionError("A healthy message reached ack-timeout");
    }

    @Override
    public void tickAt(long time) {
        later(time - clock.now, () -> machine.tick(!broker.alarm, clock.now));
    }

    @Override
    public void cannotConsume(String why) {
        throw new AssertionError("It cannot consume: " + why);
    }

    @Override
    public void replaceSilentConnection() {}

    @Override
    public void cannotCopy(String why) {}

    @Override
    public void pauses(String why) {
        run.logLines++;
    }

    @Override
    public void resumes() {
        run.logLines++;
    }

    @Override
    public void startFinished() {}

    @Override
    public void stopFinished() {
        later(0, whenStopped);
    }
}
