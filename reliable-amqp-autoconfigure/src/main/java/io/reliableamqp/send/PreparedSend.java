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

    PreparedSend onTransactionalChannel() {
        return new PreparedSend(broker, message, true, callbacks);
    }

    CompletableFuture<List<OutboundMessage>> submit() {
        return transactional
                ? broker.publisher().commit(List.of(message))
                : broker.publisher().publish(message);
    }

    /** Sends them all, pipelined or in one transaction per broker, waits for every outcome, and throws the first failure. */
    static void sendAll(List<PreparedSend> parcels) {
        Map<BrokerClient, CompletableFuture<List<OutboundMessage>>> commits = new HashMap<>();
        List<CompletableFuture<List<OutboundMessage>>> outcomes = new ArrayList<>(parcels.size());
        for (PreparedSend parcel : parcels) {
            outcomes.add(
                    parcel.transactional
                            ? commits.computeIfAbsent(parcel.broker, broker -> commit(broker, parcels))
                            : parcel.submit());
        }
        PublishException first = null;
        for (int i = 0; i < parcels.size(); i++) {
            PublishException failure = parcels.get(i).await(outcomes.get(i));
            first = first != null ? first : failure;
        }
        if (first != null) {
            throw first;
        }
    }

    private static CompletableFuture<List<OutboundMessage>> commit(BrokerClient broker, List<PreparedSend> parcels) {
        return broker.publisher()
                .commit(parcels.stream()
                        .filter(parcel -> parcel.transactional && parcel.broker.equals(broker))
                        .map(PreparedSend::message)
                        .toList());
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
