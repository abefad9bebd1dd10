package io.reliableamqp.send;

import java.lang.reflect.Method;
import java.lang.reflect.UndeclaredThrowableException;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.support.RabbitExceptionTranslator;
import org.springframework.util.ReflectionUtils;

/** A step of {@code RabbitTemplate} that it offers no way to take alone. */
record TemplateMethod(Method method) {

    static TemplateMethod named(String name, int parameters) {
        Method method = Stream.of(RabbitTemplate.class.getDeclaredMethods())
                .filter(each -> each.getName().equals(name) && each.getParameterCount() == parameters)
                .findFirst()
                .orElseThrow();
        ReflectionUtils.makeAccessible(method);
        return new TemplateMethod(method);
    }

    /** A checked exception is translated as the template would. */
    @Nullable
    Object call(RabbitTemplate template, @Nullable Object... arguments) {
        try {
            return ReflectionUtils.invokeMethod(method, template, arguments);
        } catch (UndeclaredThrowableException e) {
            throw RabbitExceptionTranslator.convertRabbitAccessException(e.getUndeclaredThrowable());
        }
    }
}
