package io.reliableamqp.deadletter;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.DeadLetters.Progress;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.DeadLetters.Summary;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.publish.BrokerClient;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Predicate;

/** {@link DeadLetters} as scans of the listeners' queues. */
public final class DeadLetterQueues implements DeadLetters {

    /** Where a listener's messages are. */
    public record Place(BrokerClient broker, Queues queues) {}

    private final Function<String, DeadLetterQueue> queues;
    private final Predicate<Progress> watcher;

    private DeadLetterQueues(Function<String, DeadLetterQueue> queues, Predicate<Progress> watcher) {
        this.queues = queues;
        this.watcher = watcher;
    }

    /** The function gives the place for a listener id. */
    public static DeadLetters at(Function<String, Place> places) {
        Map<Place, DeadLetterQueue> known = new ConcurrentHashMap<>();
        return new DeadLetterQueues(
                id -> known.computeIfAbsent(
                        places.apply(id), place -> new DeadLetterQueue(place.broker(), place.queues())),
                progress -> true);
    }

    @Override
    public DeadLetters watchedBy(Predicate<Progress> further) {
        return new DeadLetterQueues(queues, watcher.and(further));
    }

    @Override
    public List<DeadLetter> peek(String listenerId, Selection selection) {
        List<DeadLetter> letters = new ArrayList<>();
        AtomicLong bytes = new AtomicLong();
        Cursor cursor = cursor(selection);
        queues.apply(listenerId).read(cursor, letter -> {
            letters.add(letter.describe());
            if (bytes.addAndGet(letter.size()) > QueueReader.MAX_BYTES) {
                cursor.end();
            }
        });
        return letters;
    }

    @Override
    public void forEach(String listenerId, Selection selection, Consumer<DeadLetter> reader) {
        queues.apply(listenerId).read(cursor(selection), letter -> reader.accept(letter.describe()));
    }

    @Override
    public Summary summarize(String listenerId, Selection selection) {
        Tally tally = new Tally();
        Cursor cursor = cursor(selection);
        queues.apply(listenerId).read(cursor, tally::add);
        return tally.summary(cursor.parked());
    }

    @Override
    public int replay(String listenerId, Selection selection) {
        return queues.apply(listenerId).replay(cursor(selection));
    }

    @Override
    public int replay(String listenerId, Selection selection, int perSecond) {
        DeadLetterQueue queue = queues.apply(listenerId);
        Pace pace = queue.pace(perSecond);
        Selection exact = selection;
        if (selection.fingerprints() == null) {
            // It takes several scans, and a later one must not take what has been parked since.
            try {
                exact = watchedAsUnselected().summarize(listenerId, selection).selection();
            } catch (CancellationException stopped) {
                return 0;
            }
        }
        return queue.replay(new Cursor(exact, watcher, pace));
    }

    /** Counting what is to be replayed must not look like replaying it. */
    private DeadLetters watchedAsUnselected() {
        return new DeadLetterQueues(queues, at -> watcher.test(new Progress(at.parked(), at.unread(), 0)));
    }

    @Override
    public int discard(String listenerId, Selection selection) {
        return queues.apply(listenerId).discard(cursor(selection));
    }

    private Cursor cursor(Selection selection) {
        return new Cursor(selection, watcher, null);
    }
}
