package io.reliableamqp.samples.orders;

import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;

/** What became of each message, by id. The library has no say in it. */
final class Ledger {

    private final Set<String> accepted = ConcurrentHashMap.newKeySet();
    private final Set<String> failed = ConcurrentHashMap.newKeySet();
    private final Set<String> unpaid = ConcurrentHashMap.newKeySet();
    private final Set<String> expired = ConcurrentHashMap.newKeySet();
    private final Map<String, Integer> handlings = new ConcurrentHashMap<>();

    void accepted(String id) {
        accepted.add(id);
    }

    /** Returns whether this is its first failure. */
    boolean failed(String id) {
        return failed.add(id);
    }

    void handled(String id) {
        handlings.merge(id, 1, Integer::sum);
    }

    void leftUnpaid(String id) {
        unpaid.add(id);
    }

    void expired(String id) {
        expired.add(id);
    }

    int accepted() {
        return accepted.size();
    }

    int handled() {
        return handlings.size();
    }

    /** @param parked the ids in the dead-letter queue, one for each copy */
    Balance balance(List<String> parked) {
        Set<String> distinct = Set.copyOf(parked);
        int repeats = handlings.values().stream().mapToInt(count -> count - 1).sum();
        return new Balance(
                accepted.size(),
                handlings.size(),
                failed.stream().filter(handlings::containsKey).count(),
                distinct.size(),
                repeats + parked.size() - distinct.size(),
                expired.size(),
                Stream.concat(
                                accepted.stream().filter(id -> !handlings.containsKey(id) && !distinct.contains(id)),
                                unpaid.stream().filter(id -> !expired.contains(id)))
                        .sorted()
                        .toList());
    }

    record Balance(
            int accepted, int handled, long retried, int parked, int duplicates, int expired, List<String> lost) {

        String table() {
            return """

                      accepted   %,7d   the send returned
                      handled    %,7d   the warehouse shipped it
                      retried    %,7d   of those, after a failure
                      parked     %,7d   in orders.dlq: sold out or unreadable
                      duplicates %,7d   shipped or parked again: delivery is at least once
                      expired    %,7d   reserved and not paid in time: a scheduled send put it back
                      lost       %,7d   accepted and neither handled nor parked, or unpaid and never expired
                    """.formatted(accepted, handled, retried, parked, duplicates, expired, lost.size());
        }
    }
}
