package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.OURS;

import io.reliableamqp.ReliableListener;
import java.util.Map;
import java.util.concurrent.Semaphore;

/** Instances that share out ordered queues. Each has a pool of 8, as it might of database connections. */
final class OrderedInstances {

    private static final String ONE = "reliable-amqp, one instance";
    private static final String EXCHANGE = "bench.hash";

    private final Semaphore pool = new Semaphore(8, true);
    private final Work work;

    OrderedInstances(Work work) {
        this.work = work;
    }

    @ReliableListener(
            queue = ManyListeners.QUEUES,
            exchange = EXCHANGE,
            exchangeType = "x-consistent-hash",
            routingKeys = "1",
            orderBy = "headers['key']")
    void on(byte[] body) throws InterruptedException {
        pool.acquire();
        try {
            work.handle(body);
        } finally {
            pool.release();
        }
    }

    static Row row() {
        Load load = new Load()
                .messages(45_000)
                .queues(24)
                .keys(5000)
                .handlerMillis(5)
                .concurrency(8);
        return new Row(
                        "ordered-instances",
                        "Three instances, each with a pool of 8, share 24 ordered queues; a 5 ms handler",
                        load)
                .with(OURS, round -> play(round, 3))
                .with(ONE, load.messages(15_000), round -> play(round, 1))
                .expect(Target.atLeast(2, ONE));
    }

    /** The sender is several times faster than the handlers, so the instances soon have a backlog. */
    private static Map<Metric, Double> play(Round round, int instances) throws Exception {
        round.lab.enablePlugin("rabbitmq_consistent_hash_exchange");
        for (int i = 0; i < instances; i++) {
            ManyListeners.awaitSubscriptions(OurListeners.application(round)
                    .beans(OrderedInstances.class)
                    .set(ManyListeners.setting(round.queues))
                    .start(round));
        }
        round.work.atFirst(() -> round.stopwatch.start(1));
        Backlog.send(round, key -> new Round.Route(EXCHANGE, Integer.toString(key)), Map.of());
        Lab.await("Handled", round.work::count, round.messages());
        Map<Metric, Double> measured = round.stopwatch.stop(round.messages());
        round.checkHandled(round.messages());
        round.lab.channel().exchangeDelete(EXCHANGE);
        return measured;
    }
}
