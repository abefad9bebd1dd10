package io.reliableamqp.autoconfigure;

import io.reliableamqp.broker.Declaration;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Mocks;
import io.reliableamqp.support.SetupException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;

/** A {@link BrokerClient} for each connection factory, made when it is first needed. */
public final class Brokers {
    private final ReliableAmqpProperties properties;
    private final ConfigurableListableBeanFactory beans;
    private final Map<ConnectionFactory, BrokerClient> brokers = new ConcurrentHashMap<>();
    private volatile Consumer<Declaration> created = declaration -> {};
    private volatile BiConsumer<String, BrokerClient> brokerMeters = (name, broker) -> {};

    Brokers(ReliableAmqpProperties properties, ConfigurableListableBeanFactory beans) {
        this.properties = properties;
        this.beans = beans;
    }

    /** The broker of the factory with this bean name, or of the primary one if the name is empty. */
    public BrokerClient named(String factoryName) {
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
        return of(factory);
    }

    private @Nullable ConnectionFactory factory(String name) {
        if (name.isEmpty()) {
            return beans.getBeanProvider(ConnectionFactory.class).getIfUnique();
        }
        return beans.containsBean(name) && beans.getBean(name) instanceof ConnectionFactory factory ? factory : null;
    }

    BrokerClient of(ConnectionFactory factory) {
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
                    declaration -> created.accept(declaration));
            brokerMeters.accept(nameOf(factory), broker);
            broker.reconciler().want(topology);
            return broker;
        });
        new OwnDeclarations(beans).connectIfPending(made);
        return made;
    }

    private List<Declaration> topologyOn(ConnectionFactory factory) {
        List<ListenerDefinition> listeners = ListenerDefinition.findAll(beans, properties);
        Topology topology = new Topology(properties.topology(), beans, listeners);
        List<Declaration> all = new ArrayList<>(factory.equals(factory("")) ? topology.configured() : List.of());
        listeners.stream()
                .filter(listener -> factory.equals(factory(listener.connectionFactory())))
                .forEach(listener -> all.addAll(topology.of(listener)));
        return all;
    }

    void onCreated(Consumer<Declaration> action) {
        created = action;
    }

    public Collection<BrokerClient> all() {
        return List.copyOf(brokers.values());
    }

    /** With the primary one even if nothing has been sent yet, so that health covers it from the start. */
    Map<String, BrokerClient> byName() {
        if (factory("") instanceof AbstractConnectionFactory primary && !Mocks.isMock(primary)) {
            of(primary);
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
