package io.reliableamqp.broker;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import io.reliableamqp.support.Backoff;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.LongPredicate;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Creates what is missing on one broker, and uses what exists as it is. Declaring happens on the control thread.
 */
public final class Declarer {

    private static final Logger log = LoggerFactory.getLogger(Declarer.class);
    private static final Backoff RETRY = new Backoff(Duration.ofSeconds(2), Duration.ofMinutes(1));
    private static final int REMEMBERED_EXCHANGES = 10_000;

    /** Less than the two heartbeats after which the client gives a dead connection up. */
    private static final Duration SILENCE = Duration.ofSeconds(20);

    /** A refusal that closed a connection, and when to ask again, by {@link System#nanoTime()}. */
    private record FatalRefusal(Refusal refusal, int count, long nextAttempt) {}

    private final ManagedConnection connection;
    private final Scheduler control;
    private final boolean verifyOnly;
    private final Consumer<List<Declaration>> created;
    private final Set<Declaration> seen = ConcurrentHashMap.newKeySet();
    private final Map<Declaration, String> problems = new ConcurrentHashMap<>();
    private final Map<String, Long> queuesCreatedAt = new ConcurrentHashMap<>();
    private final AtomicInteger openInspections = new AtomicInteger();
    private volatile long lastAsked;
    private final Differences differences = new Differences();
    private final Map<Declaration, FatalRefusal> fatalRefusals = new HashMap<>();
    private final Set<String> foundExchanges = ConcurrentHashMap.newKeySet();
    private @Nullable Channel channel;

    /**
     * @param verifyOnly declare nothing, and log what is needed
     * @param created told of the queues and exchanges that were, or may have been, created anew
     */
    public Declarer(
            ManagedConnection connection, Scheduler control, boolean verifyOnly, Consumer<List<Declaration>> created) {
        this.connection = connection;
        this.control = control;
        this.verifyOnly = verifyOnly;
        this.created = created;
    }

    /** One like this, for another connection. What it creates is still reported on this one's thread, where that may block. */
    public Declarer on(ManagedConnection other, Scheduler itsControl) {
        Declarer twin =
                new Declarer(other, itsControl, verifyOnly, made -> control.execute(() -> created.accept(made)));
        twin.seen.addAll(seen);
        return twin;
    }

    /** Call on the control thread. What the broker refuses is logged and left out; only an outage throws. */
    public void declare(List<Declaration> declarations) throws IOException {
        List<String> newProblems = new ArrayList<>();
        for (Declaration each : declarations.stream()
                .sorted(Comparator.comparing(Declaration.OfBinding.class::isInstance))
                .toList()) {
            String misfit = each instanceof Declaration.OfBinding binding ? differences.misfit(binding) : null;
            String problem = misfit == null ? ensure(each) : null;
            if (misfit != null) {
                // Trying again would change nothing.
                seen.add(each);
                if (problems.put(each, misfit) == null) {
                    log.error("Left out the {}: {}", each.describe(), misfit);
                }
            } else if (problem == null) {
                problems.remove(each);
                seen.add(each);
            } else if (!problem.equals(problems.put(each, problem))) {
                newProblems.add(each.describe() + ": " + problem);
            }
        }
        if (!newProblems.isEmpty()) {
            log.error("An administrator must create:\n  {}", String.join("\n  ", newProblems));
        }
    }

    private @Nullable String ensure(Declaration declaration) throws IOException {
        Refusal absent = attempt(channel(), declaration::find);
        if (absent == null && seen.contains(declaration) && isKnownToBeQuorum(declaration)) {
            // A quorum queue is still found while it is being deleted, and comparing it would make it anew unnoticed.
            absent = attempt(channel(), declaration::find);
        }
        boolean missing = absent != null && absent.isNotFound();
        if (verifyOnly) {
            // RabbitMQ 4.3 will not say whether a queue exists to a user who has no permission on it.
            boolean unknown = declaration instanceof Declaration.OfBinding || (absent != null && !missing);
            if (unknown && !seen.contains(declaration)) {
                log.info("Cannot be verified, and must exist: {}", declaration.describe());
            }
            return missing ? "it is missing, and reliable-amqp.topology.mode is verify" : null;
        }
        if (missing || declaration instanceof Declaration.OfBinding) {
            Refusal refusal = create(declaration);
            if (refusal != null) {
                return Text.oneLine(refusal.text()) + declaration.remedyFor(refusal);
            }
        } else if (absent == null && (!seen.contains(declaration) || isKnownToBeQuorum(declaration))) {
            // Listeners rely on the type, and someone may have replaced the queue by a classic one.
            compare(declaration);
        }
        if (missing) {
            noteCreated(declaration);
            created.accept(List.of(declaration));
        }
        return null;
    }

