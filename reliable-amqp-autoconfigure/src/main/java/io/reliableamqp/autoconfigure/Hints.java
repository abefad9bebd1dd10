package io.reliableamqp.autoconfigure;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Consumer;
import com.rabbitmq.client.ExceptionHandler;
import com.rabbitmq.client.impl.AMQConnection;
import com.rabbitmq.client.impl.ChannelN;
import io.reliableamqp.handler.LambdaHandler;
import io.reliableamqp.send.ProtectedTemplate;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.AsyncRabbitTemplate;
import org.springframework.amqp.rabbit.config.AbstractRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.config.BaseRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.config.ContainerCustomizer;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.AbstractRoutingConnectionFactory;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.ChannelProxy;
import org.springframework.amqp.rabbit.connection.CompositeConnectionListener;
import org.springframework.amqp.rabbit.connection.Connection;
import org.springframework.amqp.rabbit.connection.PublisherCallbackChannelImpl;
import org.springframework.amqp.rabbit.connection.RabbitAccessor;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.RabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.amqp.rabbit.listener.adapter.AbstractAdaptableMessageListener;
import org.springframework.amqp.rabbit.listener.adapter.MessagingMessageListenerAdapter;
import org.springframework.amqp.rabbit.listener.api.RabbitListenerErrorHandler;
import org.springframework.amqp.rabbit.support.MessagePropertiesConverter;
import org.springframework.aop.SpringProxy;
import org.springframework.aop.framework.Advised;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aot.hint.MemberCategory;
import org.springframework.aot.hint.RuntimeHints;
import org.springframework.aot.hint.RuntimeHintsRegistrar;
import org.springframework.aot.hint.TypeReference;
import org.springframework.core.DecoratingProxy;
import org.springframework.messaging.handler.invocation.InvocableHandlerMethod;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/** What the library reflects on, proxies or loads, for Spring's ahead-of-time processing. */
final class Hints implements RuntimeHintsRegistrar {

    @Override
    public void registerHints(RuntimeHints hints, @Nullable ClassLoader classLoader) {
        hints.resources()
                .registerPattern("io/reliableamqp/jdbc/*.sql")
                .registerPattern("io/reliableamqp/actuate/page/*");
        hints.proxies()
                .registerJdkProxy(Channel.class)
                .registerJdkProxy(AopProxyUtils.completeJdkProxyInterfaces(Channel.class))
                .registerJdkProxy(Connection.class)
                .registerJdkProxy(MessagePropertiesConverter.class)
                .registerJdkProxy(Consumer.class)
                .registerJdkProxy(ExceptionHandler.class)
                .registerJdkProxy(ChannelProxy.class)
                .registerJdkProxy(RabbitListenerErrorHandler.class)
                .registerJdkProxy(ContainerCustomizer.class)
                .registerJdkProxy(RabbitListenerContainerFactory.class);
        hints.reflection()
                .registerType(
                        RabbitTemplate.class,
                        MemberCategory.INVOKE_DECLARED_METHODS,
                        MemberCategory.INVOKE_PUBLIC_METHODS)
                .registerType(RabbitAccessor.class, MemberCategory.INVOKE_PUBLIC_METHODS)
                .registerType(ContainerCustomizer.class, MemberCategory.INVOKE_PUBLIC_METHODS)
                .registerType(RabbitListenerEndpointRegistry.class, MemberCategory.INVOKE_PUBLIC_METHODS)
                .registerType(LambdaHandler.class, MemberCategory.INVOKE_PUBLIC_METHODS)
                // Virtual threads are made by reflection.
                .registerType(Thread.class, MemberCategory.INVOKE_PUBLIC_METHODS)
                .registerType(TypeReference.of("java.lang.Thread$Builder"), MemberCategory.INVOKE_PUBLIC_METHODS)
                .registerType(AbstractConnectionFactory.class, MemberCategory.INVOKE_DECLARED_METHODS)
                .registerType(AbstractRoutingConnectionFactory.class, MemberCategory.INVOKE_DECLARED_METHODS)
                // Copying a caller's message reads and writes every property.
                .registerType(MessageProperties.class, MemberCategory.INVOKE_PUBLIC_METHODS);
        List<Class<?>> withFields = new ArrayList<>(List.of(
                RabbitTemplate.class,
                RabbitAccessor.class,
                BaseRabbitListenerContainerFactory.class,
                AbstractRabbitListenerContainerFactory.class,
                AbstractMessageListenerContainer.class,
                AbstractAdaptableMessageListener.class,
                MessagingMessageListenerAdapter.class,
                com.rabbitmq.client.ConnectionFactory.class,
                AsyncRabbitTemplate.class,
                InvocableHandlerMethod.class,
                AbstractConnectionFactory.class,
                AbstractRoutingConnectionFactory.class,
                CompositeConnectionListener.class,
                PublisherCallbackChannelImpl.class,
                AMQConnection.class,
                ChannelN.class,
                CachingConnectionFactory.class));
        withFields.addAll(List.of(CachingConnectionFactory.class.getDeclaredClasses()));
        // These moved in Spring AMQP 4.1.
        for (String parent : List.of("rabbit.listener", "listener")) {
            for (String type : List.of("HandlerAdapter", "DelegatingInvocableHandler")) {
                String name = "org.springframework.amqp." + parent + ".adapter." + type;
                if (ClassUtils.isPresent(name, classLoader)) {
                    withFields.add(ClassUtils.resolveClassName(name, classLoader));
                }
            }
        }
        // One by one, since Spring 6 and 7 have different categories for all fields.
        withFields.forEach(type -> ReflectionUtils.doWithLocalFields(type, hints.reflection()::registerField));
        for (String optional : List.of(
                "org.springframework.amqp.support.converter.JacksonJsonMessageConverter",
                "reactor.core.publisher.Mono",
                "kotlinx.coroutines.Job",
                "kotlinx.coroutines.reactor.MonoKt",
                "kotlin.reflect.full.KCallables")) {
            hints.reflection().registerTypeIfPresent(classLoader, optional);
        }
        // A container with advice calls its listener through a proxy of this private interface.
        hints.proxies()
                .registerJdkProxy(proxy -> proxy.proxiedInterfaces(TypeReference.of(
                                AbstractMessageListenerContainer.class.getName() + "$ContainerDelegate"))
                        .proxiedInterfaces(SpringProxy.class, Advised.class, DecoratingProxy.class));
        // Spring keeps the classes that are generated while it processes, and a native image can generate none.
        ProtectedTemplate.prepare();
    }
}
