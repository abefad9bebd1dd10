package io.reliableamqp.autoconfigure;

import io.reliableamqp.broker.Declaration;
import io.reliableamqp.handler.DispatchingHandler;
import io.reliableamqp.handler.HandlerContext;
import io.reliableamqp.handler.ListenerSettings;
import io.reliableamqp.handler.MessageHandler;
import io.reliableamqp.handler.MethodHandler;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.listen.ListenerContext;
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
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.SmartLifecycle;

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
    private final Map<String, Listener> byId = new ConcurrentSkipListMap<>();
    private final List<ListenerContainer> containers = new ArrayList<>();
    private final List<String> summary = new ArrayList<>();
    private final CompetingListeners consumers = new CompetingListeners();
    private volatile boolean running;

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
    }

    public Collection<Listener> all() {
        return List.copyOf(byId.values());
    }

    /** Throws an IllegalArgumentException if there is none. */
    public Listener get(String id) {
        Listener listener = byId.get(id);
        if (listener == null) {
            throw new IllegalArgumentException(
                    "There is no listener '" + Text.oneLine(id) + "'. The ids are " + byId.keySet() + ".");
        }
        return listener;
    }

    @Override
    public void afterSingletonsInstantiated() {
        List<ListenerDefinition> definitions = resources.discovery().complete();
        NamesInSettings.check(
                properties,
                beans,
                definitions.stream()
                        .map(definition -> definition.settings().id())
                        .toList());
        // The registry counts as running once one of ours runs, and Spring would then not start its plain listeners.
        for (String registry : beans.getBeanNamesForType(RabbitListenerEndpointRegistry.class)) {
            beans.registerDependentBean(registry, BEAN_NAME);
        }
        Topology topology = new Topology(properties.topology(), beans, definitions);
        brokers.onCreated(new OwnDeclarations(beans)::restoreBindings);
        if (!topology.configured().isEmpty()) {
            brokers.named("").reconciler().want(topology.configured());
        }
        definitions.forEach(definition -> create(definition, topology.of(definition)));
        ListenerSettings scheduler = resources.scheduler();
        if (scheduler != null) {
            createScheduler(scheduler, topology.queuesOf(scheduler));
        }
        String limit = resources.inboundBodyLimit();
        if (limit != null && !definitions.isEmpty()) {
            log.warn(
                    "spring.rabbitmq.max-inbound-message-body-size is {}. A larger message cannot be received, so it cannot be"
                            + " parked: it closes the listeners' connection at every delivery. Remove the setting, or keep"
                            + " the broker's max_message_size below it.",
                    Text.oneLine(limit));
        }
    }

    private void create(ListenerDefinition definition, List<Declaration> topology) {
        ListenerSettings settings = definition.settings();
        ListenerContext context = resources.listenerContext(definition.connectionFactory());
        MessageHandler handler = handlerOf(definition);
        consumers.add(definition, context.broker(), handler);
        if (byId.containsKey(settings.id())) {
            throw new SetupException(
                    "Two listeners have the id '" + settings.id() + "'; one is "
                            + definition.source().place() + ".",
                    "Give one of them another id. For several kinds of message on one queue, put @ReliableListener on"
                            + " the class and @ReliableHandler on its methods.");
        }
        Listener listener = new Listener(settings, handler, topology, context);
        context.broker().reconciler().want(topology);
        if (settings.ordered()
                && topology.get(0) instanceof Declaration.OfQueue queue
                && !queue.hasSingleActiveConsumer()) {
            log.warn(
                    "Listener '{}' has orderBy, and its queue is declared with no single active consumer. Order holds only while one instance listens.",
                    settings.id());
        }
        byId.put(settings.id(), listener);
        if (handler.isMock()) {
            summary.add("listener '" + settings.id() + "': never started (a mock)");
            return;
        }
        ListenerContainer container = new ListenerContainer(listener);
        containers.add(container);
        beans.getBeanProvider(RabbitListenerEndpointRegistry.class).ifUnique(container::registerWith);
        summary.add("listener '" + settings.id() + "': "
                + topology.stream()
                        .flatMap(each ->
                                each instanceof Declaration.OfQueue queue ? Stream.of(queue.name()) : Stream.empty())
                        .collect(Collectors.joining(", ")));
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
        Listener listener = new Listener(settings, resources.releaseHandler(), topology, resources.listenerContext(""));
        listener.broker().reconciler().want(topology);
        byId.put(settings.id(), listener);
        containers.add(new ListenerContainer(listener));
        summary.add("scheduling, as listener '" + settings.id() + "': "
                + settings.queues().work() + " and nine more queues");
    }

    private MessageHandler handlerOf(ListenerDefinition definition) {
        Object bean = beans.getBean(definition.source().beanName());
        Method method = definition.source().method();
        HandlerContext context = resources.handlerContext(definition);
        return method != null
                ? new MethodHandler(definition.settings(), bean, method, context)
                : new DispatchingHandler(definition.settings(), bean, definition.handlers(), context);
    }

    @Override
    public void start() {
        running = true;
        // Creates the lazy ones, so that they are named too.
        beans.getBeansOfType(RabbitTemplate.class, false, true)
                .keySet()
                .forEach(name ->
                        postProcessor.templates().putIfAbsent(name, "left alone (a mock, or not made by Spring)"));
        Stream<String> templates = postProcessor.templates().entrySet().stream()
                .map(each -> "template '" + each.getKey() + "': " + each.getValue());
        log.info(Stream.concat(templates, summary.stream())
                .map(Text::oneLine)
                .collect(Collectors.joining("\n  ", "reliable-amqp is active\n  ", "")));

        containers.stream().filter(ListenerContainer::isAutoStartup).forEach(ListenerContainer::start);
        // Starting again only gives the future. The registry may have started some already.
        Stream<CompletableFuture<Void>> subscribed =
                all().stream().filter(Listener::isStarted).map(Listener::start);
        Stream<CompletableFuture<Void>> declared =
                brokers.all().stream().map(broker -> broker.reconciler().start());
        Wait.finished(Wait.forAll(Stream.concat(subscribed, declared)), START_WAIT);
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
        running = false;
        return Wait.forAll(all().stream().map(Listener::stop));
    }

    @Override
    public boolean isRunning() {
        return running;
    }

    @Override
    public void destroy() {
        all().forEach(Listener::close);
    }
}
