package io.reliableamqp.broker;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.support.Scheduler;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Remembers what the application wants on one broker, and has it declared: at the start, after an outage, and when a
 * send finds it gone.
 */
public final class TopologyReconciler {
    private static final Logger log = LoggerFactory.getLogger(TopologyReconciler.class);
    private static final Duration RETRY_PAUSE = Duration.ofSeconds(2);
    private static final Duration CONNECT_PAUSE = Duration.ofMillis(100);
    private static final int CONNECT_TRIES = 50;
    /** About a second's work, if they are new quorum queues. */
    private static final int QUEUES_IN_ONE_TURN = 50;

    private final Declarer declarer;
    private final Scheduler control;
    /** By how many each is wanted. Guarded by itself. */
    private final Map<Declaration, Integer> claims = new LinkedHashMap<>();

    private volatile List<Declaration> wanted = List.of();
    private final Map<List<Declaration>, List<Runnable>> repairs = new HashMap<>();
    private final List<Declaration> perhapsReplaced = new ArrayList<>();
    private boolean retryScheduled;
    private CompletableFuture<?> lastTurn = CompletableFuture.completedFuture(null);

    public TopologyReconciler(Declarer declarer, Scheduler control) {
        this.declarer = declarer;
        this.control = control;
    }

    public void want(Collection<Declaration> declarations) {
        synchronized (claims) {
            declarations.forEach(each -> claims.merge(each, 1, Integer::sum));
            wanted = List.copyOf(claims.keySet());
        }
    }

    public List<Declaration> wanted() {
        return wanted;
    }

    /** Undoes one {@link #want}. What nobody wants any more stays on the broker, and is not declared again. */
    public void release(Collection<Declaration> declarations) {
        synchronized (claims) {
            declarations.forEach(each -> claims.computeIfPresent(each, (key, count) -> count > 1 ? count - 1 : null));
            wanted = List.copyOf(claims.keySet());
        }
        control.execute(() ->
                declarations.stream().filter(each -> !wanted.contains(each)).forEach(declarer::forget));
    }

    /**
     * Runs such tasks on the control thread in their order, and lets its other work go between them. A send that waits
     * for a repair would otherwise be behind all that hundreds of listeners have to declare.
     */
    public synchronized void inTurn(Runnable task) {
        lastTurn = lastTurn.whenCompleteAsync((done, failure) -> task.run(), control);
    }

    /** Call on the control thread. Each binding of a hash exchange moves keys, so all of them are made together. */
    public void declare(List<Declaration> ofListener) throws IOException {
        for (Declaration each : ofListener) {
            if (each instanceof Declaration.OfExchange exchange
                    && exchange.type().endsWith("-hash")
                    && !ofListener.stream()
                            .filter(Declaration.OfBinding.class::isInstance)
                            .allMatch(declarer::hasSeen)) {
                declarer.declare(neededFor(exchange.name(), ""));
            }
        }
        declarer.declare(ofListener);
    }

    /**
     * Call on the control thread, for a queue whose consumer had ended. One that was deleted and made again looks
     * like the old one, but has lost its bindings. Listeners that are waiting for their turn share one repair.
     */
    public void mayHaveBeenReplaced(Declaration queue) {
        if (perhapsReplaced.isEmpty()) {
            inTurn(() -> {
                List<Declaration> queues = List.copyOf(perhapsReplaced);
                perhapsReplaced.clear();
                declarer.reportAsCreated(queues);
            });
        }
        perhapsReplaced.add(queue);
    }

    /** Declares all that was never declared, and goes on trying. The future completes after one attempt. */
    public CompletableFuture<Void> start() {
        if (unseen().isEmpty()) {
            return CompletableFuture.completedFuture(null);
        }
        declareLeadingQueuesInTurns();
        return CompletableFuture.runAsync(this::declareUnseen, this::inTurn);
    }

