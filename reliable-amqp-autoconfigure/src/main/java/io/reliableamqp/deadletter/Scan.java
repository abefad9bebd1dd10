package io.reliableamqp.deadletter;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.Publisher;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * One pass over a dead-letter queue. A message is acknowledged only when what replaces it is confirmed. The others stay
 * unacknowledged, without their bodies in memory, until closing the reader puts them back.
 *
 * <p>Each pass counts as a delivery against a limit that the queue or a policy may have, and the broker drops a message
 * at the limit. So a message near the limit is renewed: replaced by a copy. The copy goes to the back, and all behind
 * it are renewed too to keep the order, unless they are very many.
 */
final class Scan {

    private static final int MAX_ORDERED = 10_000;

    /** The size of a round while messages are being removed, and so about as many as a crash can duplicate. */
    private static final int MAX_REMOVALS = 1000;

    /** What to do with a selected message. */
    interface Action {
        /** Returns null to keep it, or else a future that completes when it may be removed. */
        @Nullable
        CompletableFuture<?> on(ParkedMessage letter);
    }

    private record Removal(ParkedMessage letter, CompletableFuture<?> allowed, boolean isRenewal) {}

    private final BrokerClient broker;
    private final Queues queues;
    private final QueueReader reader;
    private final Cursor cursor;
    private final Action action;
    private final boolean keepsOrder;
    private final List<Removal> removals = new ArrayList<>();

    private int parked;
    private int unexamined;
    private boolean keptAny;
    private boolean acknowledgedAny;
    private boolean renewingAll;
    private @Nullable CompletableFuture<?> failed;
    private @Nullable ParkedMessage unrenewed;

    /** @param reader one that has its turn */
    Scan(BrokerClient broker, Queues queues, QueueReader reader, Cursor cursor, Action action) {
        this.broker = broker;
        this.queues = queues;
        this.reader = reader;
        this.cursor = cursor;
        this.action = action;
        this.parked = reader.unread();
        this.unexamined = parked;
        this.keepsOrder = parked <= MAX_ORDERED;
    }

    /** A message whose renewal could not be stored, or null. */
    @Nullable
    ParkedMessage unrenewed() {
        return unrenewed;
    }

    void run() throws IOException, InterruptedException {
        cursor.report(parked, unexamined);
        try {
            pass();
        } finally {
            // After a failure too, or the next call would copy the last round again.
            if (reader.isOpen()) {
                finish();
            }
        }
        if (failed != null) {
            Publisher.await(failed);
        }
        if (!removals.isEmpty()) {
            throw new IOException("its channel was closed");
        }
    }

    private void pass() throws IOException, InterruptedException {
        // The reader has taken the first message already, wanted or not.
        boolean orderNeedsMore = true;
        while (reader.unread() > 0 && failed == null && (cursor.wantsMore() || orderNeedsMore)) {
            reader.beginRound(Math.min(cursor.usefulRound(), removals.isEmpty() ? Integer.MAX_VALUE : MAX_REMOVALS));
            settle();
            // A quorum queue puts requeued messages behind those requeued earlier. To keep the order, the pass must go
            // on until it has taken all the earlier ones too.
            boolean amongRequeued = true;
            for (Delivery delivery = reader.next(); delivery != null; delivery = reader.next()) {
                amongRequeued &= delivery.getEnvelope().isRedeliver();
                examine(new ParkedMessage(queues.work(), delivery));
            }
            orderNeedsMore = renewingAll || (keepsOrder && keptAny && amongRequeued);
        }
    }

    private void examine(ParkedMessage letter) {
        CompletableFuture<?> allowed = failed == null ? offer(letter) : null;
        if (allowed != null) {
            parked--;
            removals.add(new Removal(letter, allowed, false));
        } else {
            keepOrRenew(letter);
        }
        cursor.report(parked, --unexamined);
    }

    private void keepOrRenew(ParkedMessage letter) {
        if (unrenewed == null && (renewingAll || letter.isNearDeliveryLimit())) {
            renewingAll = keepsOrder;
            OutboundMessage renewal = letter.renewal(queues.deadLetters(), broker.maxPropertiesBytes());
            removals.add(new Removal(letter, broker.publisher().publish(renewal), true));
        } else {
            keptAny = true;
        }
    }

    private @Nullable CompletableFuture<?> offer(ParkedMessage letter) {
        try {
            return cursor.takes(letter) ? action.on(letter) : null;
        } catch (RuntimeException e) {
            cursor.fail(e);
            return null;
        }
    }

    private void finish() throws IOException {
        if (!removals.isEmpty()) {
            // A classic queue counts no cancelled consumer, and what we keep must stay hidden from other readers.
            boolean keepsNone = removals.stream().allMatch(Scan::isAllowed) && !keptAny;
            if (keepsNone) {
                reader.unsubscribe();
            } else {
                reader.holdTurn();
            }
        }
        while (!removals.isEmpty()) {
            settle();
        }
        if (keptAny && acknowledgedAny) {
            reader.awaitAcknowledgements();
        }
    }

    /** Waits for the copies, and acknowledges the messages that may go. */
    private void settle() throws IOException {
        Map<Boolean, List<Removal>> byOutcome = removals.stream().collect(Collectors.partitioningBy(Scan::isAllowed));
        List<Removal> due = requireNonNull(byOutcome.get(true));
        List<Removal> refused = requireNonNull(byOutcome.get(false));
        keptAny |= !refused.isEmpty();
        if (keptAny) {
            for (Removal each : due) {
                reader.acknowledge(each.letter().tag());
            }
        } else if (!due.isEmpty()) {
            reader.acknowledgeUpTo(due.get(due.size() - 1).letter().tag());
        }
        acknowledgedAny |= !due.isEmpty();
        cursor.countRemoved((int) due.stream().filter(each -> !each.isRenewal()).count());
        removals.clear();
        for (Removal each : refused) {
            failed = failed == null ? each.allowed() : failed;
            if (each.isRenewal()) {
                unrenewed = each.letter();
            } else {
                // A replay that is tried again and again must not use up the delivery limit.
                keepOrRenew(each.letter());
            }
        }
    }

    private static boolean isAllowed(Removal removal) {
        return removal.allowed().handle((result, failure) -> failure == null).join();
    }
}
