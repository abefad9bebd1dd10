package io.reliableamqp.autoconfigure;

import io.reliableamqp.broker.Declaration;
import io.reliableamqp.broker.Queues;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.send.CommitReturns;
import io.reliableamqp.send.FactoryTargets;
import io.reliableamqp.support.Mocks;
import io.reliableamqp.support.SetupException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.AbstractRoutingConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.RoutingConnectionFactory;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.util.function.SingletonSupplier;

/** A {@link BrokerClient} for each connection factory, made when it is first needed. */
public final class Brokers {
    private static final Duration BLOCKED_PAUSE = Duration.ofSeconds(1);

    private final ReliableAmqpProperties properties;
    private final ConfigurableListableBeanFactory beans;
    private final Map<ConnectionFactory, BrokerClient> brokers = new ConcurrentHashMap<>();
    private final ListenerDiscovery discovery;
    private final @Nullable ListenerSettings scheduler;
    private final FactoryTargets targets = new FactoryTargets();
    private volatile @Nullable Map<String, Declaration> delayedExchanges;
    private volatile boolean started;
    private volatile BiConsumer<String, BrokerClient> brokerMeters = (name, broker) -> {};

    Brokers(
            ReliableAmqpProperties properties,
            ConfigurableListableBeanFactory beans,
            ListenerDiscovery discovery,
            @Nullable ListenerSettings scheduler) {
        this.scheduler = scheduler;
        this.discovery = discovery;
        this.properties = properties;
        this.beans = beans;
    }

    /**
     * The broker of the factory with this bean name, or of the primary one if the name is empty. For a routing factory it
     * is that of its default target, whatever this thread has bound.
     */
    public BrokerClient named(String factoryName) {
        ConnectionFactory factory = requireFactory(factoryName);
        if (factory instanceof RoutingConnectionFactory routing) {
            refuseRoutedListeners(routing);
        }
        ConnectionFactory target = targets.byDefault(factory);
        if (target == null) {
            throw new SetupException(
                    "The routing ConnectionFactory has no default target, which listeners, scheduling, the outbox and reliable-amqp.topology need.",
                    "Give it a default target, or name one of its targets in each listener's connectionFactory.");
        }
        return clientOf(target);
    }

    /** Gives the broker that the named factory would connect the calling thread to. */
    Supplier<BrokerClient> ofCallingThread(String factoryName) {
        Supplier<ConnectionFactory> factory = SingletonSupplier.of(() -> requireFactory(factoryName));
        return () -> of(factory.get());
    }

    /** Spring's containers look their queues up as a key, so a moved listener would read another broker than before. */
    private void refuseRoutedListeners(RoutingConnectionFactory routing) {
        for (ListenerDefinition listener : discovery.all()) {
            String key = "[" + listener.settings().queues().work() + "]";
            if (routing instanceof AbstractRoutingConnectionFactory
                    && routing.equals(factory(listener.connectionFactory()))
                    && routing.getTargetConnectionFactory(key) != null) {
                throw new SetupException(
                        "The routing ConnectionFactory has a target for " + key + ", but listener '"
                                + listener.settings().id() + "' would read from its default target.",
                        "Make that target a bean, and name it in the listener's connectionFactory.");
            }
        }
    }

    private ConnectionFactory requireFactory(String factoryName) {
        ConnectionFactory factory = factory(factoryName);
        if (factory == null) {
            throw new SetupException(
                    factoryName.isEmpty()
                            ? "There is no primary RabbitMQ ConnectionFactory bean."
                            : "There is no RabbitMQ ConnectionFactory bean named '" + factoryName + "'.",
                    "Keep Boot's RabbitMQ auto-configuration, mark one factory @Primary, or name one of "
                            + Arrays.toString(beans.getBeanNamesForType(ConnectionFactory.class))
                            + " in connectionFactory.");
        }
        return factory;
    }

    private @Nullable ConnectionFactory factory(String name) {
        if (name.isEmpty()) {
            return beans.getBeanProvider(ConnectionFactory.class).getIfUnique();
        }
        return beans.containsBean(name) && beans.getBean(name) instanceof ConnectionFactory factory ? factory : null;
    }

    /** The broker that the factory would connect this thread to. */
    BrokerClient of(ConnectionFactory factory) {
        return clientOf(targets.current(factory));
    }

    private BrokerClient clientOf(ConnectionFactory factory) {
        BrokerClient known = brokers.get(factory);
        if (known != null) {
            return known;
        }
        // A bean may send while it is being created, long before the listeners start, and needs their topology then.
        List<Declaration> topology = topologyOn(factory);
        BrokerClient made = brokers.computeIfAbsent(factory, key -> {
            BrokerClient broker = new BrokerClient(
                    factory,
                    properties.publisher().timeout(),
                    properties.topology().mode() == TopologyProperties.Mode.VERIFY,
                    created -> restoreBindings(factory, created));
            brokerMeters.accept(nameOf(factory), broker);
            if (beans.getSingleton(TestKitAccess.BEAN_NAME) instanceof TestKitAccess kit) {
                broker.publisher().onSend(kit::sending);
            }
            broker.reconciler().want(topology);
            return broker;
        });
        new OwnDeclarations(beans).connectIfPending(made);
        return made;
    }

