package io.reliableamqp.publish;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ShutdownSignalException;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.TopologyReconciler;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.net.Socket;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The one thread that writes to the publishing connection, so that no caller can be stuck in a socket. */
final class Writer {

    private static final Logger log = LoggerFactory.getLogger(Writer.class);
    private static final Duration IDLE = Duration.ofSeconds(30);
    private static final Duration RETRY = Duration.ofMillis(50);

    /** Well under the broker's default of 2,047 channels a connection. */
    private static final int MANY_ROUTES = 1000;

    private final ManagedConnection link;
    private final ConfirmHandler answers;
    private final Runnable onNewConnection;
    private final BlockingQueue<Runnable> tasks = new LinkedBlockingQueue<>();
    private final Map<String, PublishChannel> routes = new HashMap<>();
    private final PublishChannel transactions;
    private final Set<PublishChannel> ready = new LinkedHashSet<>();
    private final Thread thread = new Thread(this::work, "reliable-amqp-writer");
    private final AtomicBoolean started = new AtomicBoolean();
    private volatile boolean closed;
    private @Nullable Connection connection;
    private @Nullable Socket socket;
    private long lastTidied = System.nanoTime();

    Writer(ManagedConnection link, Duration timeout, TopologyReconciler reconciler, Scheduler timer) {
        this.link = link;
        this.answers = new ConfirmHandler(timeout, reconciler, timer, this::submit);
        // After a start without the broker, a message must not overtake the bindings that it needs.
        this.onNewConnection = () -> Wait.finished(reconciler.catchUp(), timeout.dividedBy(2));
        this.transactions = new PublishChannel(true, this, answers);
        thread.setDaemon(true);
    }

    ConfirmHandler answers() {
        return answers;
    }

    void submit(PendingSend send) {
        tasks.add(() -> enqueue(send));
        if (!started.get() && started.compareAndSet(false, true)) {
            thread.start();
        }
    }

    /** Runs the task on the writer thread, and then writes what the route has waiting. */
    void run(PublishChannel route, Runnable task) {
        tasks.add(() -> {
            task.run();
            ready.add(route);
        });
    }

    private void enqueue(PendingSend send) {
        List<OutboundMessage> messages = send.remaining();
        if (!messages.isEmpty()) {
            PublishChannel route = send.transactional
                    ? transactions
                    : routes.computeIfAbsent(
                            messages.get(0).exchange(), exchange -> new PublishChannel(false, this, answers));
            route.add(send);
            ready.add(route);
        }
    }

    private void work() {
        List<Runnable> batch = new ArrayList<>();
        while (!closed) {
            try {
                boolean healthy = ready.isEmpty() && link.outage() == null;
                Runnable first = tasks.poll((healthy ? Duration.ofSeconds(1) : RETRY).toNanos(), NANOSECONDS);
                if (first != null) {
                    batch.add(first);
                    tasks.drainTo(batch);
                    batch.forEach(Runnable::run);
                }
                tidy();
                write();
            } catch (InterruptedException e) {
                return;
            } catch (IOException | ShutdownSignalException e) {
                log.debug("Could not write; the sends wait for the next connection", e);
            } catch (RuntimeException | Error e) {
                log.error("The writer failed, and goes on", e);
            } finally {
                batch.clear();
            }
        }
    }

    private void write() throws IOException {
        ready.removeIf(route -> !route.hasWork());
        // During an outage sends are turned away, so its end has to be looked for.
        if (ready.isEmpty() && link.outage() == null) {
            return;
        }
        Connection current = link.connect();
        if (!current.equals(connection)) {
            connection = current;
            socket = link.socketOf(current);
            answers.heard();
            onNewConnection.run();
        }
        IOException failure = null;
        try (TcpBatching burst = new TcpBatching(
                socket, ready.stream().mapToInt(PublishChannel::writable).sum())) {
            for (Iterator<PublishChannel> each = ready.iterator(); each.hasNext(); ) {
                try {
                    each.next().write(link, burst);
                    each.remove();
                } catch (IOException e) {
                    // A route that can get no channel must not hold up those that have one.
                    failure = e;
                }
            }
        }
        if (failure != null) {
            throw failure;
        }
    }

    private void tidy() {
        boolean crowded = routes.size() > MANY_ROUTES;
        if (System.nanoTime() - lastTidied > (crowded ? RETRY : IDLE).toNanos()) {
            routes.values().removeIf(route -> route.closeIfIdle(crowded ? Duration.ZERO : IDLE));
            lastTidied = System.nanoTime();
        }
    }

    void close() {
        closed = true;
        thread.interrupt();
    }
}
