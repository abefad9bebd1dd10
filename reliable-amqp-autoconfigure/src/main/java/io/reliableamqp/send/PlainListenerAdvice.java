package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ShutdownListener;
import com.rabbitmq.client.ShutdownSignalException;
import com.rabbitmq.client.impl.AMQImpl;
import io.reliableamqp.PublishException;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.convert.JsonFallbackArguments;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.support.Causes;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.stream.Stream;
import org.aopalliance.aop.Advice;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.ImmediateRequeueAmqpException;
import org.springframework.amqp.core.AcknowledgeMode;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.connection.ChannelProxy;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.RoutingConnectionFactory;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.adapter.MessagingMessageListenerAdapter;
import org.springframework.amqp.rabbit.transaction.RabbitTransactionManager;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.beans.DirectFieldAccessor;

/**
 * What a Spring listener container needs now that its listener's sends can fail. Spring requeues at once when a listener
 * throws, so a missing exchange would have it run hundreds of times a second; this pauses before each such requeue.
 */
public final class PlainListenerAdvice implements MethodInterceptor {
    private static final Logger log = LoggerFactory.getLogger(PlainListenerAdvice.class);

    /** Spring's 250 prefetched messages, each with this pause, stay within the broker's consumer timeout of 30 minutes. */
    private static final int LONGEST_PAUSE_SECONDS = 5;

    /** A channel that closes counts against the delivery limit of all that it has prefetched, which no copy covers. */
    private static final int REFUSALS_WITH_PREFETCH = 3;

    private final AbstractMessageListenerContainer container;
    private final HeldSends held;
    private final SendPath path;
    private final Function<ConnectionFactory, BrokerClient> brokers;
    private final boolean hasResults;
    private final AtomicInteger failuresInARow = new AtomicInteger();
    private final Duration patience;
    private final InputCopies copies;
    private final PutOffAcks putOffAcks = new PutOffAcks();
    private final AtomicInteger refusals = new AtomicInteger();
    private final AtomicReference<@Nullable Refusal> lastRefusal = new AtomicReference<>();
    private final ShutdownListener notesRefusal = this::noteRefusal;
    private volatile @Nullable BrokerClient routedBroker;

    private PlainListenerAdvice(
            AbstractMessageListenerContainer container,
            HeldSends held,
            SendPath path,
            Function<ConnectionFactory, BrokerClient> brokers,
            Duration sendTimeout) {
        this.patience = sendTimeout.multipliedBy(10);
        this.container = container;
        this.held = held;
        this.path = path;
        this.brokers = brokers;
        this.copies = new InputCopies(path.commitReturns(), this::broker, () -> !container.isActive(), patience);
        this.hasResults = PlainListenerMethods.haveResults(container.getMessageListener());
    }

    /** Call before the container is initialized. The application's own advice, such as retries, stays between our two. */
    public static void install(
            AbstractMessageListenerContainer container,
            HeldSends held,
            SendPath path,
            Function<ConnectionFactory, BrokerClient> brokers,
            Duration sendTimeout) {
        PlainListenerAdvice advice = new PlainListenerAdvice(container, held, path, brokers, sendTimeout);
        if (advice.setting("adviceChain") instanceof Advice[] own
                && Stream.of(own).noneMatch(PlainListenerAdvice.class::isInstance)) {
            List<Advice> chain = new ArrayList<>(List.of(own));
            chain.add(0, advice);
            chain.add((MethodInterceptor) advice::awaitSends);
            container.setAdviceChain(chain.toArray(Advice[]::new));
            PlainListenerMethods.reportFailures(container.getMessageListener());
            JsonFallbackArguments.install(container.getMessageListener(), advice::keepUnreadable);
            if (advice.setting("transactionManager") instanceof RabbitTransactionManager manager) {
                path.commitReturns().attachTo(manager);
            }
        }
    }

    /** Spring has no getters for these. */
    private @Nullable Object setting(String field) {
        return new DirectFieldAccessor(container).getPropertyValue(field);
    }

