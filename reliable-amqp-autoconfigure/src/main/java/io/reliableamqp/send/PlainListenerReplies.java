package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.Channel;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.connection.ChannelProxy;
import org.springframework.amqp.rabbit.connection.Connection;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.RabbitUtils;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.adapter.MessagingMessageListenerAdapter;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.messaging.handler.HandlerMethod;

/**
 * Moves a {@code @RabbitListener}'s replies to the publishing connection. Spring sends them on the consumer's channel,
 * and during an alarm the broker then stops reading the acks of every listener.
 */
record PlainListenerReplies(AbstractMessageListenerContainer container) implements MethodInterceptor {
    private static final Logger log = LoggerFactory.getLogger(PlainListenerReplies.class);

    /** A method that takes the channel must get the real one, and a thread that completes a future must not block. */
    static boolean appliesTo(@Nullable Object listener) {
        if (!(listener instanceof MessagingMessageListenerAdapter adapter) || adapter.isAsyncReplies()) {
            return false;
        }
        // Spring has no getters for these.
        DirectFieldAccessor fields = new DirectFieldAccessor(adapter);
        List<Method> methods = Stream.of("invokerHandlerMethod", "delegatingHandler.handlers")
                .map(path -> "handlerAdapter." + path)
                .filter(path -> isPresent(fields, path))
                .map(fields::getPropertyValue)
                .flatMap(value -> value instanceof List<?> several ? several.stream() : Stream.of(value))
                .map(handler -> ((HandlerMethod) handler).getMethod())
                .toList();
        return methods.stream().anyMatch(method -> method.getReturnType() != void.class)
                && methods.stream()
                        .flatMap(method -> Stream.of(method.getParameterTypes()))
                        .noneMatch(Channel.class::isAssignableFrom);
    }

    private static boolean isPresent(DirectFieldAccessor fields, String path) {
        return fields.isReadableProperty(path) && fields.getPropertyValue(path) != null;
    }

    @Override
    public @Nullable Object invoke(MethodInvocation call) throws Throwable {
        ConnectionFactory publishing = container.getConnectionFactory().getPublisherConnectionFactory();
        // On a transacted channel, the reply commits with the ack.
        if (publishing != null && !container.isChannelTransacted()) {
            call.getArguments()[0] = replyingOn(publishing, requireNonNull(call.getArguments()[0]));
        }
        return call.proceed();
    }

    private static Object replyingOn(ConnectionFactory publishing, Object consumersChannel) {
        return Proxy.newProxyInstance(
                Channel.class.getClassLoader(), new Class<?>[] {Channel.class}, (proxy, method, arguments) -> {
                    try {
                        return method.getName().equals("basicPublish") && publish(publishing, method, arguments)
                                ? null
                                : method.invoke(consumersChannel, arguments);
                    } catch (InvocationTargetException e) {
                        throw e.getTargetException();
                    }
                });
    }

    /** Returns false if it failed. The reply then goes Spring's way, so that no new failure can reject the request. */
    private static boolean publish(ConnectionFactory publishing, Method basicPublish, Object[] arguments) {
        Connection connection = null;
        Channel channel = null;
        try {
            connection = publishing.createConnection();
            channel = connection.createChannel(false);
            // Spring's cached channel would reopen in silence between the two calls.
            Channel physical = channel instanceof ChannelProxy cached ? cached.getTargetChannel() : channel;
            basicPublish.invoke(physical, arguments);
            // basicQos is a barrier: as on one channel, the broker has routed the reply before it reads the ack.
            physical.basicQos(0);
            return true;
        } catch (Exception e) {
            log.debug("Could not reply on the publishing connection", e);
            return false;
        } finally {
            RabbitUtils.closeChannel(channel);
            RabbitUtils.closeConnection(connection);
        }
    }
}