    private void noteCreated(Declaration declaration) {
        if (seen.contains(declaration)) {
            log.error("The {} was deleted, with all it held, and has been declared again", declaration.describe());
        }
        differences.recordNone(declaration);
        if (declaration instanceof Declaration.OfQueue queue) {
            queuesCreatedAt.put(queue.name(), System.nanoTime());
        }
    }

    /**
     * For a thread that the control thread may be waiting for, so on a connection of its own. It leaves refusals for
     * {@link #declare} to report.
     */
    public void createMissing(List<Declaration> queuesAndExchanges) {
        Connection own = verifyOnly || queuesAndExchanges.isEmpty() ? null : connection.connectUnshared();
        if (own == null) {
            return;
        }
        List<Declaration> made = new ArrayList<>();
        try {
            Channel asking = own.createChannel();
            for (Declaration each : queuesAndExchanges) {
                Refusal absent = attempt(asking, each::find);
                asking = absent == null ? asking : own.createChannel();
                if (absent != null && absent.isNotFound()) {
                    if (attempt(asking, each::create) == null) {
                        noteCreated(each);
                        made.add(each);
                    } else {
                        asking = own.createChannel();
                    }
                }
            }
        } catch (IOException | RuntimeException e) {
            log.debug("Could not declare ahead of Spring's admin", e);
        } finally {
            own.abort(FactoryAccess.CLOSE_MILLIS);
        }
        if (!made.isEmpty()) {
            control.execute(() -> created.accept(made));
        }
    }

    /** Call on the control thread. */
    void reportAsCreated(List<Declaration> queues) {
        created.accept(queues);
    }

    /** Declaring what exists changes nothing, and the refusal names the first difference. */
    private void compare(Declaration existing) throws IOException {
        Refusal refusal = create(existing);
        if (refusal == null) {
            differences.recordNone(existing);
        } else if (refusal.code() == AMQP.PRECONDITION_FAILED) {
            differences.record(existing, refusal.text());
        }
    }

    /**
     * The broker's refusal for an existing queue or exchange that differs from ours, which names only the first
     * difference. Empty if it is known to be equal, and null if that is unknown.
     */
    public @Nullable String difference(Declaration declaration) {
        return differences.of(declaration);
    }

    /** Whether the broker said that the existing queue or exchange differs from ours in this, such as {@code type}. */
    public boolean differsIn(Declaration declaration, String property) {
        return differences.differsIn(declaration, property);
    }

    /** True only for a quorum queue that was made here, or that the broker found equal to ours. */
    public boolean isKnownToBeQuorum(Declaration declaration) {
        return declaration instanceof Declaration.OfQueue queue && queue.isQuorum() && differences.hasNone(queue);
    }

    /** Call on the control thread. */
    void forget(Declaration declaration) {
        seen.remove(declaration);
        problems.remove(declaration);
        differences.forget(declaration);
        fatalRefusals.remove(declaration);
        if (declaration instanceof Declaration.OfQueue queue) {
            queuesCreatedAt.remove(queue.name());
        }
    }

    boolean hasSeen(Declaration declaration) {
        return seen.contains(declaration);
    }

    boolean onlyVerifies() {
        return verifyOnly;
    }

    /** What could not be declared, and why. */
    public Map<Declaration, String> problems() {
        return Map.copyOf(problems);
    }

