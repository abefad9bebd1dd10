package io.reliableamqp.benchmarks.faults;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Entry;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;

/** Holds the ledger against what is found on the broker. */
final class Audit {

    /**
     * Each accepted message is in exactly one of the next five.
     *
     * @param left still in a queue when the run ended, and so not lost
     * @param deleted gone, having possibly been in a queue when the operator deleted that
     * @param duplicates handlings and parked copies beyond each message's first
     */
    record Counts(int accepted, int handled, int parked, int left, int deleted, int lost, int duplicates) {}

    private final Ledger ledger;
    private final List<BasicProperties> deadLetters = new ArrayList<>();
    private final BitSet parked = new BitSet();
    private final BitSet left = new BitSet();
    private final BitSet deleted = new BitSet();

    Audit(Ledger ledger) {
        this.ledger = ledger;
    }

    void foundParked(List<BasicProperties> messages) {
        deadLetters.addAll(messages);
        messages.forEach(message -> parked.set(idOf(message)));
    }

    void foundLeft(List<BasicProperties> messages) {
        messages.forEach(message -> left.set(idOf(message)));
    }

    /** Call as soon as a queue is deleted, with a test for the messages that it can have held. */
    void mayHaveBeenDeleted(IntPredicate wasInQueue) {
        issued().filter(wasInQueue).forEach(deleted::set);
    }

    List<BasicProperties> deadLetters() {
        return List.copyOf(deadLetters);
    }

    /** Messages that were parked although they would have succeeded. */
    int healthyParked() {
        return (int) parked.stream().filter(id -> !ledger.alwaysFails(id)).count();
    }

    /** Messages that were first handled before an earlier one of their key, which is the id modulo the number of keys. */
    int outOfOrder(int keys) {
        int[] latestPlace = new int[keys];
        int count = 0;
        for (int id : issued().toArray()) {
            int place = ledger.get(id, Entry.PLACE);
            count += place > 0 && place < latestPlace[id % keys] ? 1 : 0;
            latestPlace[id % keys] = Math.max(latestPlace[id % keys], place);
        }
        return count;
    }

    /** Whether some accepted messages are unaccounted for, and each of them has failed and so may await a retry. */
    boolean missesOnlyRetries() {
        int[] missing = issued().filter(id -> ledger.get(id, Entry.ACCEPTED) > 0 && ledger.get(id, Entry.HANDLED) == 0)
                .filter(id -> !parked.get(id) && !deleted.get(id))
                .toArray();
        return missing.length > 0 && IntStream.of(missing).allMatch(id -> ledger.get(id, Entry.FAILED) > 0);
    }

    static int idOf(BasicProperties message) {
        return Integer.parseInt(message.getMessageId());
    }

    Counts counts() {
        int[] accepted =
                issued().filter(id -> ledger.get(id, Entry.ACCEPTED) > 0).toArray();
        int[] unhandled = without(accepted, id -> ledger.get(id, Entry.HANDLED) > 0);
        int[] unparked = without(unhandled, parked::get);
        int[] gone = without(unparked, left::get);
        int[] lost = without(gone, deleted::get);
        int endings = issued().map(id -> ledger.get(id, Entry.HANDLED)).sum() + deadLetters.size();
        long ended = issued().filter(id -> ledger.get(id, Entry.HANDLED) > 0 || parked.get(id))
                .count();
        return new Counts(
                accepted.length,
                accepted.length - unhandled.length,
                unhandled.length - unparked.length,
                unparked.length - gone.length,
                gone.length - lost.length,
                lost.length,
                endings - (int) ended);
    }

    private static int[] without(int[] ids, IntPredicate found) {
        return IntStream.of(ids).filter(found.negate()).toArray();
    }

    private IntStream issued() {
        return IntStream.rangeClosed(1, ledger.get(Total.ISSUED));
    }
}
