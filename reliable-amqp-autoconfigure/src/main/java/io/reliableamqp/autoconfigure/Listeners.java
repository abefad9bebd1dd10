package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.broker.Declaration;
import io.reliableamqp.handler.DispatchingHandler;
import io.reliableamqp.handler.HandlerContext;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.MessageHandler;
import io.reliableamqp.handler.MethodHandler;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerChanges;
import io.reliableamqp.listen.ListenerContext;
import io.reliableamqp.listen.QueueGroup;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import io.reliableamqp.support.Wait;
import java.lang.reflect.Method;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.SmartLifecycle;
import org.springframework.util.Assert;

/** The application's listeners: created once its beans exist, started last, and stopped first. */
public final class Listeners implements SmartInitializingSingleton, SmartLifecycle, DisposableBean {

    static final String BEAN_NAME = "reliableAmqpListeners";

    private static final Logger log = LoggerFactory.getLogger(Listeners.class);

    /** A broker that is merely slow must not hold up the application's start. */
    private static final Duration START_WAIT = Duration.ofSeconds(5);

    private final ReliableAmqpProperties properties;
    private final ConfigurableListableBeanFactory beans;
    private final SharedResources resources;
    private final Brokers brokers;
    private final RabbitBeanPostProcessor postProcessor;
    private final LateBeans lateBeans;
    private final Map<String, Entry> byId = new ConcurrentSkipListMap<>();
    private final Map<Map.Entry<BrokerClient, List<String>>, QueueGroup> groups = new ConcurrentHashMap<>();

    // This object's lock guards these, and every change of byId. No bean is looked up under it.
    private final CompetingListeners consumers = new CompetingListeners();
    private final List<ListenerChanges> watchers = new ArrayList<>();

    /** Those that were registered before all beans existed. Null from then on. */
    private @Nullable List<ListenerDefinition> early = new ArrayList<>();

    private volatile boolean running;
    private boolean destroyed;

    /**
     * @param definition null for the scheduler's
     * @param container null for a mock's, which never starts
     */
    private record Entry(
            Listener listener,
            @Nullable ListenerDefinition definition,
            @Nullable ListenerContainer container,
            List<Declaration> topology) {
        String summary() {
            String queues = topology.stream()
                    .flatMap(each ->
                            each instanceof Declaration.OfQueue queue ? Stream.of(queue.name()) : Stream.empty())
                    .collect(Collectors.joining(", "));
            String name = "listener '" + listener.settings().id() + "': ";
            return definition == null
                    ? "scheduling, as " + name + listener.settings().queues().work() + " and nine more queues"
                    : name + (container == null ? "never started (a mock)" : queues);
        }
    }

    Listeners(
            ReliableAmqpProperties properties,
            ConfigurableListableBeanFactory beans,
            SharedResources resources,
            RabbitBeanPostProcessor postProcessor) {
        this.properties = properties;
        this.beans = beans;
        this.resources = resources;
        this.brokers = resources.brokers();
        this.postProcessor = postProcessor;
        this.lateBeans = new LateBeans(this::add, this::remove, beans, properties);
    }

    public Collection<Listener> all() {
        return byId.values().stream().map(Entry::listener).toList();
    }

    /** Throws an IllegalArgumentException if there is none. */
    public Listener get(String id) {
        Listener listener = find(id);
        if (listener == null) {
            throw new IllegalArgumentException(
                    "There is no listener '" + Text.oneLine(id) + "'. The ids are " + byId.keySet() + ".");
        }
        return listener;
    }

    @Nullable
    Listener find(String id) {
        Entry entry = byId.get(id);
        return entry == null ? null : entry.listener;
    }

    /** Of the beans that came after start-up, where no caller could be told. */
    Collection<String> refusals() {
        return lateBeans.refusals();
    }

    /** For the listeners that there are, and those to come. */
    synchronized void watch(ListenerChanges watcher) {
        watchers.add(watcher);
        all().forEach(watcher::added);
    }