    /**
     * What keeps messages from a queue's consumer, if anything is known to.
     *
     * @param receivedSince whether a message has come since that {@link System#nanoTime()}
     */
    public @Nullable String whyNothingComes(String queue, LongPredicate receivedSince) {
        long longAgo = System.nanoTime() - SILENCE.toNanos();
        // The connection is left open. It may be busy with a large body, which a new one would begin again.
        if (openInspections.get() > 0 && lastAsked - longAgo < 0 && !receivedSince.test(longAgo)) {
            return "the broker does not answer. A dead connection is replaced after two heartbeats (spring.rabbitmq.requested-heartbeat)";
        }
        // Someone else may have bound an older queue, or this one by hand, and AMQP cannot look a binding up.
        Long createdAt = queuesCreatedAt.get(queue);
        if (createdAt == null || receivedSince.test(createdAt)) {
            return null;
        }
        return problems.entrySet().stream()
                .filter(each -> each.getKey() instanceof Declaration.OfBinding binding
                        && binding.queue().equals(queue))
                .map(each -> "its new queue lacks the " + each.getKey().describe() + ": " + each.getValue())
                .findFirst()
                .orElse(null);
    }

    /** A queue's ready messages and consumers; null if the broker will not say. */
    public CompletableFuture<AMQP.Queue.@Nullable DeclareOk> inspect(String queue) {
        if (openInspections.get() == 0) {
            lastAsked = System.nanoTime();
        }
        openInspections.incrementAndGet();
        return CompletableFuture.supplyAsync(
                () -> {
                    try {
                        return channel().queueDeclarePassive(queue);
                    } catch (IOException | RuntimeException e) {
                        channel = null;
                        return null;
                    } finally {
                        openInspections.decrementAndGet();
                    }
                },
                control);
    }

    /** Asks on the caller's thread, until the exchange has been found once. False if the broker will not say. */
    public boolean lacksExchange(String name) {
        if (name.isEmpty() || foundExchanges.contains(name)) {
            return false;
        }
        Channel asked = null;
        try {
            asked = connection.openChannel();
            asked.exchangeDeclarePassive(name);
        } catch (IOException | RuntimeException e) {
            Refusal refusal = Refusal.in(e);
            if (refusal == null || refusal.isNotFound()) {
                return refusal != null;
            }
        } finally {
            ManagedConnection.closeQuietly(asked);
        }
        if (foundExchanges.size() >= REMEMBERED_EXCHANGES) {
            forgetExchanges();
        }
        foundExchanges.add(name);
        return false;
    }

    /** Call when one of those that were found may have been deleted. */
    public void forgetExchanges() {
        foundExchanges.clear();
    }

    /** What the broker may refuse by closing the connection is tried on another connection than the listeners'. */
    private @Nullable Refusal create(Declaration declaration) throws IOException {
        FatalRefusal earlier = fatalRefusals.get(declaration);
        if (earlier != null && System.nanoTime() - earlier.nextAttempt() < 0) {
            return earlier.refusal();
        }
        Connection unshared = earlier != null || declaration.mayCloseConnection() ? connection.connectUnshared() : null;
        if (earlier != null && unshared == null) {
            return remember(declaration, earlier.refusal());
        }
        try {
            Refusal refusal = attempt(unshared == null ? channel() : unshared.createChannel(), declaration::create);
            fatalRefusals.remove(declaration);
            return refusal;
        } catch (IOException e) {
            Refusal fatal = Refusal.closingConnection(e);
            if (fatal == null) {
                throw e;
            }
            return remember(declaration, fatal);
        } finally {
            if (unshared != null) {
                unshared.abort(FactoryAccess.CLOSE_MILLIS);
            }
        }
    }

    private Refusal remember(Declaration declaration, Refusal fatal) {
        FatalRefusal earlier = fatalRefusals.get(declaration);
        int count = earlier == null ? 1 : earlier.count() + 1;
        long nextAttempt = System.nanoTime() + RETRY.after(count).toNanos();
        fatalRefusals.put(declaration, new FatalRefusal(fatal, count, nextAttempt));
        return fatal;
    }

    /** Returns the refusal that closed the channel, or null if the call succeeded. */
    private @Nullable Refusal attempt(Channel used, Call call) throws IOException {
        try {
            call.on(used);
            return null;
        } catch (IOException e) {
            if (used.equals(channel)) {
                // After a failed write the channel may be open, and still waiting for an answer that never comes.
                channel = null;
            }
            Refusal refusal = Refusal.in(e);
            if (refusal == null) {
                throw e;
            }
            return refusal;
        }
    }

    private Channel channel() throws IOException {
        lastAsked = System.nanoTime();
        if (channel == null || !channel.isOpen()) {
            channel = connection.openChannel();
        }
        return channel;
    }

    private interface Call {
        void on(Channel channel) throws IOException;
    }
}
