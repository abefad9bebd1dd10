package io.reliableamqp.autoconfigure;

import io.reliableamqp.ReliableHandler;
import io.reliableamqp.handler.HandlerMethod;
import io.reliableamqp.handler.NameResolver;
import java.lang.reflect.Method;
import java.util.Comparator;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;

/**
 * The application's code behind a listener.
 *
 * @param place names it in an error
 * @param beanName empty if it was registered from code
 * @param method null if it has {@code handlers}
 * @param queues those that its annotation names; empty if it was registered from code
 * @param listId the id of an annotation that gives a list of queues, whose settings count for each; or else empty
 */
record ListenerSource(
        String place,
        String beanName,
        Supplier<Object> target,
        @Nullable Method method,
        List<HandlerMethod> handlers,
        List<String> queues,
        String listId) {

    /** The {@link ReliableHandler} methods of a class, in the same order at every start. */
    static List<HandlerMethod> handlersOf(Class<?> type, NameResolver names) {
        MethodIntrospector.MetadataLookup<ReliableHandler> lookup =
                each -> AnnotatedElementUtils.findMergedAnnotation(each, ReliableHandler.class);
        return MethodIntrospector.selectMethods(type, lookup).entrySet().stream()
                .map(each -> new HandlerMethod(
                        each.getKey(),
                        names.all("routingKeys", each.getValue().routingKeys()),
                        names.all("type", each.getValue().type()),
                        each.getValue().isDefault()))
                .sorted(Comparator.comparing(each -> each.method().toString()))
                .toList();
    }
}
