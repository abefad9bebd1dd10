package io.reliableamqp.send;

import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;

/** Stands in for an object, and passes on the calls that it has no interest in. */
interface Forwarding {

    @Nullable
    Object handle(Method method, Object[] arguments) throws Throwable;

    /** It is equal only to itself. */
    static <T> T proxy(Class<T> type, Forwarding handler) {
        return type.cast(Proxy.newProxyInstance(
                type.getClassLoader(), new Class<?>[] {type}, (proxy, method, arguments) -> switch (method.getName()) {
                    case "equals" -> proxy == arguments[0];
                    case "hashCode" -> System.identityHashCode(proxy);
                    default -> handler.handle(method, arguments);
                }));
    }

    static @Nullable Object to(Object target, Method method, Object[] arguments) throws Throwable {
        return AopUtils.invokeJoinpointUsingReflection(target, method, arguments);
    }
}
