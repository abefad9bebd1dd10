package io.reliableamqp.listen;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import io.reliableamqp.broker.Declaration;
import io.reliableamqp.broker.Declarer;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.QueueTraits;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Makes a listener's queues ready, finds out what they are, and opens a channel. Call it on the broker's control thread. */
final class QueueOpener {
    private static final Logger log = LoggerFactory.getLogger(QueueOpener.class);

    record Opened(Channel channel, QueueTraits traits, CancelNotice notice) {}

    private final ListenerSettings settings;
    private final List<Declaration> topology;
    private final BrokerClient broker;

    /** Each question costs a line in the broker's log, so the answer is kept while the queue differs in the same way. */
    private @Nullable Discovered discovered;

    private record Discovered(String difference, QueueTraits traits) {}

    private final AtomicBoolean leftUnwatched = new AtomicBoolean();
    private volatile boolean revealedAsQuorum;
    private volatile @Nullable String limitWarning;
    private volatile boolean suspectsRefused;
    private volatile @Nullable String suspectsWarning;

    /** @param topology what the listener needs on the broker, its own queue first */
    QueueOpener(ListenerSettings settings, List<Declaration> topology, BrokerClient broker) {
        this.settings = settings;
        this.topology = topology;
        this.broker = broker;
    }

    Opened open() throws IOException {
        broker.reconciler().declare(topology);
        if (leftUnwatched.getAndSet(false)) {
            broker.reconciler().mayHaveBeenReplaced(topology.get(0));
        }
        QueueTraits traits = traits();
        Channel channel = broker.consuming().openChannel();
        CancelNotice notice =
                CancelNotice.of(channel, revealedAsQuorum || broker.declarer().isKnownToBeQuorum(topology.get(0)));
        revealedAsQuorum = false;
        warnOfLimit(traits, channel);
        return new Opened(channel, traits, notice);
    }

    private QueueTraits traits() throws IOException {
        Declaration.OfQueue ours = (Declaration.OfQueue) topology.get(0);
        boolean hasSuspectQueue = mayReadSuspects()
                && broker.declarer().problems().keySet().stream()
                        .noneMatch(each -> each instanceof Declaration.OfQueue missing
                                && missing.name().equals(settings.queues().suspects()));
        String difference = broker.declarer().difference(ours);
        if (difference == null) {
            return QueueTraits.assumed(ours, hasSuspectQueue);
        }
        if (discovered == null
                || !discovered.difference.equals(difference)
                || discovered.traits.hasSuspectQueue() != hasSuspectQueue) {
            discovered = new Discovered(
                    difference, QueueTraits.discover(ours, difference, hasSuspectQueue, broker.consuming()));
            if (ours.hasSingleActiveConsumer() && discovered.traits.consumers() == QueueTraits.Consumers.SHARED) {
                log.warn(
                        "The existing queue '{}' has no single active consumer. Without one, order holds only while one instance listens.",
                        Text.oneLine(ours.name()));
            }
        }
        return discovered.traits;
    }

    /** On any thread. With no consumer on it, the queue can be replaced unnoticed. */
    void consumerEnded() {
        leftUnwatched.set(true);
    }

    void suspectsRefused() {
        suspectsRefused = true;
    }

    /** A refused fetch closes the listener's channel, so the next one is tried on a channel that holds nothing. */
    private boolean mayReadSuspects() throws IOException {
        if (!suspectsRefused) {
            return true;
        }
        Channel channel = broker.consuming().openChannel();
        try {
            channel.basicGet(settings.queues().suspects(), false);
            suspectsRefused = false;
            suspectsWarning = null;
        } catch (IOException e) {
            Refusal refusal = Refusal.in(e);
            if (refusal == null) {
                throw e;
            }
            suspectsWarning =
                    "Its suspect queue cannot be read, so neither a crash loop nor a delivery limit is guarded against. Create it or grant the right, and then pause and resume the listener: "
                            + Text.oneLine(refusal.text());
        } finally {
            ManagedConnection.closeQuietly(channel);
        }
        return !suspectsRefused;
    }

    @Nullable
    String suspectsWarning() {
        return suspectsWarning;
    }

    private void warnOfLimit(QueueTraits traits, Channel channel) {
        String warning = traits.limitWarning(Text.oneLine(settings.queues().work()), CancelNotice.isRabbitMq3(channel));
        if (warning != null && !warning.equals(limitWarning)) {
            log.warn("{}", warning);
        }
        limitWarning = warning;
    }

    /** Returns whether the failure of a consume shows that the next one, with other arguments, will succeed. */
    boolean learnFrom(Exception failure) {
        revealedAsQuorum = CancelNotice.revealsQuorumQueue(failure);
        return revealedAsQuorum;
    }

    /** Any thread may call it. */
    CompletableFuture<QueueCounts> inspect() {
        Declarer declarer = broker.declarer();
        return declarer.inspect(settings.queues().work())
                .thenCombine(declarer.inspect(settings.queues().suspects()), QueueOpener::countsOf);
    }

    private static QueueCounts countsOf(AMQP.Queue.@Nullable DeclareOk work, AMQP.Queue.@Nullable DeclareOk suspects) {
        return new QueueCounts(
                work == null ? 0 : work.getMessageCount(),
                work == null ? 0 : work.getConsumerCount(),
                suspects == null ? 0 : suspects.getMessageCount(),
                suspects == null ? 0 : suspects.getConsumerCount());
    }

    @Nullable
    String limitWarning() {
        return limitWarning;
    }
}
