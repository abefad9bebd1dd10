package io.reliableamqp.autoconfigure;

import io.reliableamqp.listen.Inbox;
import io.reliableamqp.listen.ListenerSettings;
import io.reliableamqp.listen.OutcomeObserver;
import io.reliableamqp.listen.Tools;
import io.reliableamqp.publish.Broker;
import io.reliableamqp.send.Conversion;
import io.reliableamqp.send.HeldSends;
import io.reliableamqp.send.JsonConverter;
import io.reliableamqp.send.SendRules;
import io.reliableamqp.send.Sender;
import io.reliableamqp.support.Mocks;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Tracing;
import io.reliableamqp.topology.Declaration;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.boot.thread.Threading;
import org.springframework.context.SmartLifecycle;
import org.springframework.core.env.Environment;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.validation.Validator;

/**
 * What the application's sends and listeners share: a {@link Broker} per connection factory, conversion, and threads.
 * It works before the context has started and until its beans are destroyed.
 */
public final class Infrastructure implements SmartInitializingSingleton, SmartLifecycle, DisposableBean {

    static final String BEAN_NAME = "reliableAmqpInfrastructure";

    /** The most that any broker can be set to accept. The client's default, 64 MiB, is below that of RabbitMQ 3. */
    private static final int LARGEST_BODY = 512 * 1024 * 1024 + 1;

    private final ReliableAmqpProperties properties;
    private final ConfigurableListableBeanFactory beans;
    private final Environment environment;
    private final HeldSends held;
    private final SendRules rules;
    private final JsonConverter json;
    private final Threads threads;
    private final Supplier<Tracing> tracing;
    private final Map<ConnectionFactory, Broker> brokers = new ConcurrentHashMap<>();
    private volatile Consumer<Declaration> created = declaration -> {};
    private volatile BiConsumer<String, Broker> brokerMeters = (name, broker) -> {};
    private volatile boolean running;

    Infrastructure(
            ReliableAmqpProperties properties,
            ConfigurableListableBeanFactory beans,
            Environment environment,
            HeldSends held,
            JsonConverter json) {
        this.properties = properties;
        this.beans = beans;
        this.environment = environment;
        this.held = held;
        this.json = json;
        this.tracing =
                SingletonSupplier.of(() -> beans.getBeanProvider(Tracing.class).getIfUnique(() -> Tracing.OFF));
        this.rules = new SendRules(
                properties.publisher().allowUnroutable(),
                properties.publisher().mode() == ReliableAmqpProperties.Publishing.Mode.TRANSACTION,
                sent -> tracing.get().send(sent));
        this.threads = new Threads(Threading.VIRTUAL.isActive(environment), beans.getBeanClassLoader());
        for (String factory : beans.getBeanNamesForType(ConnectionFactory.class, false, false)) {
            beans.registerDependentBean(factory, BEAN_NAME);
        }
    }

    /** The broker of the factory with this bean name, or of the primary one if the name is empty. */
    public Broker broker(String factoryName) {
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
        return broker(factory);
    }

    private @Nullable ConnectionFactory factory(String name) {
        if (name.isEmpty()) {
            return beans.getBeanProvider(ConnectionFactory.class).getIfUnique();
        }
        return beans.containsBean(name) && beans.getBean(name) instanceof ConnectionFactory factory ? factory : null;
    }

