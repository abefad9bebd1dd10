package io.reliableamqp.send;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.impl.ChannelN;
import io.reliableamqp.broker.FactoryAccess;
import io.reliableamqp.publish.BrokerClient;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.ChannelProxy;
import org.springframework.amqp.rabbit.connection.Connection;
import org.springframework.amqp.rabbit.connection.ConnectionListener;
import org.springframework.amqp.rabbit.connection.ConnectionProxy;
import org.springframework.amqp.rabbit.connection.SimpleConnection;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.beans.DirectFieldAccessor;

/** Makes each channel of a Spring connection factory a {@link ProtectedChannel}, unless it is transactional. */
public final class RawPublishes implements ConnectionListener {
    private final Supplier<SendPath> path;
    private final Supplier<BrokerClient> broker;

    private RawPublishes(Supplier<SendPath> path, Supplier<BrokerClient> broker) {
        this.path = path;
        this.broker = broker;
    }

    /** Does nothing the second time. */
    public static void install(
            AbstractConnectionFactory factory, Supplier<SendPath> path, Supplier<BrokerClient> broker) {
        RawPublishes hook = new RawPublishes(path, broker);
        // Ours comes first, because another listener may leave a channel in the cache.
        if (FactoryAccess.addFirst(factory, hook)) {
            // As ManagedConnection will, but before the factory makes a channel that recovers by itself.
            factory.getRabbitConnectionFactory().setAutomaticRecoveryEnabled(false);
            factory.addChannelListener(hook::advise);
        }
    }

    /** The caching factory's {@code createConnection} is final, so this steps in between its cache and the connection. */
    @Override
    public void onCreate(@Nullable Connection created) {
        if (created instanceof ConnectionProxy cache && cache.getTargetConnection() instanceof SimpleConnection real) {
            Connection protecting = Forwarding.proxy(Connection.class, (method, arguments) -> {
                Object result = Forwarding.to(real, method, arguments);
                return result instanceof ChannelN channel && !(Boolean) arguments[0] ? proxyOf(channel) : result;
            });
            new DirectFieldAccessor(cache).setPropertyValue("target", protecting);
        }
    }

    private Object proxyOf(ChannelN channel) {
        ProxyFactory proxy = new ProxyFactory(Channel.class, new ProtectedChannel(channel, path, broker));
        proxy.setTarget(channel);
        return proxy.getProxy(getClass().getClassLoader());
    }

    /** The pooled and the thread factory hand out proxies that take advice. The pooled one reports each loan. */
    private void advise(Channel created, boolean transactional) {
        if (!transactional
                && created instanceof ChannelProxy lent
                && lent.getTargetChannel() instanceof ChannelN channel
                && created instanceof Advised proxy
                && Stream.of(proxy.getAdvisors()).noneMatch(each -> each.getAdvice() instanceof ProtectedChannel)) {
            proxy.addAdvice(0, new ProtectedChannel(channel, path, broker));
        }
    }
}
