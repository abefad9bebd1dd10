package io.reliableamqp.tests.support;

import static java.util.Objects.requireNonNull;

import com.fasterxml.jackson.annotation.JsonFormat;
import com.rabbitmq.client.ConnectionFactory;
import io.netty.channel.Channel;
import io.reliableamqp.test.RabbitNode;
import java.time.Duration;
import java.time.LocalDate;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.BiConsumer;
import java.util.function.BooleanSupplier;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.batch.MessageBatch;
import org.springframework.amqp.rabbit.connection.CorrelationData.Confirm;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.boot.amqp.autoconfigure.RabbitConnectionDetails;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.core.retry.RetryTemplate;
import org.springframework.messaging.handler.annotation.support.DefaultMessageHandlerMethodFactory;
import tools.jackson.databind.BeanDescription;
import tools.jackson.databind.DeserializationConfig;
import tools.jackson.databind.PropertyNamingStrategies;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.deser.ValueDeserializerModifier;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.module.SimpleModule;

/** What the tests need of Boot 4. The class of this name in {@code src/boot3} has the same for Boot 3. */
public final class Boot {

    private Boot() {}

    public static Health health(App app) {
        return requireNonNull(app.context()
                .getBean("reliableAmqpHealthIndicator", HealthIndicator.class)
                .health());
    }

    public static MessageConverter jsonConverter() {
        return new JacksonJsonMessageConverter();
    }

    public static void readSnakeCase(DefaultMessageHandlerMethodFactory methods, String datePattern) {
        methods.setMessageConverter(
                new org.springframework.messaging.converter.JacksonJsonMessageConverter(JsonMapper.builder()
                        .propertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
                        .withConfigOverride(
                                LocalDate.class, date -> date.setFormat(JsonFormat.Value.forPattern(datePattern)))
                        .build()));
    }

    /** A Jackson module that is shown each class's deserializer. */
    public static Object moduleThatSees(BiConsumer<Class<?>, Object> seen) {
        return new SimpleModule("own").setDeserializerModifier(new ValueDeserializerModifier() {
            @Override
            public ValueDeserializer<?> modifyDeserializer(
                    DeserializationConfig config, BeanDescription.Supplier type, ValueDeserializer<?> usual) {
                seen.accept(type.getBeanClass(), usual);
                return usual;
            }
        });
    }

    public static boolean isAck(Confirm confirm) {
        return confirm.ack();
    }

    public static String reason(Confirm confirm) {
        return String.valueOf(confirm.reason());
    }

    public static Message message(MessageBatch batch) {
        return batch.message();
    }

    public static void retrySends(RabbitTemplate template) {
        template.setRetryTemplate(new RetryTemplate());
    }

    public static void restart(App app) {
        app.context().restart();
    }

    /** Puts the client on Netty. The result tells whether a connection's buffer is full. */
    public static BooleanSupplier useNetty(ConnectionFactory client, Duration writeTimeout) {
        List<Channel> transports = new CopyOnWriteArrayList<>();
        client.netty().enqueuingTimeout(writeTimeout).channelCustomizer(transports::add);
        return () -> transports.stream().anyMatch(each -> !each.isWritable());
    }

    /** A service connection to the shared node. */
    public static class ConnectionDetails implements RabbitConnectionDetails {
        @Override
        public List<Address> getAddresses() {
            return List.of(new Address("127.0.0.1", RabbitNode.shared().port()));
        }
    }
}
