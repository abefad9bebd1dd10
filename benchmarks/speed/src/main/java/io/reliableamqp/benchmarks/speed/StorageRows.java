package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Contender.PLAIN;
import static io.reliableamqp.benchmarks.speed.Metric.MEDIAN;
import static io.reliableamqp.benchmarks.speed.Metric.P99;
import static io.reliableamqp.benchmarks.speed.RivalOutboxes.GRUELBOX;
import static io.reliableamqp.benchmarks.speed.RivalOutboxes.MODULITH;
import static io.reliableamqp.benchmarks.speed.RivalOutboxes.NAMASTACK;
import static io.reliableamqp.benchmarks.speed.Target.atLeast;

import io.reliableamqp.ReliableListener;
import io.reliableamqp.test.PostgresServer;
import java.util.List;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.support.TransactionTemplate;

/** The outbox and the inbox, on PostgreSQL. */
final class StorageRows {

    private static final String NO_MESSAGING = "no messaging";
    private static final String PUBLISHER = "ReliablePublisher";
    private static final String KEYED = "reliable-amqp, 1,000 keys";
    private static final String BLOCKED = "reliable-amqp, half blocked";
    private static final String TENTH = "reliable-amqp, 100,000 rows";

    private StorageRows() {}

    static List<Row> all() {
        Load orders = new Load().threads(16).perTransaction(1).json().seconds(2);
        Load rows = new Load().messages(30_000);
        Load million = rows.messages(1_000_000);
        Load inbox = new Load().messages(8000).concurrency(8);
        Load batches = new Load().messages(40_000).concurrency(2);
        Load chain = new Load().messages(15_000).json().concurrency(4).output(Round.OUTPUT);
        Load shortChain = chain.messages(5000);
        return List.of(
                new Row("outbox", "16 threads commit one row and one JSON message each time, to a consumer", orders)
                        .with(OURS, Plays.flowing(Outboxes::ours, BareClient::listen))
                        .with(MODULITH, Plays.flowing(Outboxes.of(RivalOutboxes::modulith), BareClient::listen))
                        .with(NO_MESSAGING, Plays.flowing(Outboxes::none, round -> {}))
                        .expect(atLeast(3, MODULITH), atLeast(0.5, NO_MESSAGING))
                        .quick(),
                new Row("outbox-rivals", "The same beside the outboxes that can wait for a confirm", orders.seconds(1))
                        .with(OURS, Plays.flowing(Outboxes::ours, BareClient::listen))
                        .with(GRUELBOX, Plays.flowing(Outboxes.of(RivalOutboxes::gruelbox), BareClient::listen))
                        .with(NAMASTACK, Plays.flowing(Outboxes.of(RivalOutboxes::namastack), BareClient::listen))
                        .expect(atLeast(2, GRUELBOX), atLeast(2, NAMASTACK)),
                new Row("outbox-latency", "The same at 200 a second, from the transaction's due start", orders)
                        .with(OURS, Plays.paced(Outboxes::ours, BareClient::listen, 200))
                        .with(MODULITH, Plays.paced(Outboxes.of(RivalOutboxes::modulith), BareClient::listen, 200))
                        .expect(Target.under(MEDIAN, 10), Target.atMost(P99, 1, MODULITH)),
                new Row("outbox-drain", "The relay works off 30,000 rows", rows)
                        .with(OURS, Outboxes.draining(0, false))
                        .with(KEYED, Outboxes.draining(1000, false))
                        .with("reliable-amqp, one key", rows.messages(500), Outboxes.draining(1, false))
                        .with(PUBLISHER, SendRows.PIPELINED, Plays.sending(Producers::publisher))
                        .expect(atLeast(0.3, PUBLISHER), atLeast(0.3, PUBLISHER).of(KEYED)),
                new Row(
                                "outbox-million",
                                "The relay works off a million rows, also with half on one blocked key",
                                million)
                        .with(TENTH, rows.messages(100_000), Outboxes.draining(0, false))
                        .with(OURS, Outboxes.draining(0, false))
                        .with(BLOCKED, Outboxes.draining(0, true))
                        .expect(atLeast(0.8, TENTH), atLeast(0.8, TENTH).of(BLOCKED))
                        .inHeap(256)
                        .once(),
                new Row("inbox", "8 idempotent handlers, with a million records present", inbox)
                        .with(OURS, Plays.draining(idempotent(OurListeners.Idempotent.class)))
                        .with(PLAIN, Plays.draining(StorageRows::byHand))
                        .expect(atLeast(0.9, PLAIN)),
                new Row("inbox-batch", "The same in batches of 100, beside a transaction for each message", inbox)
                        .with(OURS, inbox.messages(40_000), Plays.draining(idempotent(InBatches.class)))
                        .with(PLAIN, Plays.draining(StorageRows::byHand))
                        .expect(atLeast(4, PLAIN)),
                new Row("inbox-batch-tenfold", "2 idempotent handlers take batches of 1,000, and of 100", batches)
                        .with(OURS, Plays.draining(idempotent(InLargeBatches.class)))
                        .with(LimitRows.TENTH, Plays.draining(idempotent(InBatches.class)))
                        .expect(LimitRows.NO_DEARER),
                new Row("chain", "4 handlers take batches of 100 through inbox, business rows and outbox", chain)
                        .with(OURS, Plays.draining(Chains::ours))
                        .with(MODULITH, shortChain, Plays.draining(Chains.around(RivalOutboxes::modulith)))
                        .with(GRUELBOX, shortChain, Plays.draining(Chains.around(RivalOutboxes::gruelbox)))
                        .with(NAMASTACK, shortChain, Plays.draining(Chains.around(RivalOutboxes::namastack)))
                        .expect(atLeast(2, MODULITH), atLeast(2, GRUELBOX), atLeast(2, NAMASTACK)));
    }

