package io.reliableamqp.deadletter;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.DeadLetters.Selection;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.Publisher;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;

/**
 * One pass over a dead-letter queue. A message is acknowledged only when what replaces it is confirmed. The others stay
 * unacknowledged, without their bodies in memory, until closing the channel puts them back.
 *
 * <p>Each pass counts as a delivery against a limit that the queue or a policy may have, and the broker drops a message
 * at the limit. So a message near the limit is renewed: replaced by a copy. The copy goes to the back, and all behind
 * it are renewed too to keep the order, unless they are very many.
 */
final class Scan {

    private static final int MAX_ORDERED = 10_000;

    /** What to do with a selected message. */
    interface Action {
        /** Returns null to keep it, or else a future that completes when it may be removed. */
        @Nullable
        CompletableFuture<?> on(ParkedMessage letter);
    }

    private record Removal(
            long tag,
            CompletableFuture<?> allowed,
            @Nullable OutboundMessage renewal) {}

    private final BrokerClient broker;
    private final Queues queues;
    private final String queue;
    private final Selection selection;
    private final Action action;
    private final BatchFetcher fetcher;

    private int wanted;

    /** Of those that were there at the start, how many have not been examined; negative before the first pass. */
    private int unseen = -1;

    /** How many at the head were examined and kept, by this pass or an earlier one. */
    private int examinedAndKept;

    private @Nullable OutboundMessage unrenewed;
    private long keptBytes;
    private int kept;
    private int removed;
    private boolean renewingAll;

    Scan(BrokerClient broker, Queues queues, Selection selection, Action action) {
        this.broker = broker;
        this.queues = queues;
        this.queue = queues.deadLetters();
        this.selection = selection;
        this.action = action;
        this.fetcher = new BatchFetcher(broker, queue);
        this.wanted = selection.limit();
    }

    /** How many selected messages have been removed so far. */
    int removed() {
        return removed;
    }

    /** The renewal that could not be stored, or null. */
    @Nullable
    OutboundMessage unrenewed() {
        return unrenewed;
    }

    void run() throws IOException, InterruptedException {
        for (boolean again = true; again; ) {
            Channel channel = fetcher.openChannel();
            try {
                again = !pass(channel);
            } finally {
                ManagedConnection.closeQuietly(channel);
                fetcher.awaitRequeue(kept);
            }
        }
    }

    /** Returns false if it met far larger bodies than it expected, and must start again in smaller rounds. */
    private boolean pass(Channel channel) throws IOException, InterruptedException {
        int toSkip = examinedAndKept;
        unseen = unseen < 0 ? fetcher.depth(channel) : unseen + toSkip;
        kept = 0;
        boolean fitsInMemory = true;
        boolean keepsOrder = unseen <= MAX_ORDERED;
        boolean unconditional = selection.equals(Selection.all().withLimit(selection.limit()));
        List<Removal> previous = List.of();
        boolean amongRequeued = false;
        for (int round = 0, size = 1;
                fitsInMemory && unseen > 0 && (wanted > 0 || renewingAll || amongRequeued);
                round++) {
            int count = Math.min(Math.min(size, unseen), unconditional && wanted > 0 ? wanted : unseen);
            List<Delivery> deliveries;
            try {
                deliveries = fetcher.fetch(channel, round, count);
            } catch (IOException e) {
                // The last round has been copied, and the next try would copy it again.
                if (channel.isOpen()) {
                    settle(channel, previous);
                }
                throw e;
            }
            unseen = deliveries.size() < count ? deliveries.size() : unseen;
            List<Removal> current = new ArrayList<>();
            for (Delivery delivery : deliveries) {
                fitsInMemory &= delivery.getBody() != BatchFetcher.OMITTED_BODY;
                if (fitsInMemory) {
                    unseen--;
                }
                if (fitsInMemory && toSkip-- <= 0) {
                    decide(new ParkedMessage(queues.work(), delivery), keepsOrder, current);
                } else {
                    kept++;
                }
            }
            // A quorum queue puts requeued messages behind those requeued earlier. To keep the order, the pass must go
            // on until it has taken all the earlier ones too.
            amongRequeued = keepsOrder
                    && kept > 0
                    && deliveries.stream().allMatch(each -> each.getEnvelope().isRedeliver());
            // One round's copies are confirmed while the next is fetched.
            if (!settle(channel, previous)) {
                settle(channel, current);
                previous.forEach(each -> Publisher.await(each.allowed()));
            }
            previous = current;
            size = fetcher.sizeAfter(size);
        }
        settle(channel, previous);
        previous.forEach(each -> Publisher.await(each.allowed()));
        // A busy channel holds acks back, and would drop them as it closes. basicGet is a barrier: the queue answers
        // only after it has processed our acks.
        if (kept > 0 && removed > 0 && channel.basicGet(queue, false) != null) {
            kept++;
        }
        return fitsInMemory || (wanted == 0 && !renewingAll);
    }

    private void decide(ParkedMessage letter, boolean keepsOrder, List<Removal> removals) {
        if (wanted > 0 && letter.isIn(selection)) {
            CompletableFuture<?> allowed = action.on(letter);
            keptBytes += allowed == null ? letter.size() : 0;
            wanted = keptBytes > BatchFetcher.MAX_BYTES ? 0 : wanted - 1;
            if (allowed != null) {
                removals.add(new Removal(letter.tag(), allowed, null));
                return;
            }
        }
        if (renewingAll || letter.isNearDeliveryLimit()) {
            renewingAll = keepsOrder;
            OutboundMessage renewal = letter.renewal(queue, broker.maxPropertiesBytes());
            removals.add(new Removal(letter.tag(), broker.publisher().publish(renewal), renewal));
        } else {
            kept++;
            examinedAndKept++;
        }
    }

    /** Acknowledges those that may go, and returns whether all could. */
    private boolean settle(Channel channel, List<Removal> removals) throws IOException {
        List<Removal> due = removals.stream()
                .filter(each -> each.allowed()
                        .handle((result, failure) -> failure == null)
                        .join())
                .toList();
        if (kept == 0 && !due.isEmpty() && due.size() == removals.size()) {
            channel.basicAck(due.get(due.size() - 1).tag(), true);
        } else {
            for (Removal each : due) {
                channel.basicAck(each.tag(), false);
            }
        }
        removed += (int) due.stream().filter(each -> each.renewal() == null).count();
        kept += removals.size() - due.size();
        removals.stream()
                .filter(each -> each.renewal() != null && each.allowed().isCompletedExceptionally())
                .findFirst()
                .ifPresent(each -> unrenewed = each.renewal());
        return due.size() == removals.size();
    }
}
