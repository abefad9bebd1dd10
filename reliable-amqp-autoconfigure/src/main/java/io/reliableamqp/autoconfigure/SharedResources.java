package io.reliableamqp.autoconfigure;

import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.SendInterceptor;
import io.reliableamqp.convert.Conversion;
import io.reliableamqp.convert.JsonConverter;
import io.reliableamqp.deadletter.ParkedEvents;
import io.reliableamqp.handler.HandlerContext;
import io.reliableamqp.handler.Inbox;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.MessageHandler;
import io.reliableamqp.listen.ListenerContext;
import io.reliableamqp.listen.ListenerHooks;
import io.reliableamqp.listen.OutcomeObserver;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.schedule.ReleaseHandler;
import io.reliableamqp.schedule.ScheduledSends;
import io.reliableamqp.send.CallbackPool;
import io.reliableamqp.send.DefaultReliablePublisher;
import io.reliableamqp.send.HeldSends;
import io.reliableamqp.send.SendInterceptors;
import io.reliableamqp.send.SendPath;
import io.reliableamqp.send.SendRules;
import io.reliableamqp.support.GuardedTracing;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Tracing;
import io.reliableamqp.support.WallClock;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.context.ApplicationListener;
import org.springframework.context.SmartLifecycle;
import org.springframework.context.event.ContextClosedEvent;
import org.springframework.core.env.Environment;
import org.springframework.util.function.SingletonSupplier;
import org.springframework.validation.Validator;

/**
 * What the application's sends and listeners share: brokers, conversion and threads.
 * It works before the context has started and until its beans are destroyed.
 */
