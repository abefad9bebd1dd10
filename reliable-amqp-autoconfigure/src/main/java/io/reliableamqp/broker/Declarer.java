package io.reliableamqp.broker;

import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import io.reliableamqp.support.Scheduler;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Creates what is missing on one broker, and uses what exists as it is. All talk with the broker happens on the control
 * thread.
 */
public final class Declarer {

    private static final Logger log = LoggerFactory.getLogger(Declarer.class);

    private final ManagedConnection link;
    private final Scheduler control;
    private final boolean verifyOnly;
    private final Consumer<Declaration> created;
    private final Set<Declaration> seen = ConcurrentHashMap.newKeySet();
    private final Map<Declaration, String> problems = new ConcurrentHashMap<>();
    private final Differences differences = new Differences();
    private @Nullable Channel channel;

    /**
     * @param verifyOnly declare nothing, and log what is needed
     * @param created told of each queue and exchange that had to be created
     */
    public Declarer(ManagedConnection link, Scheduler control, boolean verifyOnly, Consumer<Declaration> created) {
        this.link = link;
        this.control = control;
        this.verifyOnly = verifyOnly;
        this.created = created;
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
        } else if (absent == null && (!seen.contains(declaration) || isKnownToBeQuorum(declaration))) {
            // Listeners rely on the type, and someone may have replaced the queue by a classic one.
            compare(declaration);
        }
        if (missing) {
            if (seen.contains(declaration)) {
                log.error("The {} was deleted, with all it held, and has been declared again", declaration.describe());
            }
            differences.recordNone(declaration);
            created.accept(declaration);
        }
        return null;
    }

    /** Declaring what exists changes nothing, and the refusal names the first difference. */
    private void compare(Declaration existing) throws IOException {
        Refusal refusal = attempt(existing::create);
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