    /** Call as the factory connects, before Spring's admin does its work. */
    void prepareFor(BindingBeans bindings, ConnectionFactory factory) {
        BrokerClient known = brokers.get(factory);
        List<Declaration> needed =
                bindings.neededOf(known != null && started ? known.reconciler().wanted() : topologyOn(factory));
        if (!needed.isEmpty()) {
            clientOf(factory).declarer().createMissing(needed);
        }
    }

    private void restoreBindings(ConnectionFactory factory, List<Declaration> created) {
        if (!started) {
            return;
        }
        BrokerClient broker = clientOf(factory);
        if (broker.isSpringsConnectionBlocked()) {
            // The admin would hold up the control thread, which the listeners need to drain the alarm away.
            broker.control().after(BLOCKED_PAUSE, () -> restoreBindings(factory, created));
        } else {
            new BindingBeans(beans)
                    .restore(created, broker.declarer(), broker.reconciler().wanted());
        }
    }

    private List<Declaration> topologyOn(ConnectionFactory factory) {
        List<ListenerDefinition> listeners = discovery.all();
        Topology topology = new Topology(properties.topology(), beans, listeners);
        List<Declaration> all = new ArrayList<>(isDefaultOf("", factory) ? topology.configured() : List.of());
        if (scheduler != null && isDefaultOf("", factory)) {
            all.addAll(topology.queuesOf(scheduler));
        }
        listeners.stream()
                .filter(listener -> isDefaultOf(listener.connectionFactory(), factory))
                .forEach(listener -> all.addAll(topology.of(listener)));
        return all;
    }

    private boolean isDefaultOf(String factoryName, ConnectionFactory target) {
        ConnectionFactory factory = factory(factoryName);
        return factory != null && target.equals(targets.byDefault(factory));
    }

    /** Whether the application declares this exchange as the delayed-message plugin's, and the broker has not said otherwise. */
    boolean isDelayedExchange(BrokerClient broker, String name) {
        Map<String, Declaration> known = delayedExchanges;
        Declaration exchange = (known != null ? known : findDelayedExchanges()).get(name);
        return exchange != null && !broker.declarer().differsIn(exchange, "type");
    }

    private Map<String, Declaration> findDelayedExchanges() {
        OwnDeclarations own = new OwnDeclarations(beans);
        List<ListenerDefinition> listeners = discovery.all();
        Topology topology = new Topology(properties.topology(), beans, listeners);
        List<Declaration> all = new ArrayList<>(topology.configured());
        listeners.forEach(listener -> all.addAll(topology.of(listener)));
        own.byName().values().stream()
                .flatMap(Collection::stream)
                .filter(Exchange.class::isInstance)
                .forEach(bean -> all.add(Declaration.OfExchange.of((Exchange) bean)));
        Map<String, Declaration> found = new HashMap<>();
        for (Declaration each : all) {
            if (each instanceof Declaration.OfExchange exchange
                    && exchange.type().equals("x-delayed-message")) {
                found.put(exchange.name(), exchange);
            }
        }
        // While the context starts, beans and the declarations of @RabbitListener methods are still to come.
        delayedExchanges = started ? found : null;
        return found;
    }

    Declaration unroutableQueue() {
        String type = properties.topology().queueType().name().toLowerCase(Locale.ROOT);
        return new Declaration.OfQueue(
                CommitReturns.QUEUE,
                true,
                Queues.durable(CommitReturns.QUEUE, type, Map.of()).getArguments());
    }

    /** All singletons exist. */
    void started() {
        started = true;
    }

    public Collection<BrokerClient> all() {
        return List.copyOf(brokers.values());
    }

    /** With the primary one even if nothing has been sent yet, so that health covers it from the start. */
    Map<String, BrokerClient> byName() {
        if (factory("") instanceof AbstractConnectionFactory primary && !Mocks.isMock(primary)) {
            clientOf(primary);
        }
        Map<String, BrokerClient> named = new TreeMap<>();
        brokers.forEach((factory, broker) -> named.put(nameOf(factory), broker));
        return named;
    }

    private String nameOf(ConnectionFactory factory) {
        return Arrays.stream(beans.getBeanNamesForType(ConnectionFactory.class, false, false))
                .filter(name -> factory.equals(beans.getSingleton(name)))
                .findFirst()
                .orElseGet(() -> factory.getHost() + ":" + factory.getPort() + "/" + factory.getVirtualHost());
    }

    /** For the brokers there are and those to come. It may be told of one twice. */
    void onEveryBroker(BiConsumer<String, BrokerClient> meters) {
        brokerMeters = meters;
        byName().forEach(meters);
    }
}
