package io.reliableamqp.benchmarks.speed;

import java.time.Duration;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.springframework.util.function.ThrowingSupplier;

/** What a round sends and how it is handled. Every setter returns a copy. */
final class Load implements Cloneable {

    static final int KIB = 1024;

    int bodyBytes = KIB;
    boolean json;

    /** How many values the property {@code type} takes in a backlog, or 0 for no such property. */
    int types;

    int threads = 1;

    /** Sends of one thread that may be unconfirmed. */
    int outstanding = 1;

    /** Sends in each database transaction, or 0 for no database. */
    int perTransaction;

    /** A fixed number of messages, or 0 to send for a fixed time. */
    int messages;

    Duration time = Duration.ofSeconds(1);

    int exchanges = 1;
    int queues = 1;
    String queueType = "quorum";
    Duration roundTrip = Duration.ZERO;

    /** How many values the header {@code key} takes in a backlog, or 0 for no such header. */
    int keys;

    /** How many of a backlog's messages travel as one, as {@code BatchingRabbitTemplate} sends them. */
    int perBatch = 1;

    boolean gzip;

    /** Whether a backlog's messages ask for a reply in {@link #output}. */
    boolean requests;

    int concurrency = 1;
    Duration handlerTime = Duration.ZERO;
    Work.Failing failing = Work.Failing.NONE;

    /** A queue that must end up with one message for each one handled. */
    @Nullable
    String output;

    Load body(int bytes) {
        return with(load -> load.bodyBytes = bytes);
    }

    Load json() {
        return with(load -> load.json = true);
    }

    Load types(int count) {
        return with(load -> load.types = count);
    }

    Load threads(int count) {
        return with(load -> load.threads = count);
    }

    Load outstanding(int count) {
        return with(load -> load.outstanding = count);
    }

    Load perTransaction(int count) {
        return with(load -> load.perTransaction = count);
    }

    Load messages(int count) {
        return with(load -> load.messages = count);
    }

    Load seconds(int count) {
        return with(load -> load.time = Duration.ofSeconds(count));
    }

    Load exchanges(int count) {
        return with(load -> load.exchanges = count);
    }

    Load queues(int count) {
        return with(load -> load.queues = count);
    }

    Load classic() {
        return with(load -> load.queueType = "classic");
    }

    Load distant() {
        return with(load -> load.roundTrip = Duration.ofMillis(2));
    }

    Load keys(int count) {
        return with(load -> load.keys = count);
    }

    Load perBatch(int count) {
        return with(load -> load.perBatch = count);
    }

    Load gzip() {
        return with(load -> load.gzip = true);
    }

    Load requests() {
        return with(load -> load.requests = true).output(Round.OUTPUT);
    }

    Load concurrency(int count) {
        return with(load -> load.concurrency = count);
    }

    Load handlerMillis(int millis) {
        return with(load -> load.handlerTime = Duration.ofMillis(millis));
    }

    Load failing(Work.Failing which) {
        return with(load -> load.failing = which);
    }

    Load output(String queue) {
        return with(load -> load.output = queue);
    }

    private Load with(Consumer<Load> change) {
        Load copy = ThrowingSupplier.of(() -> (Load) clone()).get();
        change.accept(copy);
        return copy;
    }
}
