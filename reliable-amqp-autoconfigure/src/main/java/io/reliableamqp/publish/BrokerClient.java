package io.reliableamqp.publish;

import io.reliableamqp.broker.ClientConnections;
import io.reliableamqp.broker.Declaration;
import io.reliableamqp.broker.Declarer;
import io.reliableamqp.broker.FactoryAccess;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.TopologyReconciler;
import io.reliableamqp.support.DaemonThread;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Wait;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;

/** All that is kept per connection factory: its two connections, its topology, its publisher and their threads. */
public final class BrokerClient implements AutoCloseable {

    private static final Duration CLOSE_TIMEOUT = Duration.ofSeconds(2);

    private final Scheduler timer = Scheduler.daemon("timer");

    /** While the broker is down no connection thread exists, and an application that only listens would exit. */
    private final Scheduler control = Scheduler.keepingAlive("control");

    private final ClientConnections connections;
    private final ManagedConnection consuming;
    private final ManagedConnection publishing;
    private final Declarer declarer;
    private final TopologyReconciler reconciler;
    private final Publisher publisher;
    private final PublisherHealth health;
    private final List<ReentrantLock> connectionLocks;

    public BrokerClient(
            ConnectionFactory factory, Duration timeout, boolean verifyOnly, Consumer<List<Declaration>> created) {
        connections = new ClientConnections();
        connectionLocks = FactoryAccess.connectionLocksOf(factory);
        consuming = ManagedConnection.receiving(factory, connections);
        publishing = ManagedConnection.sending(factory, connections);
        declarer = new Declarer(consuming, control, verifyOnly, created);
        reconciler = new TopologyReconciler(declarer, control);
        publisher = new Publisher(publishing, timeout, reconciler, timer);
        health = new PublisherHealth(publisher, publishing, timeout);
    }

    private BrokerClient(BrokerClient main) {
        connections = main.connections;
        connectionLocks = List.of();
        consuming = main.consuming.aside();
        publishing = main.publishing.aside();
        declarer = main.declarer.on(consuming, control);
        reconciler = new TopologyReconciler(declarer, control);
        publisher = main.publisher.on(publishing, reconciler, timer);
        health = main.health;
    }

    /** For one message, on connections that need nothing of this thread. Close it. */
    public BrokerClient aside(OutboundMessage message) {
        BrokerClient aside = new BrokerClient(this);
        aside.reconciler.want(reconciler.neededFor(message.exchange(), message.routingKey()));
        return aside;
    }

    public ManagedConnection consuming() {
        return consuming;
    }

    public ManagedConnection publishing() {
        return publishing;
    }

    public Declarer declarer() {
        return declarer;
    }

    public TopologyReconciler reconciler() {
        return reconciler;
    }

    public Publisher publisher() {
        return publisher;
    }

    public PublisherHealth health() {
        return health;
    }

    /** A connection's callbacks hold up its reader, or the making of a connection, and so may hold up a confirm. */
    public boolean isInConnectionCallback() {
        return isMakingConnection() || connections.callsListenersOnThisThread();
    }

    /** Whether this thread may wait for a confirm, though it is in a connection's callback. */
    public boolean canConfirmForThisThread() {
        return !isMakingConnection() && publishing.isReadByAnotherThread();
    }

    /** Whether it is connected for sending, and no connection of its factory is blocked. */
    public boolean isSound() {
        return canConfirmForThisThread() && canSend() && !isSpringsConnectionBlocked();
    }

    /** False during an outage or an alarm. */
    public boolean canSend() {
        return publishing.outage() == null;
    }

    private boolean isMakingConnection() {
        for (ReentrantLock lock : connectionLocks) {
            if (lock.isHeldByCurrentThread()) {
                return true;
            }
        }
        return false;
    }

    /** Whether the application has published on Spring's own connection during an alarm. */
    public boolean isSpringsConnectionBlocked() {
        return !connections.blocked(connection -> !publishing.uses(connection)).isEmpty();
    }

    /** The room for one message's properties and headers in the frames that were negotiated. Never blocks. */
    public int maxPropertiesBytes() {
        int frameBytes = Math.min(publishing.frameMax(), consuming.frameMax());
        return Math.min(frameBytes - OutboundMessage.BROKER_HEADERS_BYTES, OutboundMessage.MAX_PROPERTIES_BYTES);
    }

    /** For tasks that never block. */
    public Scheduler timer() {
        return timer;
    }

    /** For tasks that wait for the broker's answer on the consuming connection. */
    public Scheduler control() {
        return control;
    }

    /**
     * Lets unconfirmed sends finish. Then, if the broker does not answer, cuts the sockets, so that the connection
     * factory does not hang when it closes them. It can be used again afterwards.
     */
    public void quiesce(Duration limit) {
        Wait.until(() -> health.unconfirmed() == 0, limit);
        CompletableFuture<Boolean> answered = CompletableFuture.supplyAsync(
                () -> publishing.canClose() && consuming.canClose(), task -> DaemonThread.run("close", task));
        if (!Wait.finished(answered, CLOSE_TIMEOUT) || !answered.join()) {
            // Nothing may start to connect again in the moment before the factory closes.
            publishing.suspend(CLOSE_TIMEOUT);
            consuming.suspend(CLOSE_TIMEOUT);
            connections.cutAll("the application stops, and the broker does not answer");
        }
        cutSpringsBlockedConnections();
        consuming.closeUnshared();
    }

    /** For when the application stops. The sending one is spared, because its sends may yet be confirmed. */
    public void cutSpringsBlockedConnections() {
        connections.cutBlocked(connection -> !publishing.uses(connection));
    }

    /** So that nothing which their consumers hold is settled. */
    public void cutSpringsConnections() {
        connections.cutEach(
                connection -> !publishing.uses(connection) && !consuming.uses(connection),
                "the application stops, and a consumer's send is unconfirmed");
    }

    @Override
    public void close() {
        publisher.close();
        List.of(timer, control).forEach(Scheduler::close);
        List.of(publishing, consuming).forEach(ManagedConnection::closeIfAside);
    }
}