    private PlainDelivery.Settler settler() {
        if (container.isChannelTransacted() || container.getAcknowledgeMode() != AcknowledgeMode.MANUAL) {
            return PlainDelivery.Settler.CONTAINER;
        }
        return hasResults
                        && container.getMessageListener() instanceof MessagingMessageListenerAdapter adapter
                        && adapter.isAsyncReplies()
                ? PlainDelivery.Settler.FUTURE
                : PlainDelivery.Settler.METHOD;
    }

    @Override
    public @Nullable Object invoke(MethodInvocation call) throws Throwable {
        Channel channel = (Channel) requireNonNull(call.getArguments()[0]);
        List<Message> messages = messagesIn(call.getArguments()[1]);
        // Asked before the listener can bind a key of its own.
        if (container.getConnectionFactory() instanceof RoutingConnectionFactory) {
            routedBroker = brokers.apply(container.getConnectionFactory());
        }
        boolean paused = container.isChannelTransacted() && pauseAfterRefusal(channel, messages);
        PlainDelivery delivery =
                hasResults || settler() == PlainDelivery.Settler.METHOD ? standIn(channel, messages) : null;
        if (delivery != null) {
            call.getArguments()[0] = delivery.asChannel();
        }
        try {
            Object result = call.proceed();
            if (commitsEachDelivery()) {
                path.commitReturns().commitSends(channel);
            }
            int earlierFailures = paused ? failuresInARow.get() : failuresInARow.getAndSet(0);
            // A transaction that is still open is the container's, and commits its held sends after this returns.
            held.onFailureAtCommit(failure -> {
                failuresInARow.set(earlierFailures);
                // After a failed commit Spring requeues, whatever its settings.
                pause(failure, messages);
                return asListenersFailure(failure);
            });
            return result;
        } catch (RuntimeException e) {
            if (delivery != null && delivery.requeueLater(e)) {
                return null;
            }
            PublishException failure = Causes.find(e, PublishException.class);
            RuntimeException thrown = e instanceof PublishException own ? asListenersFailure(own) : e;
            if (failure != null && container.getAcknowledgeMode() == AcknowledgeMode.AUTO) {
                thrown = beforeSpringSettles(failure, thrown, messages);
            }
            // Spring would drop the rest of the sender's batch with it.
            if (call.getArguments()[1] instanceof Message item && isFollowedInItsBatch(item) && copies.hasKept(item)) {
                return null;
            }
            throw thrown;
        }
    }

    private static boolean isFollowedInItsBatch(Message item) {
        MessageProperties properties = item.getMessageProperties();
        // Not every sender gives the batch's size, and Spring sets a length only on an item that it has split off.
        return (properties.getHeaders().containsKey(AmqpHeaders.BATCH_SIZE) || properties.getContentLength() > 0)
                && !properties.getHeaders().containsKey(MessageProperties.SPRING_BATCH_FORMAT)
                && !properties.isLastInBatch();
    }

    /** Returns what to throw. */
    private RuntimeException beforeSpringSettles(
            PublishException failure, RuntimeException thrown, List<Message> messages) {
        if (isRequeued(thrown)) {
            pause(failure, messages);
        } else if (!keepRejected(failure, messages)) {
            return asListenersFailure(new ImmediateRequeueAmqpException(failure));
        }
        return thrown;
    }

    /** Without the starter the send would not have thrown. Returns false if the messages must be requeued after all. */
    private boolean keepRejected(PublishException failure, List<Message> messages) {
        String why = "A send of its listener failed. " + failure.getMessage();
        boolean kept =
                messages.stream().allMatch(each -> InputCopies.wasDeadLettered(each) || copies.keepDropped(each, why));
        if (!kept) {
            pause(failure, messages);
        }
        return kept;
    }

