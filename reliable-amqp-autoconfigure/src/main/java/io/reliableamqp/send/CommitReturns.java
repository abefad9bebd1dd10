package io.reliableamqp.send;

import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ReturnListener;
import com.rabbitmq.client.ShutdownListener;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.PublishException;
import io.reliableamqp.RefusedException;
import io.reliableamqp.UnroutableException;
import io.reliableamqp.broker.Declaration;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.publish.OutboundMessage.Routing;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReference;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.connection.ChannelProxy;
import org.springframework.amqp.rabbit.connection.ConnectionFactoryUtils;
import org.springframework.amqp.rabbit.connection.ConsumerChannelRegistry;
import org.springframework.amqp.rabbit.connection.RabbitResourceHolder;
import org.springframework.amqp.rabbit.connection.RabbitUtils;
import org.springframework.amqp.rabbit.transaction.RabbitTransactionManager;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.core.Ordered;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/**
 * Keeps the messages that come back from a channel which Spring commits. The broker returns an unroutable message only
 * with the commit, so the sends are committed just ahead of Spring's acks, and what comes back goes to a durable queue
 * in between. Where the application called the commit, it gets the exception as well.
 */
public final class CommitReturns {
    public static final String QUEUE = "reliable-amqp.unroutable";

    private static final Logger log = LoggerFactory.getLogger(CommitReturns.class);
    private static final Duration KEEP_LIMIT = Duration.ofMinutes(1);

    private final Declaration queue;
    private final SendRules rules;
    private final Executor threads;

    private final Map<Channel, Returns> byChannel = Collections.synchronizedMap(new WeakHashMap<>());
    private final Rehearsals rehearsals = new Rehearsals();
    private final AtomicInteger unkept = new AtomicInteger();
    private volatile @Nullable Throwable obstacle;
    private volatile boolean closed;
    private final Set<RabbitTransactionManager> managers = ConcurrentHashMap.newKeySet();

    /** @param queue is declared only once a message needs it */
    public CommitReturns(Declaration queue, SendRules rules, Executor threads) {
        this.queue = queue;
        this.rules = rules;
        this.threads = threads;
    }

    Rehearsals rehearsals() {
        return rehearsals;
    }

    /** Call before each publish. While returned messages cannot be kept, it refuses to risk another. */
    void watch(Channel channel, BrokerClient broker, OutboundMessage message) {
        Throwable cause = obstacle;
        if (cause != null && unkept.get() > 0 && message.routing() == Routing.REQUIRED) {
            throw new RefusedException(
                    message.exchange(),
                    message.routingKey(),
                    message.properties().getMessageId(),
                    "earlier messages that no queue took cannot be kept in the queue '" + QUEUE
                            + "'. Create that queue," + " and let this user write to amq.default.",
                    cause);
        }
        Returns returns = byChannel.computeIfAbsent(channel, key -> new Returns(broker));
        // Spring's channel is a proxy that may have reopened, so it may or may not have the listener already.
        channel.removeReturnListener(returns);
        channel.addReturnListener(returns);
        channel.removeShutdownListener(returns);
        channel.addShutdownListener(returns);
        if (!returns.hasSends) {
            returns.exchanges.clear();
        }
        returns.exchanges.add(message.exchange());
        returns.hasSends = true;
        if (isCommittedAfterDatabase(channel)) {
            TransactionSynchronizationManager.registerSynchronization(new AfterDatabase(this, channel));
        }
    }

    /** Whether Spring will commit the channel when this thread's present transaction, and not an outer one, completes. */
    private static boolean isCommittedAfterDatabase(Channel channel) {
        if (!TransactionSynchronizationManager.isSynchronizationActive()) {
            return false;
        }
        return TransactionSynchronizationManager.getSynchronizations().stream()
                .filter(each -> each.getClass().getEnclosingClass() == ConnectionFactoryUtils.class)
                .anyMatch(each -> new DirectFieldAccessor(each).getPropertyValue("resourceHolder")
                                instanceof RabbitResourceHolder holder
                        && holder.containsChannel(channel));
    }

    /** A record, so that a transaction's set of synchronizations has it once. */
    private record AfterDatabase(CommitReturns returns, Channel channel) implements TransactionSynchronization {
        @Override
        public int getOrder() {
            return Ordered.HIGHEST_PRECEDENCE;
        }

        @Override
        public void afterCompletion(int status) {
            try {
                if (status == STATUS_COMMITTED) {
                    returns.commitSends(channel);
                }
            } catch (UnroutableException notKept) {
                // Spring would go on to acknowledge whatever is thrown here. Closing the channel requeues instead.
                ManagedConnection.closeQuietly(
                        channel instanceof ChannelProxy cached ? cached.getTargetChannel() : channel);
            }
        }
    }

    /**
     * Call when Spring is about to acknowledge and commit. Throws the {@link UnroutableException} of a message that came
     * back and cannot be kept, whose input must not be acknowledged.
     */
    void commitSends(@Nullable Channel channel) {
        Returns returns = channel == null ? null : byChannel.get(channel);
        if (channel == null || returns == null || !returns.hasSends) {
            return;
        }
        returns.hasSends = false;
        RabbitUtils.commitIfNecessary(channel);
        Wait.until(() -> returns.notKept.isEmpty() || obstacle != null, KEEP_LIMIT);
        UnroutableException notKept = returns.notKept.peek();
        if (notKept != null) {
            throw notKept;
        }
    }

