package io.reliableamqp.autoconfigure;

import io.reliableamqp.broker.Declaration;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.support.SetupException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.Queue;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;

/** Works out what to declare. The application's own beans come first, then the settings, then the annotation. */
final class Topology {

    private static final Map<String, String> BUILT_IN_EXCHANGES = Map.of(
            "amq.direct",
            "direct",
            "amq.fanout",
            "fanout",
            "amq.topic",
            "topic",
            "amq.headers",
            "headers",
            "amq.match",
            "headers");

    private final TopologyProperties properties;
    private final Map<String, Queue> ownQueues = new HashMap<>();
    private final Map<String, Exchange> ownExchanges = new HashMap<>();
    private final Set<String> orderedQueues;

    /** A bean that cannot be made yet may be any of our queues or exchanges, with other arguments. */
    private final boolean beansPending;

    Topology(TopologyProperties properties, ConfigurableListableBeanFactory beans, List<ListenerDefinition> listeners) {
        this.properties = properties;
        OwnDeclarations own = new OwnDeclarations(beans);
        own.byName()
                .forEach((name, all) -> all.forEach(declarable -> {
                    if (declarable instanceof Queue queue) {
                        ownQueues.put(queue.getName(), queue);
                    } else if (declarable instanceof Exchange exchange) {
                        ownExchanges.put(exchange.getName(), exchange);
                    }
                }));
        beansPending =
                !own.pending(Queue.class, Exchange.class, Declarables.class).isEmpty();
        orderedQueues = listeners.stream()
                .map(ListenerDefinition::settings)
                .filter(ListenerSettings::ordered)
                .map(settings -> settings.queues().work())
                .collect(Collectors.toSet());
    }

    /** Everything under {@code reliable-amqp.topology}. */
    List<Declaration> configured() {
        List<Declaration> all = new ArrayList<>();
        properties.exchanges().forEach(exchange -> all.add(exchange(exchange.name(), exchange.type())));
        properties.queues().forEach(queue -> all.addAll(queueWithBindings(queue.name())));
        return beansPending ? List.of() : all;
    }

    /** What one listener needs, its own queue first. */
    List<Declaration> of(ListenerDefinition listener) {
        ListenerSettings settings = listener.settings();
        String queue = settings.queues().work();
        List<Declaration> all = new ArrayList<>(queuesOf(settings));
        String instances = listener.instancesQueue();
        if (instances != null) {
            all.add(ownOr(
                    Queues.durable(instances, properties.companionQueueType().argument(), Map.of())));
        }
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
        return beansPending ? List.of() : all;
    }

    /** Its own queue first. */
    List<Declaration> queuesOf(ListenerSettings settings) {
        List<Declaration> all = queueWithBindings(settings.queues().work());
        settings.queues()
                .companions(
                        settings.queuedDelays(), properties.companionQueueType().argument())
                .forEach(companion -> all.add(ownOr(companion)));
        return beansPending ? List.of() : all;
    }

    private List<Declaration> queueWithBindings(String name) {
        List<TopologyProperties.Queue> configured = properties.queues().stream()
                .filter(queue -> queue.name().equals(name))
                .toList();
        Map<String, Object> arguments = new HashMap<>();
        if (orderedQueues.contains(name)) {
            arguments.put(Queues.SINGLE_ACTIVE_CONSUMER, true);
        }
        configured.forEach(queue -> arguments.putAll(queue.arguments()));
        List<Declaration> all = new ArrayList<>();
        all.add(ownOr(Queues.durable(name, properties.queueType().argument(), arguments)));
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
                .orElse(Declaration.OfExchange.durable(name, BUILT_IN_EXCHANGES.getOrDefault(name, type), Map.of()));
    }
}