    /** Spring rejects what cannot be converted, in places that no advice sees. So this returns only once that is safe. */
    private void keepUnreadable(byte[] body, String why) {
        List<Message> delivered = HandlerSends.handledHere();
        @SuppressWarnings({"ReferenceEquality", "ArrayEquals"})
        List<Message> known =
                delivered.stream().filter(each -> each.getBody() == body).toList();
        for (Message message : known.isEmpty() ? delivered : known) {
            while (!copies.keepDropped(message, why)) {
                pause(nextPause("no copy of an unreadable message can be put into " + CommitReturns.QUEUE), List.of());
                if (!container.isActive() || Thread.currentThread().isInterrupted()) {
                    // A retry interceptor would reject it, whatever is thrown.
                    broker().cutSpringsConnections();
                    throw new ImmediateRequeueAmqpException("The container stops before a copy is kept. " + why);
                }
            }
        }
    }

    /** A full queue refuses a commit by closing the channel, often after this advice has returned. Spring begins again. */
    private boolean pauseAfterRefusal(Channel channel, List<Message> messages) {
        Channel physical = channel instanceof ChannelProxy cached ? cached.getTargetChannel() : channel;
        if (physical != null && physical.isOpen()) {
            physical.removeShutdownListener(notesRefusal);
            physical.addShutdownListener(notesRefusal);
        }
        Refusal refusal = lastRefusal.getAndSet(null);
        if (refusal != null) {
            int seconds = nextPause(refusal.text());
            log.warn(
                    "The broker refused what the listener on {} committed, so it waits {} s. After {} refusals it prefetches"
                            + " one message. A queue may be full; to retry and park the input, use @ReliableListener. {}",
                    queues(),
                    seconds,
                    REFUSALS_WITH_PREFETCH,
                    Text.oneLine(refusal.text()));
            pause(seconds, messages);
        }
        return refusal != null;
    }

    private void noteRefusal(ShutdownSignalException cause) {
        Refusal refusal = Refusal.in(cause);
        boolean ofPublish = cause.getReason() instanceof AMQP.Channel.Close close
                && close.getClassId() == AMQImpl.Basic.INDEX
                && close.getMethodId() == AMQImpl.Basic.Publish.INDEX;
        if (refusal != null && (ofPublish || refusal.isPartialCommit())) {
            lastRefusal.set(refusal);
            if (refusals.incrementAndGet() == REFUSALS_WITH_PREFETCH) {
                container.setPrefetchCount(1);
            }
        }
    }

    /** As for our own listeners, the message is acknowledged only once the sends of {@code ReliablePublisher} have ended. */
    private @Nullable Object awaitSends(MethodInvocation call) throws Throwable {
        try (HandlerSends sends = HandlerSends.begin(path.straySends())) {
            sends.handles(messagesIn(call.getArguments()[1]));
            PlainDelivery delivery = PlainDelivery.of(call.getArguments()[0]);
            if (delivery != null) {
                delivery.awaits(sends);
            }
            Object result = call.proceed();
            if (settler() != PlainDelivery.Settler.FUTURE) {
                Publisher.await(endOf(sends));
            }
            return result;
        }
    }

    private CompletableFuture<Void> endOf(HandlerSends sends) {
        return sends.endedWithin(patience, path.threads());
    }

    @SuppressWarnings("unchecked")
    private static List<Message> messagesIn(@Nullable Object data) {
        return data instanceof Message one ? List.of(one) : (List<Message>) requireNonNull(data);
    }

    private boolean commitsEachDelivery() {
        return container.isChannelTransacted()
                && setting("transactionManager") == null
                && !sharesCommitWithAcks(container);
    }

    /** Whether there is no moment at which its transaction's sends are final and its acks not yet written. */
    public static boolean sharesCommitWithAcks(AbstractMessageListenerContainer container) {
        DirectFieldAccessor fields = new DirectFieldAccessor(container);
        return container.isChannelTransacted()
                && (container.getAcknowledgeMode() == AcknowledgeMode.MANUAL
                        || (container instanceof SimpleMessageListenerContainer
                                && fields.getPropertyValue("transactionManager") == null
                                && !container.isConsumerBatchEnabled()
                                && !Integer.valueOf(1).equals(fields.getPropertyValue("batchSize"))));
    }