    @Override
    public void afterSingletonsInstantiated() {
        List<ListenerDefinition> annotated = resources.discovery().complete();
        List<ListenerDefinition> definitions = new ArrayList<>(annotated);
        synchronized (this) {
            definitions.addAll(requireNonNull(early));
            early = null;
        }
        NamesInSettings.check(
                properties,
                beans,
                definitions.stream()
                        .flatMap(definition -> Stream.of(
                                definition.settings().id(), definition.source().listId()))
                        .filter(id -> !id.isEmpty())
                        .toList());
        // The registry counts as running once one of ours runs, and Spring would then not start its plain listeners.
        for (String registry : beans.getBeanNamesForType(RabbitListenerEndpointRegistry.class)) {
            beans.registerDependentBean(registry, BEAN_NAME);
        }
        Topology topology = new Topology(properties.topology(), beans, definitions);
        if (!topology.configured().isEmpty()) {
            brokers.named("").reconciler().want(topology.configured());
        }
        definitions.forEach(definition -> create(definition, topology.of(definition)));
        ListenerSettings scheduler = resources.scheduler();
        if (scheduler != null) {
            createScheduler(scheduler, topology.queuesOf(scheduler));
        }
        lateBeans.watch(annotated);
        String limit = resources.inboundBodyLimit();
        if (limit != null && !definitions.isEmpty()) {
            log.warn(
                    "spring.rabbitmq.max-inbound-message-body-size is {}. A larger message cannot be received, so it cannot be"
                            + " parked: it closes the listeners' connection at every delivery. Remove the setting, or keep"
                            + " the broker's max_message_size below it.",
                    Text.oneLine(limit));
        }
    }

    /** Adds a listener that start-up did not find. */
    void add(ListenerDefinition definition) {
        synchronized (this) {
            Assert.state(!destroyed, "The application is closed");
            if (early != null) {
                early.add(definition);
                return;
            }
        }
        List<ListenerDefinition> known = new ArrayList<>(resources.discovery().all());
        known.add(definition);
        Entry entry = create(definition, new Topology(properties.topology(), beans, known).of(definition));
        CompletableFuture<Void> ready;
        synchronized (this) {
            if (!running) {
                return;
            }
            startIfAutomatic(entry);
            // Starting again only gives the future.
            ready = entry.listener.isStarted()
                    ? entry.listener.start()
                    : entry.listener.broker().reconciler().start();
        }
        awaitStart(ready);
    }

    /** Does nothing if it is gone already. Its idle threads end by themselves, and one may still be closing its channel. */
    void remove(ListenerDefinition definition) {
        synchronized (this) {
            if (early != null) {
                early.remove(definition);
            }
        }
        Entry entry = byId.get(definition.settings().id());
        if (entry != null && definition.equals(entry.definition)) {
            entry.listener.retire().join();
            forget(entry, definition);
        }
    }

    private synchronized void forget(Entry entry, ListenerDefinition definition) {
        if (byId.remove(definition.settings().id(), entry)) {
            consumers.remove(definition);
            if (entry.container != null) {
                entry.container.unregister();
            }
            entry.listener.broker().reconciler().release(entry.topology);
            watchers.forEach(watcher -> watcher.removed(entry.listener));
        }
    }

    private Entry create(ListenerDefinition definition, List<Declaration> topology) {
        ListenerSettings settings = definition.settings();
        ListenerContext context = resources.listenerContext(definition.connectionFactory());
        MessageHandler handler = handlerOf(definition);
        Listener listener = new Listener(settings, handler, topology, groupOf(definition, context.broker()), context);
        ListenerContainer container = handler.isMock() ? null : new ListenerContainer(listener);
        Entry entry = new Entry(listener, definition, container, topology);
        RabbitListenerEndpointRegistry registry =
                beans.getBeanProvider(RabbitListenerEndpointRegistry.class).getIfUnique();
        synchronized (this) {
            Assert.state(!destroyed, "The application is closed");
            consumers.refuseIfCompeting(definition, context.broker(), handler);
            if (byId.containsKey(settings.id())) {
                throw new SetupException(
                        "Two listeners have the id '" + settings.id() + "'; one is "
                                + definition.source().place() + ".",
                        "Give one of them another id. For several kinds of message on one queue, put @ReliableListener on"
                                + " the class and @ReliableHandler on its methods.");
            }
            if (container != null && registry != null) {
                container.registerWith(registry);
            }
            consumers.add(definition, context.broker(), handler);
            keep(entry);
        }
        if (settings.ordered()
                && topology.get(0) instanceof Declaration.OfQueue queue
                && !queue.hasSingleActiveConsumer()) {
            log.warn(
                    "Listener '{}' has orderBy, and its queue is declared with no single active consumer. Order holds only while one instance listens.",
                    settings.id());
        }
        return entry;
    }

