package io.reliableamqp.publish;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Return;
import io.reliableamqp.support.Headers;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The sends written to one physical channel and not yet answered, by sequence number. */
final class ConfirmLedger {

    private final Map<Long, PendingSend> sends = new LinkedHashMap<>();
    private long last;
    private long lastProgress;

    /** Counted here, not by the client, which also counts a publish that it then fails to encode. */
    synchronized void add(PendingSend send) {
        long now = System.nanoTime();
        lastProgress = sends.isEmpty() ? now : lastProgress;
        send.unansweredSince = now;
        send.returned = List.of();
        sends.put(++last, send);
    }

    /** The last one never reached the broker. */
    synchronized void withdrawLast() {
        sends.remove(last--);
    }

    synchronized int size() {
        return sends.size();
    }

    synchronized List<Destination> destinations() {
        return sends.values().stream().map(send -> send.destination).distinct().toList();
    }

    /** Whether every send has had its outcome, which for an unanswered one means that its deadline has passed. */
    synchronized boolean allEnded() {
        return sends.values().stream().allMatch(send -> send.remaining().isEmpty());
    }

    /** Whether answers are due, and none has come for this long. */
    synchronized boolean isStalledFor(Duration duration) {
        return !sends.isEmpty() && System.nanoTime() - lastProgress > duration.toNanos();
    }

    synchronized boolean hasOnly(Destination destination) {
        return sends.values().stream().allMatch(send -> send.hasOneDestination && send.destination.equals(destination));
    }

    /** Takes the sends whose callers still wait. The broker's answers to them will be ignored. */
    synchronized List<PendingSend> takeUnended() {
        List<PendingSend> taken = new ArrayList<>();
        sends.values().removeIf(send -> !send.remaining().isEmpty() && taken.add(send));
        return taken;
    }

    /** Confirms come in any order, and a multiple one may span numbers that are settled already. */
    synchronized List<PendingSend> take(long sequence, boolean multiple) {
        lastProgress = System.nanoTime();
        if (!multiple) {
            PendingSend send = sends.remove(sequence);
            return send == null ? List.of() : List.of(send);
        }
        List<PendingSend> taken = new ArrayList<>();
        for (var entries = sends.entrySet().iterator(); entries.hasNext(); ) {
            var entry = entries.next();
            if (entry.getKey() > sequence) {
                break;
            }
            taken.add(entry.getValue());
            entries.remove();
        }
        return taken;
    }

    List<PendingSend> takeAll() {
        return take(Long.MAX_VALUE, true);
    }

    /**
     * A return has no sequence number and ids need not be unique, so it is matched by content. If the broker changed
     * the headers, every send that it could be is marked: a false failure is better than a false success.
     */
    synchronized void markReturned(Return returned) {
        List<Runnable> candidates = new ArrayList<>();
        for (PendingSend send : sends.values()) {
            for (OutboundMessage message : send.remaining()) {
                if (resembles(message, returned) && !send.returned.contains(message)) {
                    Runnable mark = () -> send.returned = PendingSend.plus(send.returned, List.of(message));
                    if (headers(message.properties()).equals(headers(returned.getProperties()))) {
                        mark.run();
                        return;
                    }
                    candidates.add(mark);
                }
            }
        }
        candidates.forEach(Runnable::run);
    }

    private static boolean resembles(OutboundMessage message, Return returned) {
        return message.routing().isMandatory()
                && sameOnTheWire(
                        message.properties().getMessageId(),
                        returned.getProperties().getMessageId())
                && sameOnTheWire(message.routingKey(), returned.getRoutingKey())
                && sameOnTheWire(message.exchange(), returned.getExchange())
                && Arrays.equals(message.body(), returned.getBody());
    }

    /** Text with half a surrogate pair does not come back as it was sent. */
    private static boolean sameOnTheWire(@Nullable String sent, @Nullable String returned) {
        return Arrays.equals(
                String.valueOf(sent).getBytes(UTF_8), String.valueOf(returned).getBytes(UTF_8));
    }

    private static Map<String, String> headers(BasicProperties properties) {
        return Headers.asText(Headers.of(properties));
    }
}
