package io.reliableamqp.autoconfigure;

import io.reliableamqp.ReliableHandler;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.support.SetupException;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.beans.factory.FactoryBean;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.core.MethodIntrospector;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.core.annotation.AnnotationUtils;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils.MethodFilter;

/**
 * One {@code @ReliableListener} on one bean.
 *
 * @param method null if the annotation is on the class
 */
record AnnotatedListener(
        String beanName, Class<?> type, @Nullable Method method, ReliableListener annotation) {

    /** Found from the beans' types, so that none has to exist yet, and lazy ones are not missed. */
    static List<AnnotatedListener> findAll(ConfigurableListableBeanFactory beans) {
        return Arrays.stream(beans.getBeanNamesForType(Object.class, true, false))
                .flatMap(name -> on(beans, name).stream())
                .toList();
    }

    static List<AnnotatedListener> on(ConfigurableListableBeanFactory beans, String name) {
        Class<?> type = typeOf(beans, name);
        return type == null ? List.of() : on(name, type);
    }

    static List<AnnotatedListener> on(String name, Class<?> beanType) {
        Class<?> type = ClassUtils.getUserClass(beanType);
        if (ScopedProxyUtils.isScopedTarget(name)
                || type.getName().startsWith("org.springframework.")
                || !AnnotationUtils.isCandidateClass(type, ReliableListener.class)) {
            return List.of();
        }
        List<AnnotatedListener> found = new ArrayList<>();
        Set<ReliableListener> onClass = annotationsOn(type);
        onClass.forEach(annotation -> found.add(new AnnotatedListener(name, type, null, annotation)));
        for (Method method : MethodIntrospector.selectMethods(type, (MethodFilter) AnnotatedListener::isAnnotated)) {
            if (onClass.isEmpty() && AnnotatedElementUtils.hasAnnotation(method, ReliableHandler.class)) {
                throw new SetupException(
                        "@ReliableHandler on " + type.getSimpleName() + "." + method.getName() + " would never run.",
                        "Put @ReliableListener on its class. An object for ReliableListeners.register must be no bean.");
            }
            annotationsOn(method)
                    .forEach(annotation -> found.add(new AnnotatedListener(name, type, method, annotation)));
        }
        return found;
    }

    private static boolean isAnnotated(Method method) {
        return AnnotatedElementUtils.hasAnnotation(method, ReliableHandler.class)
                || !annotationsOn(method).isEmpty();
    }

    private static Set<ReliableListener> annotationsOn(AnnotatedElement element) {
        return AnnotatedElementUtils.findMergedRepeatableAnnotations(element, ReliableListener.class);
    }

    private static @Nullable Class<?> typeOf(ConfigurableListableBeanFactory beans, String name) {
        Object existing = beans.isCurrentlyInCreation(name) ? null : beans.getSingleton(name);
        return existing == null || existing instanceof FactoryBean
                ? beans.getType(name, false)
                : AopProxyUtils.ultimateTargetClass(existing);
    }

    String place() {
        String where = method == null
                ? type.getSimpleName()
                : method.getDeclaringClass().getSimpleName() + "." + method.getName();
        return "@ReliableListener on " + where + " (bean '" + beanName + "')";
    }
}
