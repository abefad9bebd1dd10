package io.reliableamqp.broker;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.Address;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ShutdownListener;
import io.reliableamqp.support.Mocks;
import java.lang.reflect.Method;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionListener;
import org.springframework.amqp.rabbit.support.RabbitExceptionTranslator;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.util.ReflectionUtils;

/** What is needed of a Spring connection factory beyond its public interface. */
public final class FactoryAccess {

    /** How long to wait for the broker to answer the closing of a connection. */
    static final int CLOSE_MILLIS = 1000;

    private FactoryAccess() {}

    /** The client's factory behind it, or null if it has none of its own. */
    static com.rabbitmq.client.@Nullable ConnectionFactory clientOf(ConnectionFactory factory) {
        return targetOf(factory) instanceof AbstractConnectionFactory spring && !Mocks.isMock(spring)
                ? spring.getRabbitConnectionFactory()
                : null;
    }

    /** Whether others may use a connection that it gives us, and it can make one that they may not. */
    static boolean sharesConnections(ConnectionFactory factory) {
        return isPlain(targetOf(factory))
                && !(targetOf(factory) instanceof CachingConnectionFactory caching
                        && caching.getCacheMode() == CachingConnectionFactory.CacheMode.CONNECTION);
    }

    private static ConnectionFactory targetOf(ConnectionFactory factory) {
        try {
            return factory instanceof Advised proxy
                            && proxy.getTargetSource().getTarget() instanceof ConnectionFactory target
                    ? targetOf(target)
                    : factory;
        } catch (Exception e) {
            throw RabbitExceptionTranslator.convertRabbitAccessException(e);
        }
    }

    /** A new connection that Spring shares with nobody, or null if this factory cannot make one. */
    static @Nullable Connection connectUnshared(ConnectionFactory given) {
        ConnectionFactory factory = targetOf(given);
        Method connect = ReflectionUtils.findMethod(AbstractConnectionFactory.class, "createBareConnection");
        if (connect == null || !isPlain(factory)) {
            return null;
        }
        ReflectionUtils.makeAccessible(connect);
        return ReflectionUtils.invokeMethod(connect, factory)
                        instanceof org.springframework.amqp.rabbit.connection.Connection opened
                ? opened.getDelegate()
                : null;
    }

    /** As {@link #connectUnshared}. A listener that sends whenever a connection closes would otherwise never be done. */
    static @Nullable Connection connectUnheard(ConnectionFactory factory) {
        Connection own = connectUnshared(factory);
        if (own != null && targetOf(factory) instanceof ShutdownListener springs) {
            own.removeShutdownListener(springs);
            own.clearBlockedListeners();
        }
        return own;
    }

    /** Empty if they are not a fixed list. */
    public static List<?> addressesOf(ConnectionFactory given) {
        ConnectionFactory factory = targetOf(given);
        DirectFieldAccessor fields = new DirectFieldAccessor(factory);
        if (!isPlain(factory)
                || !fields.isReadableProperty("addresses")
                || !fields.isReadableProperty("addressResolver")
                || fields.getPropertyValue("addressResolver") != null) {
            return List.of();
        }
        return fields.getPropertyValue("addresses") instanceof List<?> addresses
                ? addresses
                : List.of(new Address(factory.getHost(), factory.getPort()));
    }

    /** The locks that it and its publishing factory hold while they tell their listeners of a new connection. */
    public static List<ReentrantLock> connectionLocksOf(ConnectionFactory factory) {
        return Stream.of(factory, factory.getPublisherConnectionFactory())
                .filter(AbstractConnectionFactory.class::isInstance)
                .map(each -> new DirectFieldAccessor(each)
                        .getPropertyValue(each instanceof CachingConnectionFactory ? "connectionLock" : "lock"))
                .filter(ReentrantLock.class::isInstance)
                .map(ReentrantLock.class::cast)
                .toList();
    }

    /** Puts it before the other listeners of the factory and its publishing factory, unless one of its class is there. */
    public static boolean addFirst(AbstractConnectionFactory factory, ConnectionListener listener) {
        if (listenersOf(factory).stream().anyMatch(listener.getClass()::isInstance)) {
            return false;
        }
        factory.addConnectionListener(listener);
        Stream.of(factory, factory.getPublisherConnectionFactory())
                .filter(each -> each instanceof AbstractConnectionFactory && !AopUtils.isAopProxy(each))
                .forEach(each -> Collections.rotate(listenersOf(each), 1));
        return true;
    }

    private static List<?> listenersOf(Object factory) {
        return (List<?>)
                requireNonNull(new DirectFieldAccessor(factory).getPropertyValue("connectionListener.delegates"));
    }

    /** The fields of a proxy or a mock are empty. */
    private static boolean isPlain(ConnectionFactory factory) {
        return clientOf(factory) != null && !AopUtils.isAopProxy(factory);
    }
}