    /** For when the broker is known to be up: the future waits for an attempt that reaches it. */
    public CompletableFuture<Void> catchUp() {
        if (unseen().isEmpty()) {
            return CompletableFuture.completedFuture(null);
        }
        CompletableFuture<Void> done = new CompletableFuture<>();
        declareLeadingQueuesInTurns();
        inTurn(() -> declareOnceConnected(unseen(), CONNECT_TRIES, () -> done.complete(null)));
        return done;
    }

    private void declareLeadingQueuesInTurns() {
        List<Declaration> queues =
                unseen().stream().filter(Declaration.OfQueue.class::isInstance).toList();
        for (int end = QUEUES_IN_ONE_TURN; end < queues.size(); end += QUEUES_IN_ONE_TURN) {
            List<Declaration> some = queues.subList(end - QUEUES_IN_ONE_TURN, end);
            inTurn(() -> declareQuietly(unseen().stream().filter(some::contains).toList()));
        }
    }

    private List<Declaration> unseen() {
        return wanted.stream().filter(each -> !declarer.hasSeen(each)).toList();
    }

    /** After an outage the sending connection may be back while ours still waits for its next attempt. */
    private void declareOnceConnected(List<Declaration> declarations, int tries, Runnable then) {
        if (declareQuietly(declarations) || tries == 1) {
            then.run();
        } else {
            control.after(CONNECT_PAUSE, () -> declareOnceConnected(declarations, tries - 1, then));
        }
    }

    private void declareUnseen() {
        declareQuietly(unseen());
        if (!unseen().isEmpty() && !retryScheduled) {
            retryScheduled = true;
            control.after(RETRY_PAUSE, () -> {
                retryScheduled = false;
                declareUnseen();
            });
        }
    }

    /**
     * Declares again what a message sent this way needs, and then runs the action. Actions run in the order given.
     *
     * @return false, having done nothing, if none of it is ours
     */
    public boolean repair(String exchange, String routingKey, Runnable then) {
        List<Declaration> needed = neededFor(exchange, routingKey);
        if (needed.isEmpty() || declarer.onlyVerifies()) {
            return false;
        }
        synchronized (repairs) {
            if (!repairs.containsKey(needed)) {
                control.execute(() -> runRepair(needed));
            }
            repairs.computeIfAbsent(needed, key -> new ArrayList<>()).add(then);
        }
        return true;
    }

    /** What a message sent this way may need and could not be declared, with the reason; null if there is nothing. */
    public @Nullable String obstacleFor(String exchange, String routingKey) {
        Map<Declaration, String> problems = declarer.problems();
        return neededFor(exchange, routingKey).stream()
                .filter(problems::containsKey)
                // A binding fails because its queue or exchange is missing, so those tell more.
                .min(Comparator.comparing(Declaration.OfBinding.class::isInstance))
                .map(each -> "The " + each.describe() + " could not be declared: " + problems.get(each))
                .orElse(null);
    }

    public List<Declaration> neededFor(String exchange, String routingKey) {
        Set<String> boundQueues = wanted.stream()
                .flatMap(each -> each instanceof Declaration.OfBinding binding && each.serves(exchange, routingKey)
                        ? Stream.of(binding.queue())
                        : Stream.empty())
                .collect(Collectors.toSet());
        return wanted.stream()
                .filter(each -> each.serves(exchange, routingKey)
                        || (each instanceof Declaration.OfQueue queue && boundQueues.contains(queue.name())))
                .toList();
    }

    private void runRepair(List<Declaration> needed) {
        List<Runnable> actions;
        synchronized (repairs) {
            actions = requireNonNull(repairs.remove(needed));
        }
        declareOnceConnected(needed, CONNECT_TRIES, () -> actions.forEach(Runnable::run));
    }

    /** Returns whether it reached the broker. */
    private boolean declareQuietly(List<Declaration> declarations) {
        try {
            declarer.declare(declarations);
            return true;
        } catch (IOException | RuntimeException e) {
            log.debug("Could not reach the broker to declare", e);
            return false;
        }
    }
}