    Broker broker(ConnectionFactory factory) {
        Broker known = brokers.get(factory);
        if (known != null) {
            return known;
        }
        // A bean may send while it is being created, long before the listeners start, and needs their topology then.
        List<Declaration> topology = topologyOn(factory);
        Broker made = brokers.computeIfAbsent(factory, key -> {
            Broker broker = new Broker(
                    factory,
                    properties.publisher().timeout(),
                    properties.topology().mode() == TopologyProperties.Mode.VERIFY,
                    declaration -> created.accept(declaration));
            brokerMeters.accept(nameOf(factory), broker);
            broker.declarer().want(topology);
            return broker;
        });
        Topology.connectIfBeansArePending(made, beans);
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

    /** A message too large for the client would close the connection at every delivery, for ever. */
    static void acceptLargestBodies(AbstractConnectionFactory factory, Environment environment) {
        if (!Binder.get(environment)
                .bind("spring.rabbitmq.max-inbound-message-body-size", String.class)
                .isBound()) {
            factory.getRabbitConnectionFactory().setMaxInboundMessageBodySize(LARGEST_BODY);
        }
    }

    void onCreated(Consumer<Declaration> action) {
        created = action;
    }

    public Collection<Broker> brokers() {
        return List.copyOf(brokers.values());
    }

    /** With the primary one even if nothing has been sent yet, so that health covers it from the start. */
    Map<String, Broker> brokersByName() {
        if (factory("") instanceof AbstractConnectionFactory primary && !Mocks.isMock(primary)) {
            broker(primary);
        }
        Map<String, Broker> named = new TreeMap<>();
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
    void forEveryBroker(BiConsumer<String, Broker> meters) {
        brokerMeters = meters;
        brokersByName().forEach(meters);
    }

    /** The first send may come when beans are being destroyed, too late to look one up. */
    @Override
    public void afterSingletonsInstantiated() {
        Objects.requireNonNull(tracing.get());
    }

    SendRules rules() {
        return rules;
    }

    Sender sender(String factoryName, String converterName) {
        return new Sender(() -> broker(factoryName), () -> conversion(converterName), rules, held, threads.callbacks());
    }

    private Conversion conversion(String converterName) {
        if (converterName.isEmpty()) {
            return new Conversion(beans.getBeanProvider(MessageConverter.class).getIfUnique(), json, properties.json());
        }
        if (beans.containsBean(converterName) && beans.getBean(converterName) instanceof MessageConverter converter) {
            return new Conversion(converter, json, properties.json());
        }
        throw new SetupException(
                "There is no MessageConverter bean named '" + converterName + "'.",
                "Name one of " + Arrays.toString(beans.getBeanNamesForType(MessageConverter.class)) + " in converter.");
    }

    Tools toolsFor(ListenerDefinition listener) {
        Inbox inbox = listener.settings().idempotent()
                ? beans.getBeanProvider(Inbox.class).getIfUnique()
                : null;
        if (listener.settings().idempotent() && inbox == null) {
            throw ListenerSettings.refusal(
                    listener.settings().id(),
                    "idempotent, and the application has no database to keep the inbox in",
                    "Add spring-boot-starter-jdbc or -data-jpa, with one primary DataSource and transaction manager.");
        }
        return new Tools(
                broker(listener.connectionFactory()),
                conversion(listener.converter()),
                sender(listener.connectionFactory(), listener.converter()),
                held,
                inbox,
                () -> beans.getBeanProvider(Validator.class).getIfUnique(),
                beans,
                threads.handlers(),
                stopTimeout(),
                tracing.get(),
                beans.getBeanProvider(OutcomeObserver.class).orderedStream().toList());
    }

    /** Most of what Spring allows a phase of the shutdown, leaving time to close the channels. */
    private Duration stopTimeout() {
        Duration phase = Binder.get(environment)
                .bind("spring.lifecycle.timeout-per-shutdown-phase", Duration.class)
                .orElseGet(() -> Duration.ofSeconds(30));
        return Collections.max(List.of(phase.minusSeconds(3), phase.dividedBy(2)));
    }

    @Override
    public void start() {
        running = true;
    }

    @Override
    public void stop() {
        running = false;
        brokers.values().forEach(broker -> broker.quiesce(stopTimeout()));
    }

    @Override
    public boolean isRunning() {
        return running;
    }

    /** Stops last but for the connection factory, after everything that may send. */
    @Override
    public int getPhase() {
        return Integer.MIN_VALUE + 1;
    }

    @Override
    public void destroy() {
        // Beans may have sent while they were destroyed.
        stop();
        brokers.values().forEach(Broker::close);
        threads.close();
    }
}
