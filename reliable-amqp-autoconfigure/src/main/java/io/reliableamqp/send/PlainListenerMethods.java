package io.reliableamqp.send;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.listener.adapter.MessageListenerAdapter;
import org.springframework.amqp.rabbit.listener.adapter.MessagingMessageListenerAdapter;
import org.springframework.amqp.rabbit.listener.api.RabbitListenerErrorHandler;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.messaging.handler.HandlerMethod;

/** What is needed of the adapter that calls {@code @RabbitListener} methods. Spring has no getters for these. */
final class PlainListenerMethods {
    private PlainListenerMethods() {}

    static boolean haveResults(@Nullable Object listener) {
        if (!(listener instanceof MessagingMessageListenerAdapter adapter)) {
            return listener instanceof MessageListenerAdapter;
        }
        DirectFieldAccessor fields = new DirectFieldAccessor(adapter);
        return Stream.of("invokerHandlerMethod", "delegatingHandler.handlers")
                .map(path -> "handlerAdapter." + path)
                .filter(path -> fields.isReadableProperty(path) && fields.getPropertyValue(path) != null)
                .map(fields::getPropertyValue)
                .flatMap(value -> value instanceof List<?> several ? several.stream() : Stream.of(value))
                .anyMatch(handler -> ((HandlerMethod) handler).getMethod().getReturnType() != void.class);
    }

    /** Only the error handler learns why a future failed, so this puts one in front that tells the delivery. */
    static void reportFailures(@Nullable Object listener) {
        if (!(listener instanceof MessagingMessageListenerAdapter adapter)
                || !haveResults(adapter)
                || !adapter.isAsyncReplies()) {
            return;
        }
        DirectFieldAccessor fields = new DirectFieldAccessor(adapter);
        if (Boolean.TRUE.equals(fields.getPropertyValue("returnExceptions"))) {
            // The failure is the reply, and nothing is requeued.
            return;
        }
        Object own = fields.getPropertyValue("errorHandler");
        // A lambda would not link on every Spring AMQP, because the exception's class has moved.
        InvocationHandler handler = (proxy, method, arguments) -> {
            if (method.getDeclaringClass() == Object.class) {
                return method.invoke(adapter, arguments);
            }
            Throwable failure = (Throwable) arguments[3];
            if (own != null) {
                try {
                    return method.invoke(own, arguments);
                } catch (InvocationTargetException e) {
                    failure = e.getTargetException();
                }
            }
            PlainDelivery delivery = PlainDelivery.of(arguments[1]);
            if (delivery != null) {
                delivery.failedWith(failure);
            }
            throw failure;
        };
        Class<?> type = RabbitListenerErrorHandler.class;
        fields.setPropertyValue(
                "errorHandler", Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, handler));
    }
}