    /** Makes the manager's commit throw for a returned message. */
    public void attachTo(RabbitTransactionManager manager) {
        if (!managers.add(manager)) {
            return;
        }
        manager.addListener(new TransactionExecutionListener() {
            @Override
            public void beforeCommit(TransactionExecution transaction) {
                // Forgets the returns of whoever had this cached channel before.
                var unused = takeFirstReturn(manager);
                commitSends(channelOf(manager));
            }

            @Override
            public void afterCommit(TransactionExecution transaction, @Nullable Throwable failure) {
                UnroutableException returned = takeFirstReturn(manager);
                // A container would answer an exception by rejecting the delivery that it has just acknowledged.
                if (returned != null && failure == null && ConsumerChannelRegistry.getConsumerChannel() == null) {
                    returned.fillInStackTrace();
                    throw returned;
                }
            }
        });
    }

    private @Nullable UnroutableException takeFirstReturn(RabbitTransactionManager manager) {
        Returns returns = byChannel.get(channelOf(manager));
        return returns == null ? null : returns.first.getAndSet(null);
    }

    private static @Nullable Channel channelOf(RabbitTransactionManager manager) {
        return TransactionSynchronizationManager.getResource(manager.getResourceFactory())
                        instanceof RabbitResourceHolder holder
                ? holder.getChannel()
                : null;
    }

    /** Never blocks. It tries until the application closes, and runs the action once the copy is confirmed. */
    private void keep(BrokerClient broker, OutboundMessage copy, Runnable kept) {
        unkept.incrementAndGet();
        threads.execute(() -> store(broker, copy, kept));
    }

    CompletableFuture<?> storeOnce(BrokerClient broker, OutboundMessage copy) {
        return declareQueue(broker)
                .thenComposeAsync(declared -> broker.publisher().publish(copy), threads);
    }

    CompletableFuture<?> declareQueue(BrokerClient broker) {
        broker.reconciler().want(List.of(queue));
        return broker.reconciler().start();
    }

    @SuppressWarnings("FutureReturnValueIgnored") // Both outcomes are handled.
    private void store(BrokerClient broker, OutboundMessage copy, Runnable kept) {
        storeOnce(broker, copy).whenComplete((returned, failure) -> {
            obstacle = failure;
            if (failure == null) {
                unkept.decrementAndGet();
                kept.run();
            } else if (!closed) {
                CompletableFuture.delayedExecutor(1, SECONDS, threads).execute(() -> store(broker, copy, kept));
            }
        });
    }

    /** Returns once all that came back is kept, or cannot be. */
    void awaitKept(Duration limit) {
        Wait.until(() -> unkept.get() == 0 || obstacle != null, limit);
    }

    void close() {
        closed = true;
        if (unkept.get() > 0) {
            log.error("{} message(s) whose sends failed could not be kept in the queue '{}'", unkept, QUEUE);
        }
    }

    /** Runs on the connection's reader thread, before the commit's answer is read. */
    private final class Returns implements ReturnListener, ShutdownListener {
        final AtomicReference<@Nullable UnroutableException> first = new AtomicReference<>();
        final Queue<UnroutableException> notKept = new ConcurrentLinkedQueue<>();
        final Set<String> exchanges = ConcurrentHashMap.newKeySet();
        volatile boolean hasSends;
        private final BrokerClient broker;

        Returns(BrokerClient broker) {
            this.broker = broker;
        }

        @Override
        public void shutdownCompleted(ShutdownSignalException cause) {
            if (!cause.isInitiatedByApplication()) {
                broker.declarer().forgetExchanges();
            }
            Refusal refusal = Refusal.in(cause);
            if (refusal != null && !refusal.isNotFound()) {
                exchanges.forEach(exchange -> rehearsals.suspect(broker, exchange));
            }
        }

        @Override
        public void handleReturn(
                int code, String text, String exchange, String routingKey, BasicProperties properties, byte[] body) {
            if (rules.allowsUnroutable(exchange)) {
                return;
            }
            UnroutableException returned = new UnroutableException(exchange, routingKey, properties.getMessageId());
            first.compareAndSet(null, returned);
            notKept.add(returned);
            keep(broker, copyOf(exchange, routingKey, properties, body), () -> notKept.remove(returned));
            threads.execute(() -> log.error(
                    "A message that Spring committed came back, and goes to the queue '{}'. {}",
                    QUEUE,
                    Text.oneLine(returned.getMessage())));
        }
    }

    /** Throws {@link RefusedException} if its properties cannot be encoded. */
    static OutboundMessage copyOf(SendRequest failed, PublishException cause) {
        BasicProperties properties =
                failed.properties().builder().messageId(cause.getMessageId()).build();
        return copyOf(failed.exchange(), failed.routingKey(), properties, failed.body());
    }

    /** The copy must not expire, nor go to the queues that its CC and BCC headers name. */
    static OutboundMessage copyOf(String exchange, String routingKey, BasicProperties properties, byte[] body) {
        Map<String, Object> headers = new HashMap<>(Headers.of(properties));
        headers.remove("CC");
        headers.remove("BCC");
        BasicProperties.Builder copy =
                properties.builder().expiration(null).userId(null).deliveryMode(OutboundMessage.PERSISTENT);
        BasicProperties bare = copy.headers(headers).build();
        headers.put("reliable-exchange", exchange);
        headers.put("reliable-routing-key", routingKey);
        try {
            return new OutboundMessage("", QUEUE, copy.headers(headers).build(), body, Routing.REQUIRED);
        } catch (RefusedException noRoomForTwoHeaders) {
            return new OutboundMessage("", QUEUE, bare, body, Routing.REQUIRED);
        }
    }
}
