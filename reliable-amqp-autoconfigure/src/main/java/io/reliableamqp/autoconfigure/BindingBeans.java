package io.reliableamqp.autoconfigure;

import io.reliableamqp.broker.Declaration;
import io.reliableamqp.broker.Declarer;
import io.reliableamqp.broker.Refusal;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Binding;
import org.springframework.amqp.core.Declarable;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.Queue;
import org.springframework.beans.factory.ListableBeanFactory;

/**
 * The application's binding beans. Spring's admin declares them, and gives up at the first whose queue or exchange is
 * missing, which may be the starter's to declare.
 */
final class BindingBeans {
    private static final Logger log = LoggerFactory.getLogger(BindingBeans.class);

    private record End(boolean isQueue, @Nullable String name) {
        static End of(Declaration declaration) {
            return declaration instanceof Declaration.OfQueue queue
                    ? new End(true, queue.name())
                    : new End(false, declaration instanceof Declaration.OfExchange exchange ? exchange.name() : null);
        }
    }

    private final ListableBeanFactory beans;
    private final Set<End> ends = new HashSet<>();
    private final Set<End> declaredByAdmin = new HashSet<>();

    /** Finds the beans as the admin does, so that none is created earlier for this. */
    BindingBeans(ListableBeanFactory beans) {
        this.beans = beans;
        Stream.concat(
                        beans.getBeansOfType(Declarable.class, false, false).values().stream(),
                        beans.getBeansOfType(Declarables.class, false, false).values().stream()
                                .flatMap(many -> many.getDeclarables().stream()))
                .filter(Declarable::shouldDeclare)
                .forEach(this::add);
    }

    private void add(Declarable bean) {
        if (bean instanceof Binding binding) {
            ends.add(new End(false, binding.getExchange()));
            ends.add(new End(binding.isDestinationQueue(), binding.getDestination()));
        } else if (bean instanceof Queue queue) {
            declaredByAdmin.add(new End(true, queue.getActualName()));
        } else if (bean instanceof Exchange exchange) {
            declaredByAdmin.add(new End(false, exchange.getName()));
        }
    }

    boolean needNothingElse() {
        return declaredByAdmin.containsAll(ends);
    }

    /** Those of the starter's queues and exchanges that must exist before the admin runs. */
    List<Declaration> neededOf(Collection<Declaration> ours) {
        return ours.stream()
                .filter(each -> ends.contains(End.of(each)) && !declaredByAdmin.contains(End.of(each)))
                .toList();
    }

    /** A deleted queue or exchange took its bindings with it. */
    void restore(List<Declaration> created, Declarer declarer, Collection<Declaration> ours) {
        if (created.stream().map(End::of).anyMatch(ends::contains)) {
            declarer.createMissing(neededOf(ours));
            beans.getBeanProvider(AmqpAdmin.class).forEach(admin -> {
                try {
                    admin.initialize();
                } catch (AmqpException e) {
                    log.error("Could not declare the application's bindings again: {}", Refusal.describe(e));
                }
            });
        }
    }
}
