package io.reliableamqp.deadletter;

import io.reliableamqp.DeadLetters.Cause;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.DeadLetters.Summary;
import java.time.Instant;
import java.util.AbstractList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Counts dead letters by cause, and keeps nothing of each but its fingerprint. */
final class Tally {

    private record Key(String reason, @Nullable String exception) {}

    private static final class Group {
        final LongStream.Builder fingerprints = LongStream.builder();

        @Nullable
        Instant first;

        @Nullable
        Instant last;

        Cause as(Key key) {
            long[] all = fingerprints.build().toArray();
            return new Cause(key.reason(), key.exception(), all.length, first, last, exactly(all));
        }
    }

    private final Map<Key, Group> groups = new LinkedHashMap<>();
    private final LongStream.Builder fingerprints = LongStream.builder();

    void add(ParkedMessage letter) {
        Group group = groups.computeIfAbsent(new Key(letter.reason(), letter.exception()), key -> new Group());
        group.fingerprints.add(letter.fingerprint());
        fingerprints.add(letter.fingerprint());
        Instant failedAt = letter.failedAt();
        if (failedAt != null) {
            group.first = group.first == null || failedAt.isBefore(group.first) ? failedAt : group.first;
            group.last = group.last == null || failedAt.isAfter(group.last) ? failedAt : group.last;
        }
    }

    Summary summary(int parked) {
        long[] all = fingerprints.build().toArray();
        List<Cause> causes = groups.entrySet().stream()
                .map(each -> each.getValue().as(each.getKey()))
                .sorted(Comparator.comparingInt(Cause::count).reversed())
                .toList();
        return new Summary(parked, all.length, exactly(all), causes);
    }

    /** Unboxed, a million fingerprints take 8 MB. */
    private static Selection exactly(long[] fingerprints) {
        return Selection.all().withFingerprints(new AbstractList<>() {
            @Override
            public Long get(int index) {
                return fingerprints[index];
            }

            @Override
            public int size() {
                return fingerprints.length;
            }
        });
    }
}