    private @Nullable QueueGroup groupOf(ListenerDefinition definition, BrokerClient broker) {
        String instances = definition.instancesQueue();
        List<String> queues = definition.source().queues();
        return instances == null
                ? null
                : groups.computeIfAbsent(
                        Map.entry(broker, queues), key -> new QueueGroup(queues.size(), instances, broker));
    }

    private synchronized void keep(Entry entry) {
        entry.listener.broker().reconciler().want(entry.topology);
        byId.put(entry.listener.settings().id(), entry);
        watchers.forEach(watcher -> watcher.added(entry.listener));
    }

    /** It belongs to sending, so Spring's registry, through which applications stop consuming, does not know it. */
    private void createScheduler(ListenerSettings settings, List<Declaration> topology) {
        if (byId.containsKey(settings.id())
                || all().stream().anyMatch(each -> each.settings().queues().equals(settings.queues()))) {
            throw new SetupException(
                    "A listener has the queue '" + settings.queues().work() + "' or the id '" + settings.id()
                            + "', which scheduling needs for itself.",
                    "Choose another name in " + SchedulingProperties.QUEUE + ".");
        }
        Listener listener =
                new Listener(settings, resources.releaseHandler(), topology, null, resources.listenerContext(""));
        keep(new Entry(listener, null, new ListenerContainer(listener), topology));
    }

    private MessageHandler handlerOf(ListenerDefinition definition) {
        Object bean = definition.source().target().get();
        Method method = definition.source().method();
        HandlerContext context = resources.handlerContext(definition);
        return method != null
                ? new MethodHandler(definition.settings(), bean, method, context)
                : new DispatchingHandler(
                        definition.settings(), bean, definition.source().handlers(), context);
    }

    @Override
    public void start() {
        // Creates the lazy ones, so that they are named too.
        beans.getBeansOfType(RabbitTemplate.class, false, true)
                .keySet()
                .forEach(name ->
                        postProcessor.templates().putIfAbsent(name, "left alone (a mock, or not made by Spring)"));
        Stream<String> templates = postProcessor.templates().entrySet().stream()
                .map(each -> "template '" + each.getKey() + "': " + each.getValue());
        log.info(Stream.concat(templates, byId.values().stream().map(Entry::summary))
                .map(Text::oneLine)
                .collect(Collectors.joining("\n  ", "reliable-amqp is active\n  ", "")));

        synchronized (this) {
            running = true;
            byId.values().forEach(Listeners::startIfAutomatic);
        }
        // Starting again only gives the future. The registry may have started some already.
        Stream<CompletableFuture<Void>> subscribed =
                all().stream().filter(Listener::isStarted).map(Listener::start);
        Stream<CompletableFuture<Void>> declared =
                brokers.all().stream().map(broker -> broker.reconciler().start());
        awaitStart(Wait.forAll(Stream.concat(subscribed, declared)));
    }

    private static void startIfAutomatic(Entry entry) {
        if (entry.container != null && entry.container.isAutoStartup()) {
            entry.container.start();
        }
    }

    static void awaitStart(CompletableFuture<?> start) {
        Wait.finished(start, START_WAIT);
    }

    @Override
    public void stop() {
        stopAll().join();
    }

    @Override
    @SuppressWarnings("FutureReturnValueIgnored")
    public void stop(Runnable callback) {
        stopAll().thenRun(callback);
    }

    private CompletableFuture<Void> stopAll() {
        synchronized (this) {
            running = false;
        }
        return Wait.forAll(all().stream().map(Listener::stop));
    }

    @Override
    public boolean isRunning() {
        return running;
    }

    @Override
    public void destroy() {
        synchronized (this) {
            destroyed = true;
        }
        lateBeans.close();
        all().forEach(Listener::close);
    }
}
