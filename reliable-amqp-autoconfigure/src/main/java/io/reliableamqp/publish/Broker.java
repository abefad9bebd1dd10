package io.reliableamqp.publish;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.connection.Link;
import io.reliableamqp.connection.Sockets;
import io.reliableamqp.support.Aside;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Wait;
import io.reliableamqp.topology.Declaration;
import io.reliableamqp.topology.Declarer;
import io.reliableamqp.topology.Upkeep;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;

/** All that is kept per connection factory: its two connections, its topology, its publisher and their threads. */
public final class Broker implements AutoCloseable {

    private static final Duration ANSWER_TIME = Duration.ofSeconds(2);

    private final Scheduler timer = Scheduler.daemon("timer");
    private final Scheduler acks = Scheduler.daemon("acks");

    /** While the broker is down no connection thread exists, and an application that only listens would exit. */
    private final Scheduler control = Scheduler.keepingAlive("control");

    private final Sockets sockets;
    private final Link consuming;
    private final Link publishing;
    private final Declarer declarer;
    private final Upkeep upkeep;
    private final Publisher publisher;
    private final Vitals vitals;

    public Broker(ConnectionFactory factory, Duration timeout, boolean verifyOnly, Consumer<Declaration> created) {
        // An alarm stops the broker from reading a connection that publishes, its acks included.
        ConnectionFactory forPublishing = requireNonNullElse(factory.getPublisherConnectionFactory(), factory);
        sockets = new Sockets(factory, forPublishing);
        consuming = new Link("Receiving", factory, sockets);
        publishing = new Link("Sending", forPublishing, sockets);
        declarer = new Declarer(consuming, control, verifyOnly, created);
        upkeep = new Upkeep(declarer, control);
        publisher = new Publisher(publishing, timeout, upkeep, timer);
        vitals = new Vitals(publisher, publishing, timeout);
    }

    public Link consuming() {
        return consuming;
    }

    public Link publishing() {
        return publishing;
    }

    public Declarer declarer() {
        return declarer;
    }

    public Upkeep upkeep() {
        return upkeep;
    }

    public Publisher publisher() {
        return publisher;
    }

    public Vitals vitals() {
        return vitals;
    }

    /** For tasks that never block. */
    public Scheduler timer() {
        return timer;
    }

    /** For tasks that write acks to the consuming connection. */
    public Scheduler acks() {
        return acks;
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
        Wait.until(() -> vitals.unconfirmed() == 0, limit);
        CompletableFuture<Boolean> answered = CompletableFuture.supplyAsync(
                () -> publishing.canClose() && consuming.canClose(), task -> Aside.run("close", task));
        if (!Wait.finished(answered, ANSWER_TIME) || !answered.join()) {
            // Nothing may start to connect again in the moment before the factory closes.
            publishing.rest(ANSWER_TIME);
            consuming.rest(ANSWER_TIME);
            sockets.severAll();
        }
    }

    @Override
    public void close() {
        publisher.close();
        List.of(timer, acks, control).forEach(Scheduler::close);
    }
}
