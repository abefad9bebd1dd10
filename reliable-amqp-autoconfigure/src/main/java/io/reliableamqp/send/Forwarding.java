package io.reliableamqp.send;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;

/** Stands in for an object, and passes on the calls that it has no interest in. */
interface Forwarding {

    @Nullable
    Object handle(Method method, Object[] arguments) throws Throwable;

    /** What the proxy is equal to, besides itself. */
    default Object identity() {
        return this;
    }

    static <T> T proxy(Class<T> type, Forwarding handler) {
        return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, new Calls(handler)));
    }

    /** The handler of such a proxy, or null for anything else. */
    static @Nullable Forwarding behind(@Nullable Object proxy) {
        return proxy != null
                        && Proxy.isProxyClass(proxy.getClass())
                        && Proxy.getInvocationHandler(proxy) instanceof Calls calls
                ? calls.handler()
                : null;
    }

    record Calls(Forwarding handler) implements InvocationHandler {
        @Override
        public @Nullable Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
            return switch (method.getName()) {
                case "equals" -> {
                    Forwarding other = behind(arguments[0]);
                    yield handler.identity().equals(other == null ? arguments[0] : other.identity());
                }
                case "hashCode" -> handler.identity().hashCode();
                default -> handler.handle(method, arguments);
            };
        }
    }

    static @Nullable Object to(Object target, Method method, Object[] arguments) throws Throwable {
        return AopUtils.invokeJoinpointUsingReflection(target, method, arguments);
    }
}