    private BrokerClient broker() {
        BrokerClient routed = routedBroker;
        return routed != null ? routed : brokers.apply(container.getConnectionFactory());
    }

    private PlainDelivery standIn(Channel channel, List<Message> delivered) {
        BrokerClient broker = broker();
        PlainDelivery.Requeues requeues = new PlainDelivery.Requeues() {
            @Override
            public void pause(PublishException failure, List<Message> messages) {
                PlainListenerAdvice.this.pause(failure, messages);
            }

            @Override
            public boolean later(Throwable cause, List<Message> messages) {
                return requeueLater(channel, messages, cause);
            }
        };
        return new PlainDelivery(
                channel,
                delivered,
                settler(),
                requeues,
                reply -> sendReply(channel, broker, reply),
                this::endOf,
                putOffAcks);
    }

    private CompletableFuture<Void> sendReply(Channel channel, BrokerClient broker, SendRequest reply) {
        if (!container.isChannelTransacted()) {
            return path.reply(broker, reply);
        }
        path.sendOn(channel, broker, reply, false);
        return CompletableFuture.completedFuture(null);
    }

    /** The thread that completes a future must not be held up. Returns false if no send has failed. */
    private boolean requeueLater(Channel channel, List<Message> messages, Throwable cause) {
        PublishException failure = Causes.find(cause, PublishException.class);
        if (failure == null) {
            return false;
        }
        boolean requeue = isRequeued(cause);
        // A method may acknowledge several messages at once, and a later one's ack would then cover this one.
        Executor thread = settler() == PlainDelivery.Settler.FUTURE ? path.threads() : Runnable::run;
        thread.execute(() -> {
            if (requeue) {
                pause(failure, messages);
            }
            boolean rejected = !requeue && keepRejected(failure, messages);
            try {
                for (Message each : messages) {
                    channel.basicReject(each.getMessageProperties().getDeliveryTag(), !rejected);
                }
            } catch (IOException | RuntimeException e) {
                log.debug("The channel has closed, which requeues the message too", e);
            }
        });
        return true;
    }

    /**
     * Any other exception would restart the consumer, which counts against the delivery limit of every prefetched
     * message.
     */
    @SuppressWarnings("removal") // Spring AMQP 4.0 lacks its successor.
    private static RuntimeException asListenersFailure(AmqpException failure) {
        return new org.springframework.amqp.rabbit.support.ListenerExecutionFailedException(
                "A send of the listener failed after its method had returned", failure);
    }

    private boolean isRequeued(Throwable failure) {
        if (setting("transactionManager") != null
                && Boolean.TRUE.equals(setting("alwaysRequeueWithTxManagerRollback"))) {
            return true;
        }
        return Causes.find(failure, AmqpRejectAndDontRequeueException.class) == null
                && (Boolean.TRUE.equals(setting("defaultRequeueRejected"))
                        || Causes.find(failure, ImmediateRequeueAmqpException.class) != null);
    }

    private String queues() {
        return Text.oneLine(Arrays.toString(container.getQueueNames()));
    }

    private void pause(PublishException failure, List<Message> messages) {
        int seconds = nextPause(String.valueOf(failure.getMessage()));
        log.warn(
                "A send of the listener on {} failed, so its message is requeued in {} s. If that message may be dropped,"
                        + " send it with SendOptions.allowUnroutable(); to retry and park the input, use @ReliableListener. {}",
                queues(),
                seconds,
                Text.oneLine(failure.getMessage()));
        pause(seconds, messages);
    }

    private int nextPause(String cause) {
        path.stalledListeners()
                .noteFailure(
                        container, "The plain listener on " + queues() + " keeps requeuing: " + Text.oneLine(cause));
        return Math.min(failuresInARow.incrementAndGet(), LONGEST_PAUSE_SECONDS);
    }

    private void pause(int seconds, List<Message> messages) {
        messages.forEach(copies::keepIfCounted);
        Wait.until(() -> !container.isActive(), Duration.ofSeconds(seconds));
    }
}
