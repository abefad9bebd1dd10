package io.reliableamqp.autoconfigure;

import io.reliableamqp.listen.Listener;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.MessageListener;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerEndpoint;
import org.springframework.amqp.rabbit.listener.MessageListenerContainer;
import org.springframework.amqp.rabbit.listener.RabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/** A listener as {@code RabbitListenerEndpointRegistry} knows it, where applications stop and start it by id. */
@SuppressWarnings("removal") // The only container interface that Spring AMQP 4.0 has.
final class ListenerContainer implements MessageListenerContainer {

    private final Listener listener;
    private volatile boolean autoStartup;
    private volatile @Nullable RabbitListenerEndpointRegistry registeredWith;

    ListenerContainer(Listener listener) {
        this.listener = listener;
        this.autoStartup = listener.settings().autoStartup();
    }

    void registerWith(RabbitListenerEndpointRegistry registry) {
        SimpleRabbitListenerEndpoint endpoint = new SimpleRabbitListenerEndpoint();
        endpoint.setId(listener.settings().id());
        // The factory method's signature differs between Spring AMQP 4.0 and 4.1, so no compiled class fits both.
        Class<?> type = RabbitListenerContainerFactory.class;
        registry.registerListenerContainer(endpoint, (RabbitListenerContainerFactory<?>) Proxy.newProxyInstance(
                type.getClassLoader(), new Class<?>[] {type}, (proxy, method, arguments) -> this));
        registeredWith = registry;
    }

    void unregister() {
        RabbitListenerEndpointRegistry registry = registeredWith;
        if (registry != null) {
            // Its return type changed in Spring AMQP 4.1.
            Method unregister = ClassUtils.getMethod(
                    RabbitListenerEndpointRegistry.class, "unregisterListenerContainer", String.class);
            ReflectionUtils.invokeMethod(
                    unregister, registry, listener.settings().id());
        }
    }

    @Override
    @SuppressWarnings("FutureReturnValueIgnored") // It subscribes when it can.
    public void start() {
        listener.start();
    }

    @Override
    public void stop() {
        listener.stop().join();
    }

    @Override
    @SuppressWarnings("FutureReturnValueIgnored")
    public void stop(Runnable callback) {
        listener.stop().thenRun(callback);
    }

    @Override
    public boolean isRunning() {
        return listener.isStarted();
    }

    @Override
    public boolean isAutoStartup() {
        return autoStartup;
    }

    @Override
    public void setAutoStartup(boolean autoStartup) {
        this.autoStartup = autoStartup;
    }

    @Override
    public @Nullable Object getMessageListener() {
        return null;
    }

    @Override
    public void setupMessageListener(MessageListener messageListener) {
        throw fixed();
    }

    @Override
    public void setQueueNames(String... queues) {
        throw fixed();
    }

    @Override
    public void setListenerId(String id) {
        throw fixed();
    }

    private UnsupportedOperationException fixed() {
        return new UnsupportedOperationException("Set this on the annotation, or under reliable-amqp.listeners."
                + listener.settings().id());
    }
}
