package io.reliableamqp.topology;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import io.reliableamqp.connection.Link;
import io.reliableamqp.connection.Refusal;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArraySet;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Creates what is missing on one broker, and uses what exists as it is. All talk with the broker happens on the control
 * thread.
 */
public final class Declarer {

    private static final Logger log = LoggerFactory.getLogger(Declarer.class);
    private static final Duration PAUSE = Duration.ofSeconds(2);
    private static final Duration CONNECT_PAUSE = Duration.ofMillis(100);
    private static final int CONNECT_TRIES = 50;

    private final Link link;
    private final Scheduler control;
    private final boolean verifyOnly;
    private final Consumer<Declaration> created;
    private final Set<Declaration> wanted = new CopyOnWriteArraySet<>();
    private final Set<Declaration> seen = ConcurrentHashMap.newKeySet();
    private final Map<Declaration, String> problems = new ConcurrentHashMap<>();
    private final Differences differences = new Differences();
    private final Map<List<Declaration>, List<Runnable>> repairs = new HashMap<>();
    private @Nullable Channel channel;
    private boolean retryScheduled;

    /**
     * @param verifyOnly declare nothing, and log what is needed
     * @param created told of each queue and exchange that had to be created
     */
    public Declarer(Link link, Scheduler control, boolean verifyOnly, Consumer<Declaration> created) {
        this.link = link;
        this.control = control;
        this.verifyOnly = verifyOnly;
        this.created = created;
    }

    public void want(Collection<Declaration> declarations) {
        wanted.addAll(declarations);
    }

    /** Declares all that was never declared, and goes on trying. The future completes after one attempt. */
    public CompletableFuture<Void> start() {
        return unseen().isEmpty()
                ? CompletableFuture.completedFuture(null)
                : CompletableFuture.runAsync(this::declareUnseen, control);
    }

    /** For when the broker is known to be up: the future waits for an attempt that reaches it. */
    public CompletableFuture<Void> catchUp() {
        if (unseen().isEmpty()) {
            return CompletableFuture.completedFuture(null);
        }
        CompletableFuture<Void> done = new CompletableFuture<>();
        control.execute(() -> declareOnceConnected(unseen(), CONNECT_TRIES, () -> done.complete(null)));
        return done;
    }

    private List<Declaration> unseen() {
        return wanted.stream().filter(each -> !seen.contains(each)).toList();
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
        if (!seen.containsAll(wanted) && !retryScheduled) {
            retryScheduled = true;
            control.after(PAUSE, () -> {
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
        if (needed.isEmpty() || verifyOnly) {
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

    private List<Declaration> neededFor(String exchange, String routingKey) {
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
            declare(declarations);
            return true;
        } catch (IOException | RuntimeException e) {
            log.debug("Could not reach the broker to declare", e);
            return false;
        }
    }

    /** Call on the control thread. What the broker refuses is logged and left out; only an outage throws. */
    public void declare(List<Declaration> declarations) throws IOException {
        List<String> news = new ArrayList<>();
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
                news.add(each.describe() + ": " + problem);
            }
        }
        if (!news.isEmpty()) {
            log.error("An administrator must create:\n  {}", String.join("\n  ", news));
        }
    }

    private @Nullable String ensure(Declaration declaration) throws IOException {
        Refusal absent = attempt(declaration::find);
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
            Refusal refusal = attempt(declaration::create);
            if (refusal != null) {
                return Text.oneLine(refusal.text());
            }
        } else if (absent == null && !seen.contains(declaration)) {
            compare(declaration);
        }
        if (missing) {
            if (seen.contains(declaration)) {
                log.error("The {} was deleted, with all it held, and has been declared again", declaration.describe());
            }
            differences.forget(declaration);
            created.accept(declaration);
        }
        return null;
    }

    /** Declaring what exists changes nothing, and the refusal names the first difference. */
    private void compare(Declaration existing) throws IOException {
        Refusal refusal = attempt(existing::create);
        if (refusal != null && refusal.code() == AMQP.PRECONDITION_FAILED) {
            differences.record(existing, refusal.text());
        }
    }

    /** Whether the broker said that the existing queue or exchange differs from ours in this, such as {@code type}. */
    public boolean differsIn(Declaration declaration, String property) {
        return differences.differsIn(declaration, property);
    }

    /** What could not be declared, and why. */
    public Map<Declaration, String> problems() {
        return Map.copyOf(problems);
    }

    /** A queue's ready messages and consumers; null if the broker will not say. */
    public CompletableFuture<AMQP.Queue.@Nullable DeclareOk> inspect(String queue) {
        return CompletableFuture.supplyAsync(
                () -> {
                    try {
                        return channel().queueDeclarePassive(queue);
                    } catch (IOException | RuntimeException e) {
                        return null;
                    }
                },
                control);
    }

    private @Nullable Refusal attempt(Call call) throws IOException {
        try {
            call.on(channel());
            return null;
        } catch (IOException e) {
            Refusal refusal = Refusal.in(e);
            if (refusal == null) {
                throw e;
            }
            return refusal;
        }
    }

    private Channel channel() throws IOException {
        if (channel == null || !channel.isOpen()) {
            channel = link.openChannel();
        }
        return channel;
    }

    private interface Call {
        void on(Channel channel) throws IOException;
    }
}
