package io.reliableamqp.send;

import io.reliableamqp.PublishException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.Publisher;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import org.jspecify.annotations.Nullable;

/**
 * A message with the broker that it is for.
 *
 * @param transactional whether it goes on a transactional channel
 * @param callbacks told of the outcome on the sending thread
 */
public record PreparedSend(
        BrokerClient broker,
        OutboundMessage message,
        boolean transactional,
        @Nullable TemplateCallbacks callbacks) {

    PreparedSend through(BrokerClient other) {
        return new PreparedSend(other, message, transactional, callbacks);
    }

    PreparedSend onTransactionalChannel() {
        return new PreparedSend(broker, message, true, callbacks);
    }

    CompletableFuture<List<OutboundMessage>> submit() {
        return submit(System.nanoTime());
    }

    private CompletableFuture<List<OutboundMessage>> submit(long began) {
        return transactional
                ? broker.publisher().commit(List.of(message), began)
                : broker.publisher().publish(message, began);
    }

    /** Throws the first failure. */
    static void sendAll(List<PreparedSend> sends) {
        sendAll(sends, PreparedSend::rethrow);
    }

    static void rethrow(PreparedSend send, PublishException failure) {
        throw failure;
    }

    /**
     * Sends them all within one timeout, pipelined or in one transaction per broker, waits for every outcome, and then
     * passes on the failures in order.
     */
    static void sendAll(List<PreparedSend> sends, BiConsumer<PreparedSend, PublishException> onFailure) {
        long began = System.nanoTime();
        Map<BrokerClient, CompletableFuture<List<OutboundMessage>>> commits = new HashMap<>();
        List<CompletableFuture<List<OutboundMessage>>> outcomes = new ArrayList<>(sends.size());
        for (PreparedSend send : sends) {
            outcomes.add(
                    send.transactional
                            ? commits.computeIfAbsent(send.broker, broker -> commit(broker, sends, began))
                            : send.submit(began));
        }
        List<Runnable> failures = new ArrayList<>();
        for (int i = 0; i < sends.size(); i++) {
            PreparedSend send = sends.get(i);
            PublishException failure = send.await(outcomes.get(i));
            if (failure != null) {
                failures.add(() -> onFailure.accept(send, failure));
            }
        }
        failures.forEach(Runnable::run);
    }

    private static CompletableFuture<List<OutboundMessage>> commit(
            BrokerClient broker, List<PreparedSend> sends, long began) {
        return broker.publisher()
                .commit(
                        sends.stream()
                                .filter(send -> send.transactional && send.broker.equals(broker))
                                .map(PreparedSend::message)
                                .toList(),
                        began);
    }

    private @Nullable PublishException await(CompletableFuture<List<OutboundMessage>> outcome) {
        PublishException failure = null;
        boolean returned;
        try {
            returned = Publisher.await(outcome).contains(message);
        } catch (PublishException e) {
            failure = e;
            returned = e instanceof UnroutableException
                    && Objects.equals(e.getMessageId(), message.properties().getMessageId());
        }
        if (callbacks != null) {
            callbacks.ended(message, returned, failure);
        }
        return failure;
    }
}
