package io.reliableamqp.autoconfigure;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.support.DaemonThread;
import io.reliableamqp.support.Text;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.beans.factory.NoSuchBeanDefinitionException;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.config.DestructionAwareBeanPostProcessor;
import org.springframework.util.ConcurrentReferenceHashMap;

/** Makes listeners of the annotated beans that come after start-up, and removes them when those beans go. */
final class LateBeans implements DestructionAwareBeanPostProcessor {

    private static final Logger log = LoggerFactory.getLogger(LateBeans.class);

    /** Spring tells nobody of a registered singleton, or of a definition that nothing asks for. */
    private static final Executor NEXT_LOOK = CompletableFuture.delayedExecutor(1, SECONDS, Runnable::run);

    private final Consumer<ListenerDefinition> add;
    private final Consumer<ListenerDefinition> remove;
    private final ConfigurableListableBeanFactory beans;
    private final ReliableAmqpProperties properties;

    /** The bean is null for one from start-up. */
    private record Adopted(@Nullable Object bean, List<ListenerDefinition> listeners) {}

    /** By bean name. */
    private final Map<String, Adopted> adopted = new ConcurrentHashMap<>();

    private final Map<String, String> refusals = new ConcurrentHashMap<>();

    /** A prototype may be made for every request. */
    private final Set<Class<?>> withoutListeners = Collections.newSetFromMap(new ConcurrentReferenceHashMap<>());

    private volatile boolean closed;

    LateBeans(
            Consumer<ListenerDefinition> add,
            Consumer<ListenerDefinition> remove,
            ConfigurableListableBeanFactory beans,
            ReliableAmqpProperties properties) {
        this.add = add;
        this.remove = remove;
        this.beans = beans;
        this.properties = properties;
    }

    void watch(List<ListenerDefinition> fromStartUp) {
        fromStartUp.stream()
                .collect(Collectors.groupingBy(each -> each.source().beanName()))
                .forEach((name, own) -> adopted.put(name, new Adopted(null, own)));
        beans.addBeanPostProcessor(this);
        lookAgain(version(), registrations());
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
        Class<?> type = AopProxyUtils.ultimateTargetClass(bean);
        if (withoutListeners.contains(type) || adopted.containsKey(name) || ScopedProxyUtils.isScopedTarget(name)) {
            return bean;
        }
        List<ListenerDefinition> found = AnnotatedListener.on(name, type).stream()
                .flatMap(each -> new AnnotationReader(each, beans, properties).definitions(() -> bean).stream())
                .toList();
        if (found.isEmpty()) {
            withoutListeners.add(type);
        } else if (adopted.putIfAbsent(name, new Adopted(bean, found)) == null) {
            try {
                found.forEach(add);
            } catch (RuntimeException e) {
                removeListenersOf(name);
                throw e;
            }
        }
        return bean;
    }

    @Override
    public boolean requiresDestruction(Object bean) {
        return !withoutListeners.contains(AopProxyUtils.ultimateTargetClass(bean));
    }

    @Override
    public void postProcessBeforeDestruction(Object bean, String name) {
        Adopted own = adopted.get(name);
        // A listener from start-up outlives the other instances of its prototype or scope.
        if (own != null && own.bean != null) {
            removeListenersOf(name);
        }
    }

    private void removeListenersOf(String beanName) {
        Adopted own = adopted.remove(beanName);
        if (own != null) {
            own.listeners.forEach(remove);
        }
    }

    /** By name, the identity of each definition, or of the singleton that has none. Either can be replaced under its name. */
    private Map<String, Integer> registrations() {
        Map<String, Integer> all = new HashMap<>();
        for (String name : beans.getBeanDefinitionNames()) {
            try {
                all.put(name, System.identityHashCode(beans.getBeanDefinition(name)));
            } catch (NoSuchBeanDefinitionException e) {
                log.trace("Bean '{}' has just been removed", name);
            }
        }
        for (String name : beans.getSingletonNames()) {
            all.computeIfAbsent(name, key -> System.identityHashCode(beans.getSingleton(key)));
        }
        return all;
    }

    /** Spring hands out the same cached array until a definition or a singleton is registered or removed. */
    private Object version() {
        try {
            return beans.getBeanNamesForType(Object.class);
        } catch (RuntimeException brokenDefinition) {
            return new Object();
        }
    }

    private void lookAgain(Object knownVersion, Map<String, Integer> known) {
        NEXT_LOOK.execute(() -> {
            if (closed) {
                return;
            }
            Object version = version();
            if (version.equals(knownVersion)) {
                lookAgain(version, known);
                return;
            }
            // Making a bean may block, and the JDK's timer is shared.
            DaemonThread.run("late-beans", () -> {
                Map<String, Integer> current = registrations();
                Stream.concat(known.keySet().stream(), current.keySet().stream())
                        .distinct()
                        .filter(name -> !closed && !Objects.equals(known.get(name), current.get(name)))
                        .forEach(this::follow);
                lookAgain(version, current);
            });
        });
    }

    @SuppressWarnings("ReferenceEquality") // An equal bean is another one all the same.
    private void follow(String name) {
        refusals.remove(name);
        try {
            Object bean = beans.containsBean(name)
                            && !AnnotatedListener.on(beans, name).isEmpty()
                    ? beans.getBean(name)
                    : null;
            Adopted earlier = adopted.get(name);
            if (earlier != null && (bean == null || earlier.bean != bean)) {
                removeListenersOf(name);
            }
            if (bean != null) {
                postProcessAfterInitialization(bean, name);
            }
        } catch (RuntimeException e) {
            log.error("The listeners of bean '{}' cannot start", Text.oneLine(name), e);
            refusals.put(name, "The listeners of bean '" + Text.oneLine(name) + "' cannot start. The log says why.");
        }
    }

    Collection<String> refusals() {
        return refusals.values();
    }

    void close() {
        closed = true;
    }
}