    private static Plays.Listening idempotent(Class<?> listener) {
        return round -> {
            fillInbox(round);
            OurListeners.application(round).withDatabase(round).beans(listener).start(round);
        };
    }

    private static void byHand(Round round) {
        fillInbox(round);
        SpringListeners.application(round)
                .withDatabase(round)
                .beans(ByHand.class)
                .start(round);
    }

    /** Once a run. */
    static void fillInbox(Round round) {
        PostgresServer database = round.lab.database();
        if (database.sql("select to_regclass('reliable_inbox')").isEmpty()) {
            database.sql(Outboxes.schema("inbox"));
            database.sql(
                    "insert into reliable_inbox select sha256(i::text::bytea), 'earlier', %s from generate_series(1, %s) i order by 1"
                            .formatted(
                                    System.currentTimeMillis(),
                                    Math.round(1_000_000 * Math.min(1, round.lab.options.scale()))));
            database.sql("checkpoint");
        }
    }

    record InBatches(Work work) {
        @ReliableListener(queue = Round.QUEUE, idempotent = true, batchSize = 100)
        void on(List<byte[]> bodies) {
            bodies.forEach(work::handle);
        }
    }

    record InLargeBatches(Work work) {
        @ReliableListener(queue = Round.QUEUE, idempotent = true, batchSize = 1000)
        void on(List<byte[]> bodies) {
            bodies.forEach(work::handle);
        }
    }

    record ByHand(Work work, JdbcTemplate jdbc, TransactionTemplate transactions) {
        @RabbitListener(queues = Round.QUEUE)
        void on(Message message) {
            transactions.executeWithoutResult(status -> {
                int fresh = jdbc.update(
                        "insert into reliable_inbox values (sha256(?::bytea), ?, ?) on conflict do nothing",
                        message.getMessageProperties().getMessageId(),
                        "by-hand",
                        System.currentTimeMillis());
                if (fresh == 1) {
                    work.handle(message.getBody());
                }
            });
        }
    }
}
