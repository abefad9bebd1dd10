package io.reliableamqp.handler;

import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/** A method and the attributes of its {@code @ReliableHandler}, with their expressions resolved. */
public record HandlerMethod(Method method, List<String> routingKeys, List<String> types, boolean isDefault) {

    /** Tells overloads apart. */
    String name() {
        return Arrays.stream(method.getParameterTypes())
                .map(Class::getSimpleName)
                .collect(Collectors.joining(", ", method.getName() + "(", ")"));
    }
}
