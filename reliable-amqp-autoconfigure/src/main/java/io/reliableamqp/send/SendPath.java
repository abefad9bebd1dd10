package io.reliableamqp.send;

import com.rabbitmq.client.Channel;
import io.reliableamqp.PublishException;
import io.reliableamqp.RefusedException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.broker.Declaration;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.OutboundMessage.Routing;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.Causes;
import io.reliableamqp.support.Tracing;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.support.RabbitExceptionTranslator;

/**
 * The path of every send that the application makes. The rules make the message safe, a transaction holds it if one is
 * open, and otherwise it goes to its broker's {@link Publisher} at once.
 */
public final class SendPath {
    private static final CompletableFuture<?> HELD = CompletableFuture.completedFuture(null);

    private final SendRules rules;
    private final SendInterceptors interceptors;
    private final Supplier<Tracing> tracing;
    private final HeldSends held;
    private final Executor callbacks;
    private final UnobservedFailures unobserved;
    private final StraySends strays;
    private final CommitReturns commitReturns;
    private final UnattendedSends unattended;
    private final StalledListeners stalledListeners = new StalledListeners();

    /**
     * @param callbacks completes the futures that the application holds
     * @param unroutableQueue see {@link CommitReturns}
     */
    public SendPath(
            SendRules rules,
            SendInterceptors interceptors,
            Supplier<Tracing> tracing,
            HeldSends held,
            Executor callbacks,
            Declaration unroutableQueue,
            Duration timeout) {
        this.rules = rules;
        this.interceptors = interceptors;
        this.tracing = tracing;
        this.held = held;
        this.callbacks = callbacks;
        this.commitReturns = new CommitReturns(unroutableQueue, rules, callbacks);
        this.unattended = new UnattendedSends(commitReturns);
        this.unobserved = new UnobservedFailures(callbacks);
        this.strays = new StraySends(commitReturns, unobserved, callbacks, timeout);
        held.onFailureOfSend(this::keepForForeignConsumer);
    }

    /** Returns once it is held or confirmed, and otherwise throws a {@link PublishException}. */
    void send(BrokerClient broker, SendRequest request, boolean transactional, TemplateCallbacks template) {
        try {
            traced(request).run(traced -> holdOrAwait(broker, traced, transactional, template));
        } catch (PublishException e) {
            HandlerSends.noteThrown(e);
            throw e;
        }
    }

    private TracedSend traced(SendRequest request) {
        return TracedSend.begin(tracing.get(), HandlerSends.marked(request), held);
    }

    private void holdOrAwait(
            BrokerClient broker, SendRequest request, boolean transactional, TemplateCallbacks template) {
        PreparedSend send;
        try {
            send = new PreparedSend(
                    broker,
                    rules.apply(broker, request, !held.isHolding()),
                    transactional || rules.transactional(),
                    template);
        } catch (RefusedException e) {
            template.confirm(e);
            keepForForeignConsumer(broker, request, e);
            return;
        }
        if (request.isHoldable() && held.hold(send)) {
            return;
        }
        if (broker.isInConnectionCallback()) {
            unattended.fromConnectionCallback(
                    broker, send.message(), client -> PreparedSend.sendAll(List.of(send.through(client))));
            return;
        }
        PreparedSend.sendAll(List.of(send), this::keepForForeignConsumer);
    }

    /** Throws the failure to any other caller. */
    private void keepForForeignConsumer(PreparedSend send, PublishException failure) {
        if (!UnattendedSends.isInForeignConsumer(false)) {
            throw failure;
        }
        PreparedSend again = new PreparedSend(send.broker(), send.message(), send.transactional(), null);
        unattended.fromForeignConsumer(send.broker(), send.message(), () -> {
            if (!(failure instanceof UnconfirmedException)) {
                throw failure;
            }
            PreparedSend.sendAll(List.of(again));
        });
    }

    /** For a send that the rules have refused. What cannot be encoded throws, as it does without the starter. */
    private void keepForForeignConsumer(BrokerClient broker, SendRequest request, RefusedException refusal) {
        if (!UnattendedSends.isInForeignConsumer(false)) {
            throw refusal;
        }
        OutboundMessage copy;
        try {
            copy = CommitReturns.copyOf(request, refusal);
        } catch (RefusedException notEncodable) {
            throw refusal;
        }
        unattended.keepForForeignConsumer(broker, copy, refusal);
    }

    /** For a publish on a channel. A nack ends it, since its other queues would take a repeat with no id for a new one. */
    void sendAsItIs(BrokerClient broker, SendRequest request, boolean fromForeignConsumer) {
        try {
            OutboundMessage message = rules.asItIs(broker, HandlerSends.marked(request));
            Consumer<BrokerClient> offer =
                    client -> Publisher.await(client.publisher().offer(message));
            if (broker.isInConnectionCallback()) {
                unattended.fromConnectionCallback(broker, message, offer);
            } else if (fromForeignConsumer) {
                unattended.fromForeignConsumer(broker, message, () -> offer.accept(broker));
            } else {
                offer.accept(broker);
            }
        } catch (PublishException e) {
            HandlerSends.noteThrown(e);
            throw e;
        }
    }

