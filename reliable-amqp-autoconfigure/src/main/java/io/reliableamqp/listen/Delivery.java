package io.reliableamqp.listen;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.handler.ReceivedMessage;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Sha256;
import io.reliableamqp.support.StoredBody;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Map;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A received message and what the listener has done about it so far. It can outlive its channel: the next delivery of
 * the same message then continues it, with a new {@link Receipt}.
 */
final class Delivery {
    enum State {
        /** Waits for its key and for a free slot. */
        QUEUED,
        /** Has a slot, and waits until its trial is recorded in the suspect queue. */
        RECORDING_TRIAL,
        RUNNING,
        /** Keeps its key until {@link #notBefore}, or while it is set aside. */
        DELAYED,
        /** Waits for the confirm of its copy in a retry queue or the dead-letter queue. */
        COPYING,
        SETTLED
    }

    /** Counts and histories that the broker or we write, which differ between two deliveries of one message. */
    private static final Pattern CHANGING_HEADERS =
            Pattern.compile("B?CC|x-death|x-(first|last)-death-.*|x-(delivery|acquired)-count|reliable-(?!key$).*");

    /** Stands for a key that was not read. No real key is empty. */
    static final String UNKNOWN_KEY = "";

    final BasicProperties properties;
    final StoredBody body;
    private final History received;

    // Set before the state machine sees the delivery.
    @Nullable
    String key;

    /** Why it has no key, if it should have one. */
    @Nullable
    Failure unreadable;

    /** Failed attempts. Whoever claims an attempt's verdict writes it. */
    int attempts;

    /** As {@link History#due}, but also of a wait that no copy has recorded yet. It is written like the attempts. */
    long due;

    /** As {@link History#itemsHandled}, and written like the attempts. */
    int itemsHandled;

    /** Why its latest copy for the dead-letter queue was made. */
    volatile @Nullable Failure parkedFor;

    // The state machine's lock guards the rest.
    volatile Receipt receipt;
    State state = State.QUEUED;
    /** Lower ranks start first. */
    long rank;

    long receivedAt;
    long notBefore;
    /** Whether its handler asked for {@link #notBefore}. */
    boolean postponed;

    int requeues;
    /** Whether it must not share a batch. */
    boolean alone;
    /** Whether this process has run it, and so has outlived it or is about to find out. */
    boolean hasRun;
    /** Whether its recorded trial is to be called off: it has returned from it, or our own lost channel ended it. */
    boolean trialIsVoid;
    /** Whether its copy is on the way to the suspect queue. */
    boolean moving;

    /** Whether it is to be moved so that the prefetch has room for other keys. */
    boolean makesRoom;

    /** Whether it has failed for want of a dependency, and takes its turn behind all others. */
    boolean setAside;

    @Nullable
    OutboundMessage copy;

    private @Nullable String fingerprint;

    Delivery(Receipt receipt, BasicProperties properties, StoredBody body, History history) {
        this.receipt = receipt;
        this.properties = properties;
        this.body = body;
        this.received = history;
        this.attempts = history.attempts();
        this.due = history.due();
        this.itemsHandled = history.itemsHandled();
    }

    /** Reads the body, which may be in a file. */
    ReceivedMessage message() {
        Receipt last = receipt;
        return new ReceivedMessage(
                last.tag(), last.redelivered() || last.isSuspect(), properties, body.bytes(), history());
    }

    History history() {
        return received.withAttempts(attempts).withItemsHandled(itemsHandled);
    }

    /** Without the attempts that were made in place, so that a moved copy keeps the fingerprint. */
    History historyAsReceived() {
        return received;
    }

    boolean mustWait(long now) {
        return setAside || notBefore > now;
    }

    boolean hasUnknownKey() {
        return UNKNOWN_KEY.equals(key);
    }

    /** Equal for all copies of one message, whatever their history. */
    String identity() {
        return HexFormat.of()
                .formatHex(Sha256.of(String.valueOf(properties.getMessageId()).getBytes(UTF_8), body.digest()));
    }

    /** Equal for two deliveries of one message, also after a move to the suspect queue. */
    String fingerprint() {
        if (fingerprint == null) {
            Map<String, String> headers = Headers.asText(Headers.of(properties));
            headers.keySet().removeIf(name -> CHANGING_HEADERS.matcher(name).matches());
            String sent = Arrays.asList(
                            properties.getMessageId(),
                            properties.getCorrelationId(),
                            properties.getReplyTo(),
                            properties.getType(),
                            properties.getTimestamp(),
                            received,
                            headers)
                    .toString();
            fingerprint = HexFormat.of().formatHex(Sha256.of(sent.getBytes(UTF_8), body.digest()));
        }
        return fingerprint;
    }
}
