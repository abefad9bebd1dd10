package io.reliableamqp.send;

import io.reliableamqp.PublishException;
import io.reliableamqp.RefusedException;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.Publisher;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;

/**
 * The path of every send that the application makes. The rules make the message safe, a transaction holds it if one is
 * open, and otherwise it goes to its broker's {@link Publisher} at once.
 */
public final class SendPath {
    private final SendRules rules;
    private final HeldSends held;
    private final Executor callbacks;

    /** @param callbacks completes the futures that the application holds */
    public SendPath(SendRules rules, HeldSends held, Executor callbacks) {
        this.rules = rules;
        this.held = held;
        this.callbacks = callbacks;
    }

    /** Returns once it is held or confirmed, and otherwise throws a {@link PublishException}. */
    void send(BrokerClient broker, SendRequest draft, boolean transactional, TemplateCallbacks template) {
        PreparedSend parcel;
        try {
            parcel = new PreparedSend(broker, rules.apply(draft), transactional || rules.transactional(), template);
        } catch (RefusedException e) {
            template.confirm(e);
            throw e;
        }
        if (!draft.isHoldable() || !held.hold(parcel)) {
            PreparedSend.sendAll(List.of(parcel));
        }
    }

    /** The future completes once it is held or confirmed, and never on a thread of the connection. */
    @SuppressWarnings("FutureReturnValueIgnored") // Both outcomes are passed on.
    CompletableFuture<Void> sendWithoutWaiting(BrokerClient broker, SendRequest draft) {
        PreparedSend parcel;
        try {
            parcel = new PreparedSend(broker, rules.apply(draft), rules.transactional(), null);
        } catch (RefusedException e) {
            // Nobody looks at the future of a held send, and its transaction must not commit without it.
            if (draft.isHoldable() && held.isHolding()) {
                throw e;
            }
            return CompletableFuture.failedFuture(e);
        }
        if (draft.isHoldable() && held.hold(parcel)) {
            return CompletableFuture.completedFuture(null);
        }
        CompletableFuture<Void> sent = new CompletableFuture<>();
        parcel.submit()
                .whenCompleteAsync(
                        (returned, failure) -> {
                            if (failure == null) {
                                sent.complete(null);
                            } else {
                                sent.completeExceptionally(failure);
                            }
                        },
                        callbacks);
        return sent;
    }

    SendRules rules() {
        return rules;
    }
}
