package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.support.SetupException;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.AbstractRoutingConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.RoutingConnectionFactory;
import org.springframework.amqp.rabbit.support.RabbitExceptionTranslator;
import org.springframework.aop.framework.Advised;
import org.springframework.util.ReflectionUtils;

/**
 * Finds the connection factory behind one that routes, or that is a scoped proxy. Spring asks such a factory on the
 * caller's thread at each send. We write on a thread of our own and keep our connections, so we must ask beforehand.
 */
public final class FactoryTargets {
    private static final Method DETERMINE_TARGET = requireNonNull(
            ReflectionUtils.findMethod(AbstractRoutingConnectionFactory.class, "determineTargetConnectionFactory"));

    static {
        ReflectionUtils.makeAccessible(DETERMINE_TARGET);
    }

    private final Map<ConnectionFactory, ConnectionFactory> scopedTargets = new ConcurrentHashMap<>();
    private final Map<ConnectionFactory, ConnectionFactory> defaultTargets = new ConcurrentHashMap<>();

    /** The factory that this thread's sends are for. A scoped proxy stands for its present target and all later ones. */
    public ConnectionFactory current(ConnectionFactory factory) {
        ConnectionFactory target = factory instanceof Advised proxy ? targetOf(factory, proxy) : factory;
        return target instanceof AbstractRoutingConnectionFactory
                ? current((ConnectionFactory) requireNonNull(ReflectionUtils.invokeMethod(DETERMINE_TARGET, target)))
                : factory;
    }

    /** The factory for a thread that has bound no lookup key, such as a listener's. Null if there is none. */
    public @Nullable ConnectionFactory byDefault(ConnectionFactory factory) {
        return factory instanceof RoutingConnectionFactory
                ? defaultTargets.computeIfAbsent(factory, key -> onNewThread(() -> current(factory)))
                : factory;
    }

    private ConnectionFactory targetOf(ConnectionFactory factory, Advised proxy) {
        ConnectionFactory target = ask(factory, proxy);
        if (!proxy.getTargetSource().isStatic() && !target.equals(scopedTargets.get(factory))) {
            follow(factory, proxy);
        }
        return target;
    }

    private synchronized void follow(ConnectionFactory factory, Advised proxy) {
        ConnectionFactory target = ask(factory, proxy);
        ConnectionFactory replaced = scopedTargets.get(factory);
        if (target.equals(replaced)) {
            return;
        }
        // The last test tells a second refresh, in this very moment, from a scope that goes by the thread.
        if (!target.equals(onNewThread(() -> ask(factory, proxy)))
                && (target.equals(ask(factory, proxy)) || replaced == null)) {
            throw new SetupException(
                    "The scoped ConnectionFactory differs from thread to thread, so a send could reach the wrong broker.",
                    "Use an AbstractRoutingConnectionFactory, or list the template in reliable-amqp.publisher.exclude-templates.");
        }
        if (replaced != null) {
            // Not every scope closes what it replaces, and we would go on using its connections.
            replaced.resetConnection();
        }
        scopedTargets.put(factory, target);
    }

    private static ConnectionFactory ask(ConnectionFactory factory, Advised proxy) {
        try {
            return proxy.getTargetSource().getTarget() instanceof ConnectionFactory target ? target : factory;
        } catch (Exception e) {
            throw RabbitExceptionTranslator.convertRabbitAccessException(e);
        }
    }

    /** Null if it fails there. The thread inherits no thread-local values. */
    private static @Nullable ConnectionFactory onNewThread(Supplier<@Nullable ConnectionFactory> lookup) {
        return CompletableFuture.<@Nullable ConnectionFactory>supplyAsync(
                        lookup, task -> new Thread(null, task, "reliable-amqp-lookup", 0, false).start())
                .exceptionally(failure -> null)
                .join();
    }
}
