package io.reliableamqp.benchmarks.speed;

import static io.reliableamqp.benchmarks.speed.Contender.BARE;
import static io.reliableamqp.benchmarks.speed.Contender.EXPERT;
import static io.reliableamqp.benchmarks.speed.Contender.OURS;
import static io.reliableamqp.benchmarks.speed.Contender.PLAIN;
import static io.reliableamqp.benchmarks.speed.Contender.STREAM;
import static io.reliableamqp.benchmarks.speed.Target.atLeast;

import java.util.List;

/** Confirmed sends into a queue that nobody reads. */
final class SendRows {

    static final Load THREADS_64 = new Load().threads(64);
    static final Load PIPELINED = new Load().outstanding(1000);

    private static final String LABELLED = "bare client, same properties";

    private SendRows() {}

    static List<Row> all() {
        Load hundred = new Load().perTransaction(100);
        return List.of(
                awaiting("send-64", "64 threads call convertAndSend", THREADS_64, Producers::transacted)
                        .with("expert Spring, invoke", Plays.sending(Producers::invoking))
                        .with(STREAM, Plays.sending(Producers::stream))
                        .with(BARE, Plays.sending(BareClient::new))
                        .with(LABELLED, Plays.sending(BareClient::withOurProperties))
                        .expect(atLeast(0.95, "expert Spring, invoke"), atLeast(0.95, BARE), atLeast(0.95, LABELLED))
                        .quick(),
                pipelined("publish", "One thread publishes with 1,000 confirms outstanding", PIPELINED)
                        .with(PLAIN, Plays.sending(Producers::correlated))
                        .with("plain Spring, default cache", Plays.sending(Producers::withDefaultCache))
                        .with(STREAM, Plays.sending(Producers::stream))
                        .expect(Target.LEVEL_WITH_BARE)
                        .quick(),
                awaiting("send-1", "One thread calls convertAndSend", new Load(), Producers::invoking)
                        .with(BARE, Plays.sending(BareClient::new))
                        .expect(atLeast(1, PLAIN)),
                awaiting(
                        "send-8",
                        "8 threads, 16 B, classic queue",
                        new Load().threads(8).body(16).classic(),
                        Producers::invoking),
                awaiting(
                        "send-512", "512 threads, JSON", new Load().threads(512).json(), Producers::transacted),
                awaiting("send-distant", "64 threads, 2 ms round trip", THREADS_64.distant(), Producers::transacted),
                awaiting(
                        "send-exchanges",
                        "64 threads, 200 exchanges",
                        THREADS_64.exchanges(200),
                        Producers::transacted),
                pipelined(
                                "publish-64k",
                                "One thread, 64 KiB, 100 outstanding",
                                new Load().outstanding(100).body(64 * Load.KIB))
                        .expect(Target.LEVEL_WITH_BARE),
                pipelined(
                                "publish-1m",
                                "One thread, 1 MiB, 16 outstanding",
                                new Load().outstanding(16).body(1024 * Load.KIB))
                        .expect(Target.LEVEL_WITH_BARE),
                transactionMode("transaction-mode-1", "One thread sends in transaction mode", new Load()),
                transactionMode("transaction-mode-64", "64 threads send in transaction mode", THREADS_64),
                new Row("held-100", "100 sends in each database transaction", hundred)
                        .with(OURS, Plays.sending(Producers::template))
                        .with(PLAIN, Plays.sending(Producers::correlated))
                        .with(EXPERT, hundred.outstanding(100), Plays.sending(Producers::invoking))
                        .expect(atLeast(5, PLAIN), Target.LEVEL_WITH_EXPERT)
                        .quick());
    }

    private static Row awaiting(String name, String description, Load load, Producer.Factory expert) {
        return new Row(name, description, load)
                .with(OURS, Plays.sending(Producers::template))
                .with(PLAIN, Plays.sending(Producers::correlated))
                .with(EXPERT, Plays.sending(expert))
                .expect(Target.LEVEL_WITH_EXPERT);
    }

    private static Row pipelined(String name, String description, Load load) {
        return new Row(name, description, load)
                .with(OURS, Plays.sending(Producers::publisher))
                .with(EXPERT, Plays.sending(Producers::invoking))
                .with(BARE, Plays.sending(BareClient::new))
                .expect(Target.LEVEL_WITH_EXPERT);
    }

    private static Row transactionMode(String name, String description, Load load) {
        return new Row(name, description, load)
                .with(OURS, Plays.sending(Producers::transactionMode))
                .with(PLAIN, Plays.sending(Producers::transacted))
                .expect(atLeast(1, PLAIN));
    }
}
