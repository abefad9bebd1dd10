package io.reliableamqp.tests.support;

import com.fasterxml.jackson.annotation.JsonFormat;
import com.fasterxml.jackson.databind.BeanDescription;
import com.fasterxml.jackson.databind.DeserializationConfig;
import com.fasterxml.jackson.databind.JsonDeserializer;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.fasterxml.jackson.databind.deser.BeanDeserializerModifier;
import com.fasterxml.jackson.databind.module.SimpleModule;
import com.rabbitmq.client.ConnectionFactory;
import io.reliableamqp.test.RabbitNode;
import java.time.Duration;
import java.time.LocalDate;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.Assumptions;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.batch.MessageBatch;
import org.springframework.amqp.rabbit.connection.CorrelationData.Confirm;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.Jackson2JsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.amqp.RabbitConnectionDetails;
import org.springframework.messaging.converter.MappingJackson2MessageConverter;
import org.springframework.messaging.handler.annotation.support.DefaultMessageHandlerMethodFactory;
import org.springframework.retry.support.RetryTemplate;

/** What the tests need of Boot 3. The class of this name in {@code src/boot4} has the same for Boot 4. */
public final class Boot {

    private Boot() {}

    public static Health health(App app) {
        return app.context()
                .getBean("reliableAmqpHealthIndicator", HealthIndicator.class)
                .health();
    }

    public static MessageConverter jsonConverter() {
        return new Jackson2JsonMessageConverter();
    }

    public static void readSnakeCase(DefaultMessageHandlerMethodFactory methods, String datePattern) {
        MappingJackson2MessageConverter converter = new MappingJackson2MessageConverter();
        converter
                .getObjectMapper()
                .findAndRegisterModules()
                .setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
                .configOverride(LocalDate.class)
                .setFormat(JsonFormat.Value.forPattern(datePattern));
        methods.setMessageConverter(converter);
    }

    /** A Jackson module that is shown each class's deserializer. */
    public static Object moduleThatSees(BiConsumer<Class<?>, Object> seen) {
        return new SimpleModule("own").setDeserializerModifier(new BeanDeserializerModifier() {
            @Override
            public JsonDeserializer<?> modifyDeserializer(
                    DeserializationConfig config, BeanDescription type, JsonDeserializer<?> usual) {
                seen.accept(type.getBeanClass(), usual);
                return usual;
            }
        });
    }

    public static boolean isAck(Confirm confirm) {
        return confirm.isAck();
    }

    public static String reason(Confirm confirm) {
        return String.valueOf(confirm.getReason());
    }

    public static Message message(MessageBatch batch) {
        return batch.getMessage();
    }

    public static void retrySends(RabbitTemplate template) {
        template.setRetryTemplate(new RetryTemplate());
    }

    public static void restart(App app) {
        app.context().stop();
        app.context().start();
    }

    public static BooleanSupplier useNetty(ConnectionFactory client, Duration writeTimeout) {
        return Assumptions.abort("Boot 3's client has no Netty transport");
    }

    /** A service connection to the shared node. */
    public static class ConnectionDetails implements RabbitConnectionDetails {
        @Override
        public List<Address> getAddresses() {
            return List.of(new Address("127.0.0.1", RabbitNode.shared().port()));
        }
    }
}
