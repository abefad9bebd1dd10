package io.reliableamqp.autoconfigure;

import io.reliableamqp.listen.ListenerSettings;
import io.reliableamqp.publish.Broker;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import io.reliableamqp.topology.Declaration;
import io.reliableamqp.topology.Queues;
import java.io.IOException;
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
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.AmqpAdmin;
import org.springframework.amqp.core.Binding;
import org.springframework.amqp.core.Declarable;
import org.springframework.amqp.core.Declarables;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.Queue;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;

/** Works out what to declare. The application's own beans come first, then the settings, then the annotation. */
final class Topology {

    private static final Logger log = LoggerFactory.getLogger(Topology.class);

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
    private final ConfigurableListableBeanFactory beans;
    private final Map<String, Queue> ownQueues = new HashMap<>();
    private final Map<String, Exchange> ownExchanges = new HashMap<>();
    private final Set<String> orderedQueues;

    /** A bean that cannot be made yet may be any of our queues or exchanges, with other arguments. */
    private final boolean premature;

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
        premature =
                !pending(beans, Queue.class, Exchange.class, Declarables.class).isEmpty();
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

    /** After {@link #declarables}: the beans that wait for the bean which this thread is creating. */
    private static List<String> pending(ConfigurableListableBeanFactory beans, Class<?>... types) {
        return Stream.of(types)
                .flatMap(type -> Stream.of(beans.getBeanNamesForType(type, false, true)))
                .filter(name -> !beans.containsSingleton(name))
                .toList();
    }

    /**
     * Spring's admin asks for every declaration when a connection opens. On another thread it would wait for the bean
     * that is being created, while that bean waits for its send.
     */
    static void connectIfBeansArePending(Broker broker, ConfigurableListableBeanFactory beans) {
        List<String> pending = pending(beans, Declarable.class, Declarables.class);
        if (!pending.isEmpty()) {
            log.warn(
                    "A bean sends while it is being created, and the beans {} wait for it, so what its message needs may not be declared yet. Send from an ApplicationRunner, or make those @Bean methods static.",
                    Text.oneLine(pending));
            try {
                broker.consuming().connect();
                broker.publishing().connect();
            } catch (IOException e) {
                log.debug("Could not connect; the send will say so", e);
            }
        }
    }

    /** Everything under {@code reliable-amqp.topology}. */
    List<Declaration> configured() {
        List<Declaration> all = new ArrayList<>();
        properties.exchanges().forEach(exchange -> all.add(exchange(exchange.name(), exchange.type())));
        properties.queues().forEach(queue -> all.addAll(queueWithBindings(queue.name())));
        return premature ? List.of() : all;
    }

    /** What one listener needs, its own queue first. */
    List<Declaration> of(ListenerDefinition listener) {
        ListenerSettings settings = listener.settings();
        String queue = settings.queues().work();
        List<Declaration> all = queueWithBindings(queue);

        settings.queues().companions(settings.queuedDelays()).forEach(companion -> all.add(ownOr(companion)));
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
        return premature ? List.of() : all;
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
                .orElse(Declaration.OfExchange.durable(name, BUILT_IN_EXCHANGES.getOrDefault(name, type), Map.of()));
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
