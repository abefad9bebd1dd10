package io.reliableamqp.autoconfigure;

import static java.util.concurrent.TimeUnit.SECONDS;

import io.reliableamqp.support.DaemonThread;
import io.reliableamqp.support.Text;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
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

    /** By bean name. Empty for a bean from start-up, whose listeners stay. */
    private final Map<String, List<ListenerDefinition>> definitions = new ConcurrentHashMap<>();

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
        fromStartUp.forEach(each -> definitions.put(each.source().beanName(), List.of()));
        beans.addBeanPostProcessor(this);
        lookAgain(beanNames());
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
        Class<?> type = AopProxyUtils.ultimateTargetClass(bean);
        if (withoutListeners.contains(type) || definitions.containsKey(name) || ScopedProxyUtils.isScopedTarget(name)) {
            return bean;
        }
        List<ListenerDefinition> found = AnnotatedListener.on(name, type).stream()
                .flatMap(each -> new AnnotationReader(each, beans, properties).definitions(() -> bean).stream())
                .toList();
        if (found.isEmpty()) {
            withoutListeners.add(type);
        } else if (definitions.putIfAbsent(name, found) == null) {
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
        removeListenersOf(name);
    }

    private void removeListenersOf(String beanName) {
        List<ListenerDefinition> own = definitions.getOrDefault(beanName, List.of());
        if (!own.isEmpty()) {
            definitions.remove(beanName);
            own.forEach(remove);
        }
    }

    private Set<String> beanNames() {
        Set<String> names = new HashSet<>(List.of(beans.getBeanDefinitionNames()));
        names.addAll(List.of(beans.getSingletonNames()));
        return names;
    }

    private void lookAgain(Set<String> known) {
        NEXT_LOOK.execute(() -> {
            Set<String> names = closed ? known : beanNames();
            if (!names.equals(known)) {
                // Making a bean may block, and the JDK's timer is shared.
                DaemonThread.run("late-beans", () -> follow(known, names));
            } else if (!closed) {
                lookAgain(known);
            }
        });
    }

    private void follow(Set<String> before, Set<String> now) {
        before.stream().filter(name -> !now.contains(name)).forEach(this::removeListenersOf);
        for (String name : now) {
            try {
                if (!closed
                        && !before.contains(name)
                        && !AnnotatedListener.on(beans, name).isEmpty()) {
                    postProcessAfterInitialization(beans.getBean(name), name);
                }
            } catch (RuntimeException e) {
                log.error("The listeners of bean '{}' cannot start", Text.oneLine(name), e);
            }
        }
        lookAgain(now);
    }

    void close() {
        closed = true;
    }
}