public final class SharedResources
        implements SmartInitializingSingleton, SmartLifecycle, DisposableBean, ApplicationListener<ContextClosedEvent> {

    static final String BEAN_NAME = "reliableAmqpResources";

    private final ReliableAmqpProperties properties;
    private final ConfigurableListableBeanFactory beans;
    private final Environment environment;
    private final HeldSends held;
    private final SendPath sendPath;
    private final ListenerDiscovery discovery;
    private final Brokers brokers;
    private final JsonConverter json;
    private final ListenerThreads listenerThreads;
    private final CallbackPool callbacks;
    private final Supplier<Tracing> tracing;
    private final Supplier<List<SendInterceptor>> sendInterceptors;
    private final ParkedEvents parkedEvents;
    private final @Nullable ListenerSettings scheduler;
    private final WallClock clock = new WallClock();
    private volatile boolean running;

    SharedResources(
            ReliableAmqpProperties properties,
            ConfigurableListableBeanFactory beans,
            Environment environment,
            ApplicationEventPublisher events,
            HeldSends held,
            JsonConverter json) {
        this.properties = properties;
        this.beans = beans;
        this.environment = environment;
        this.held = held;
        this.json = json;
        this.tracing = SingletonSupplier.of(
                () -> GuardedTracing.around(beans.getBeanProvider(Tracing.class).getIfUnique(() -> Tracing.OFF)));
        this.sendInterceptors = SingletonSupplier.of(() -> inOrder(SendInterceptor.class));
        this.discovery = new ListenerDiscovery(beans, properties);
        this.scheduler = properties.scheduling().listener(environment);
        this.brokers = new Brokers(properties, beans, discovery, scheduler);
        this.callbacks = new CallbackPool(
                ListenerThreads.named("callback", ListenerThreads.PLATFORM, beans.getBeanClassLoader()));
        SendRules rules = new SendRules(
                properties.publisher().allowUnroutable(),
                properties.publisher().mode() == ReliableAmqpProperties.Publishing.Mode.TRANSACTION,
                brokers::isDelayedExchange,
                scheduler == null
                        ? null
                        : new ScheduledSends(
                                scheduler.queues(), SingletonSupplier.of(() -> brokers.named("")), clock, callbacks),
                clock);
        if (beans.getSingleton(TestKitAccess.BEAN_NAME) instanceof TestKitAccess kit) {
            rules.excuse(kit::beforeSend);
        }
        this.listenerThreads = new ListenerThreads(ListenerThreads.areVirtual(environment), beans.getBeanClassLoader());
        this.sendPath = new SendPath(
                rules,
                new SendInterceptors(sendInterceptors),
                tracing,
                held,
                callbacks,
                brokers.unroutableQueue(),
                properties.publisher().timeout());
        this.parkedEvents = new ParkedEvents(
                events::publishEvent, callbacks, Runtime.getRuntime().maxMemory() / 8, logsThrowables());

        for (String factory : beans.getBeanNamesForType(ConnectionFactory.class, false, false)) {
            beans.registerDependentBean(factory, BEAN_NAME);
        }
    }

    /** The first send may come when beans are being destroyed, too late to look one up. */
    @Override
    public void afterSingletonsInstantiated() {
        Objects.requireNonNull(tracing.get());
        Objects.requireNonNull(sendInterceptors.get());
        brokers.started();
    }

    private <T> List<T> inOrder(Class<T> type) {
        return beans.getBeanProvider(type).orderedStream().toList();
    }

    private boolean logsThrowables() {
        return properties.listener().logErrors() == ReliableAmqpProperties.LogErrors.FULL;
    }

    public Brokers brokers() {
        return brokers;
    }

    ListenerDiscovery discovery() {
        return discovery;
    }

    /** The listener that releases scheduled sends, or null if scheduling is off. */
    @Nullable
    ListenerSettings scheduler() {
        return scheduler;
    }

    MessageHandler releaseHandler() {
        return new ReleaseHandler(brokers.named("").publisher(), callbacks);
    }

    WallClock clock() {
        return clock;
    }

    SendPath sendPath() {
        return sendPath;
    }

    DefaultReliablePublisher sender(String factoryName, String converterName) {
        return new DefaultReliablePublisher(
                brokers.ofCallingThread(factoryName),
                () -> brokers.named(factoryName),
                () -> conversion(converterName),
                sendPath);
    }

    private Conversion conversion(String converterName) {
        if (converterName.isEmpty()) {
            return new Conversion(DefaultBeans.unique(beans, MessageConverter.class), json, properties.json());
        }
        if (beans.containsBean(converterName) && beans.getBean(converterName) instanceof MessageConverter converter) {
            return new Conversion(converter, json, properties.json());
        }
        throw new SetupException(
                "There is no MessageConverter bean named '" + converterName + "'.",
                "Name one of " + Arrays.toString(beans.getBeanNamesForType(MessageConverter.class)) + " in converter.");
    }

    HandlerContext handlerContext(ListenerDefinition listener) {
        return new HandlerContext(
                conversion(listener.converter()),
                sender(listener.connectionFactory(), listener.converter()),
                held,
                sendPath.straySends(),
                listener.settings().idempotent()
                        ? beans.getBeanProvider(Inbox.class)
                                .getIfAvailable(
                                        () -> beans.getBean(Inboxes.class).of(listener))
                        : null,
                () -> DefaultBeans.unique(beans, Validator.class),
                !sendInterceptors.get().isEmpty()
                        && !inOrder(ListenerInterceptor.class).isEmpty(),
                beans);
    }

    ListenerContext listenerContext(String connectionFactory) {
        return new ListenerContext(
                brokers.named(connectionFactory),
                listenerThreads.timer(),
                listenerThreads.handlers(),
                ListenerThreads.areVirtual(environment),
                stopTimeout(),
                tracing.get(),
                clock,
                new ListenerHooks(inOrder(ListenerInterceptor.class), parkedEvents, logsThrowables()),
                inOrder(OutcomeObserver.class));
    }

    /** Null unless the application has set one. */
    @Nullable
    String inboundBodyLimit() {
        return Binder.get(environment)
                .bind("spring.rabbitmq.max-inbound-message-body-size", String.class)
                .orElse(null);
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

    /** Comes before Spring stops its containers, which would wait for a connection that an alarm blocks. */
    @Override
    public void onApplicationEvent(ContextClosedEvent event) {
        if (event.getApplicationContext().getAutowireCapableBeanFactory().equals(beans)) {
            sendPath.beginStopping();
            brokers.all().forEach(BrokerClient::cutSpringsBlockedConnections);
            // Whoever has a factory may publish on its channels until it is destroyed itself.
            Arrays.stream(beans.getBeanNamesForType(ConnectionFactory.class, false, false))
                    .flatMap(factory -> Arrays.stream(beans.getDependentBeans(factory)))
                    .filter(user -> !user.equals(BEAN_NAME) && !(beans.getSingleton(user) instanceof ConnectionFactory))
                    .forEach(user -> beans.registerDependentBean(BEAN_NAME, user));
        }
    }

    @Override
    public void stop() {
        if (running) {
            parkedEvents.awaitPublished();
        }
        running = false;
        sendPath.awaitKept(stopTimeout());
        brokers.all().forEach(broker -> broker.quiesce(stopTimeout()));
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
        brokers.all().forEach(BrokerClient::close);
        callbacks.close();
        listenerThreads.close();
        sendPath.close();
    }
}
