package io.reliableamqp.deadletter;

import io.reliableamqp.DeadLetter;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.broker.Outage;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.Publisher;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Function;
import org.springframework.amqp.AmqpException;
import org.springframework.expression.spel.ast.Selection;

/** {@link DeadLetters} as scans, one at a time per queue, so that none hides messages from another. */
public final class DeadLetterQueues implements DeadLetters {

    /** Where a listener's messages are. */
    public record Place(BrokerClient broker, Queues queues) {}

    private final Function<String, Place> places;
    private final Map<Place, Lock> locks = new ConcurrentHashMap<>();
    private final Map<Place, OutboundMessage> unrenewed = new ConcurrentHashMap<>();

    /** @param places by listener id */
    public DeadLetterQueues(Function<String, Place> places) {
        this.places = places;
    }

    @Override
    public List<DeadLetter> peek(String listenerId, int limit) {
        Place place = places.apply(listenerId);
        // While messages near the delivery limit cannot be renewed, each further scan would bring them closer to it.
        // So the renewal that failed must succeed first. It is at worst a duplicate.
        OutboundMessage copy = unrenewed.get(place);
        if (copy != null) {
            Publisher.await(place.broker().publisher().publish(copy));
            unrenewed.remove(place);
        }
        List<DeadLetter> letters = new ArrayList<>();
        scan(place, Selection.all().withLimit(limit), letter -> {
            letters.add(letter.describe());
            return null;
        });
        return letters;
    }

    @Override
    public int replay(String listenerId, Selection selection) {
        Place place = places.apply(listenerId);
        BrokerClient broker = place.broker();
        return scan(place, selection, letter -> broker.publisher().publish(letter.replay(broker.maxPropertiesBytes())));
    }

    @Override
    public int discard(String listenerId, Selection selection) {
        return scan(places.apply(listenerId), selection, letter -> CompletableFuture.completedFuture(null));
    }

    private int scan(Place place, Selection selection, Scan.Action action) {
        Scan scan = new Scan(place.broker(), place.queues(), selection, action);
        Lock lock = locks.computeIfAbsent(place, key -> new ReentrantLock());
        lock.lock();
        try {
            // Messages near the delivery limit could not be renewed, and more scans would make the broker drop them.
            Outage outage = place.broker().publishing().outage();
            if (outage != null) {
                throw new IOException(outage.description());
            }
            try {
                scan.run();
            } finally {
                unrenewed.compute(place, (key, earlier) -> scan.unrenewed());
            }
            return scan.removed();
        } catch (IOException | InterruptedException | RuntimeException e) {
            if (e instanceof InterruptedException) {
                Thread.currentThread().interrupt();
            }
            throw new AmqpException(
                    "Could not go through '%s'; %d were removed from it, and none is lost. Try again once this is over: %s"
                            .formatted(place.queues().deadLetters(), scan.removed(), Refusal.describe(e)),
                    e);
        } finally {
            lock.unlock();
        }
    }
}
