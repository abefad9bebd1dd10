package io.reliableamqp.autoconfigure;

import com.rabbitmq.client.Channel;
import io.reliableamqp.send.ProtectedTemplate;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.config.AbstractRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.AbstractRoutingConnectionFactory;
import org.springframework.amqp.rabbit.connection.RabbitAccessor;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.RabbitListenerContainerFactory;
import org.springframework.aot.hint.MemberCategory;
import org.springframework.aot.hint.RuntimeHints;
import org.springframework.aot.hint.RuntimeHintsRegistrar;

/** What the library reflects on, proxies or loads, for Spring's ahead-of-time processing. */
final class Hints implements RuntimeHintsRegistrar {

    @Override
    public void registerHints(RuntimeHints hints, @Nullable ClassLoader classLoader) {
        hints.resources()
                .registerPattern("io/reliableamqp/jdbc/*.sql")
                .registerPattern("io/reliableamqp/actuate/page.*");
        hints.proxies().registerJdkProxy(Channel.class).registerJdkProxy(RabbitListenerContainerFactory.class);
        hints.reflection()
                .registerType(
                        RabbitTemplate.class,
                        MemberCategory.ACCESS_DECLARED_FIELDS,
                        MemberCategory.INVOKE_DECLARED_METHODS,
                        MemberCategory.INVOKE_PUBLIC_METHODS)
                .registerType(
                        RabbitAccessor.class,
                        MemberCategory.ACCESS_DECLARED_FIELDS,
                        MemberCategory.INVOKE_PUBLIC_METHODS)
                .registerType(AbstractRabbitListenerContainerFactory.class, MemberCategory.ACCESS_DECLARED_FIELDS)
                .registerType(AbstractRoutingConnectionFactory.class, MemberCategory.INVOKE_DECLARED_METHODS)
                // Copying a caller's message reads and writes every property.
                .registerType(MessageProperties.class, MemberCategory.INVOKE_PUBLIC_METHODS);
        // Spring keeps the classes that are generated while it processes, and a native image can generate none.
        ProtectedTemplate.prepare();
    }
}