    /**
     * The future completes once the message is held or confirmed, and never on a thread of the connection. If the
     * application ignores its failure, the running handler's attempt fails, or else it is one of the {@link StraySends}.
     */
    @SuppressWarnings("FutureReturnValueIgnored") // Both outcomes are passed on.
    CompletableFuture<Void> sendWithoutWaiting(BrokerClient broker, SendRequest request) {
        strays.awaitRoom(request);
        SendFuture<Void> sent = new SendFuture<>();
        CompletableFuture<?> outcome = start(broker, request);
        HandlerSends handler = HandlerSends.enlist();
        StraySends.Stray stray = handler == null ? strays.add(sent, broker, request) : null;
        outcome.whenCompleteAsync(
                (returned, failure) -> complete(sent, failure, handler, stray),
                outcome.isDone() ? Runnable::run : callbacks);
        return sent;
    }

    private void complete(
            SendFuture<Void> sent,
            @Nullable Throwable failure,
            @Nullable HandlerSends handler,
            StraySends.@Nullable Stray stray) {
        PublishException cause = failure == null ? null : Causes.find(failure, PublishException.class);
        if (stray != null && cause != null) {
            stray.failed(cause);
        } else {
            if (stray != null) {
                stray.end();
            }
            if (failure != null && handler != null) {
                handler.noteFailure(sent, failure);
            } else if (failure != null && !sent.isCombined()) {
                unobserved.watch(sent, failure, ignored -> false);
            }
        }
        Runnable completion = failure == null ? () -> sent.complete(null) : () -> sent.completeExceptionally(failure);
        if (handler != null) {
            handler.complete(completion);
        } else {
            completion.run();
        }
    }

    /** As {@link #sendWithoutWaiting}, for a listener's reply, whose outcome the listener always takes. */
    @SuppressWarnings("FutureReturnValueIgnored") // Both outcomes are passed on.
    CompletableFuture<Void> reply(BrokerClient broker, SendRequest request) {
        CompletableFuture<?> outcome = start(broker, request);
        CompletableFuture<Void> sent = new CompletableFuture<>();
        outcome.whenCompleteAsync(
                (returned, failure) -> {
                    var unused = failure == null ? sent.complete(null) : sent.completeExceptionally(failure);
                },
                outcome.isDone() ? Runnable::run : callbacks);
        return sent;
    }

    private CompletableFuture<?> start(BrokerClient broker, SendRequest request) {
        return traced(request).start(traced -> holdOrSubmit(broker, traced), callbacks);
    }

    private CompletableFuture<?> holdOrSubmit(BrokerClient broker, SendRequest request) {
        PreparedSend send;
        try {
            send = new PreparedSend(
                    broker, rules.apply(broker, request, !held.isHolding()), rules.transactional(), null);
        } catch (RefusedException e) {
            // Nobody looks at the future of a held send, and its transaction must not commit without it.
            if (request.isHoldable() && held.isHolding()) {
                keepForForeignConsumer(broker, request, e);
                return HELD;
            }
            return CompletableFuture.failedFuture(e);
        }
        return request.isHoldable() && held.hold(send) ? HELD : send.submit();
    }

    /**
     * Publishes on a transacted channel that Spring has bound to this thread, and will commit or roll back later.
     *
     * @param mandatory whether the template asks for returns even where no queue need take the message
     */
    void sendOn(Channel channel, BrokerClient broker, SendRequest request, boolean mandatory) {
        traced(request).run(traced -> publishOn(channel, broker, traced, mandatory));
    }

    private void publishOn(Channel channel, BrokerClient broker, SendRequest request, boolean mandatory) {
        OutboundMessage message = rules.apply(broker, request, false);
        // The broker would close the channel, which returns all that its consumer has prefetched.
        if (broker.declarer().lacksExchange(message.exchange())) {
            if (message.routing().needsExchange()) {
                throw message.refused(
                        "there is no such exchange. Declare it, for instance under reliable-amqp.topology.", null);
            }
            return;
        }
        commitReturns.rehearsals().rehearseIfSuspect(broker, message);
        commitReturns.watch(channel, broker, message);
        try {
            channel.basicPublish(
                    message.exchange(),
                    message.routingKey(),
                    message.routing() == Routing.REQUIRED || (mandatory && rules.allowsUnroutable(message.exchange())),
                    message.properties(),
                    message.body());
        } catch (IOException e) {
            throw RabbitExceptionTranslator.convertRabbitAccessException(e);
        }
    }

    SendInterceptors interceptors() {
        return interceptors;
    }

    /** For tasks that may block. */
    Executor threads() {
        return callbacks;
    }

    public CommitReturns commitReturns() {
        return commitReturns;
    }

    public StraySends straySends() {
        return strays;
    }

    /** Returns once all that is to be kept is stored, or cannot be. */
    public void awaitKept(Duration limit) {
        strays.awaitKept(limit);
        commitReturns.awaitKept(limit);
    }

    public StalledListeners stalledListeners() {
        return stalledListeners;
    }

    public void beginStopping() {
        unattended.beginStopping();
    }

    /** Logs the failures that are still waiting to be looked at, and the returned messages that were not kept. */
    public void close() {
        unattended.close();
        strays.close();
        unobserved.close();
        commitReturns.close();
    }
}
