package io.reliableamqp.autoconfigure;

import io.reliableamqp.listen.ListenerSettings;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.topology.Declaration;
import io.reliableamqp.topology.Queues;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Binding;
import org.springframework.amqp.core.Declarable;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.Queue;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;

/** Works out what to declare. The application's own beans come first, then the settings, then the annotation. */
final class Topology {

    private final TopologyProperties properties;
    private final ConfigurableListableBeanFactory beans;
    private final Map<String, Queue> ownQueues = new HashMap<>();
    private final Map<String, Exchange> ownExchanges = new HashMap<>();
    private final Set<String> orderedQueues;

    Topology(TopologyProperties properties, ConfigurableListableBeanFactory beans, List<ListenerDefinition> listeners) {
        this.properties = properties;
        this.beans = beans;
        declarables(beans)
                .forEach((name, all) -> all.forEach(declarable -> {
                    if (declarable instanceof Queue queue) {
                        ownQueues.put(queue.getName(), queue);
                    } else if (declarable instanceof Exchange exchange) {
                        ownExchanges.put(exchange.getName(), exchange);
                    }
                }));
        orderedQueues = listeners.stream()
                .map(ListenerDefinition::settings)
                .filter(ListenerSettings::ordered)
                .map(settings -> settings.queues().work())
                .collect(Collectors.toSet());
    }

    /** The application's declarations by bean name. Those of {@code @RabbitListener} are beans too. */
    static Map<String, Collection<Declarable>> declarables(ConfigurableListableBeanFactory beans) {
        Map<String, Collection<Declarable>> found = new LinkedHashMap<>();
        beans.getBeansOfType(Declarable.class, false, true).forEach((name, one) -> found.put(name, List.of(one)));
        beans.getBeansOfType(Declarables.class, false, true)
                .forEach((name, many) -> found.put(name, many.getDeclarables()));
        return found;
    }

    /** Everything under {@code reliable-amqp.topology}. */
    List<Declaration> configured() {
        List<Declaration> all = new ArrayList<>();
        properties.exchanges().forEach(exchange -> all.add(exchange(exchange.name(), exchange.type())));
        properties.queues().forEach(queue -> all.addAll(queueWithBindings(queue.name())));
        return all;
    }

    /** What one listener needs, its own queue first. */
    List<Declaration> of(ListenerDefinition listener) {
        ListenerSettings settings = listener.settings();
        String queue = settings.queues().work();
        List<Declaration> all = queueWithBindings(queue);
        // An ordered listener retries in place.
        settings.queues()
                .companions(settings.ordered() ? List.of() : settings.retries().delays())
                .forEach(companion -> all.add(ownOr(companion)));
        if (!listener.exchange().isEmpty()) {
            Declaration.OfExchange exchange = exchange(listener.exchange(), listener.exchangeType());
            all.add(exchange);
            if (listener.routingKeys().isEmpty()) {
                all.add(new Declaration.OfBinding(
                        exchange.name(), queue, anyKey(exchange, "Listener '" + settings.id() + "'"), Map.of()));
            }
            listener.routingKeys()
                    .forEach(key -> all.add(new Declaration.OfBinding(exchange.name(), queue, key, Map.of())));
        }
        return all;
    }

    private List<Declaration> queueWithBindings(String name) {
        List<TopologyProperties.Queue> configured = properties.queues().stream()
                .filter(queue -> queue.name().equals(name))
                .toList();
        Map<String, Object> arguments = new HashMap<>();
        if (orderedQueues.contains(name)) {
            arguments.put("x-single-active-consumer", true);
        }
        configured.forEach(queue -> arguments.putAll(queue.arguments()));
        List<Declaration> all = new ArrayList<>();
        all.add(ownOr(Queues.durable(name, properties.queueType().name().toLowerCase(Locale.ROOT), arguments)));
        configured.stream().flatMap(queue -> queue.bindings().stream()).forEach(binding -> {
            Declaration.OfExchange exchange = exchange(binding.exchange(), "topic");
            String key = binding.routingKey() != null
                    ? binding.routingKey()
                    : !binding.arguments().isEmpty()
                            ? ""
                            : anyKey(exchange, "Queue '" + name + "' in reliable-amqp.topology");
            all.add(exchange);
            all.add(new Declaration.OfBinding(exchange.name(), name, key, binding.arguments()));
        });
        return all;
    }

    private static String anyKey(Declaration.OfExchange exchange, String who) {
        if (!exchange.type().equals("topic") && !exchange.type().equals("fanout")) {
            throw new SetupException(
                    who + " binds to the " + exchange.type() + " exchange '" + exchange.name()
                            + "' with no routing key.",
                    "Give the keys: only topic and fanout exchanges may omit them.");
        }
        return "#";
    }

    private Declaration ownOr(Queue ours) {
        Queue queue = ownQueues.getOrDefault(ours.getName(), ours);
        if (queue.isExclusive() || queue.isAutoDelete()) {
            throw new SetupException(
                    "Queue '" + queue.getName() + "' is temporary, so its messages cannot be kept safe.",
                    "Make its bean a durable queue, or use @RabbitListener for it.");
        }
        return new Declaration.OfQueue(queue.getName(), queue.isDurable(), new TreeMap<>(queue.getArguments()));
    }

    private Declaration.OfExchange exchange(String name, String type) {
        Exchange own = ownExchanges.get(name);
        if (own != null) {
            return Declaration.OfExchange.of(own);
        }
        return properties.exchanges().stream()
                .filter(exchange -> exchange.name().equals(name))
                .findFirst()
                .map(exchange -> Declaration.OfExchange.durable(name, exchange.type(), exchange.arguments()))
                .orElse(Declaration.OfExchange.durable(name, type, Map.of()));
    }

    /** A deleted queue or exchange took its bindings with it, and some of those may be the application's beans. */
    void restoreOwnBindings(Declaration created) {
        boolean bound = declarables(beans).values().stream()
                .flatMap(Collection::stream)
                .anyMatch(each -> each instanceof Binding binding
                        && (created.serves("", String.valueOf(binding.getDestination()))
                                || created.serves(String.valueOf(binding.getExchange()), "")));
        if (bound) {
            beans.getBeanProvider(AmqpAdmin.class).forEach(AmqpAdmin::initialize);
        }
    }
}
