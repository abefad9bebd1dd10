package io.reliableamqp.autoconfigure;

import io.reliableamqp.ReliableListener;
import java.lang.reflect.Method;
import java.util.ArrayList;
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

/** One {@code @ReliableListener} on one bean's method. */
record AnnotatedListener(String beanName, Method method, ReliableListener annotation) {

    /** Found from the beans' types, so that none has to exist yet, and lazy ones are not missed. */
    static List<AnnotatedListener> findAll(ConfigurableListableBeanFactory beans) {
        List<AnnotatedListener> found = new ArrayList<>();
        for (String name : beans.getBeanNamesForType(Object.class, true, false)) {
            Class<?> type = ScopedProxyUtils.isScopedTarget(name) ? null : typeOf(beans, name);
            if (type == null
                    || type.getName().startsWith("org.springframework.")
                    || !AnnotationUtils.isCandidateClass(type, ReliableListener.class)) {
                continue;
            }
            MethodIntrospector.MetadataLookup<Set<ReliableListener>> lookup = method -> {
                Set<ReliableListener> all =
                        AnnotatedElementUtils.findMergedRepeatableAnnotations(method, ReliableListener.class);
                return all.isEmpty() ? null : all;
            };
            MethodIntrospector.selectMethods(type, lookup)
                    .forEach((method, all) ->
                            all.forEach(annotation -> found.add(new AnnotatedListener(name, method, annotation))));
        }
        return found;
    }

    private static @Nullable Class<?> typeOf(ConfigurableListableBeanFactory beans, String name) {
        Object existing = beans.isCurrentlyInCreation(name) ? null : beans.getSingleton(name);
        Class<?> type = existing == null || existing instanceof FactoryBean
                ? beans.getType(name, false)
                : AopProxyUtils.ultimateTargetClass(existing);
        return type == null ? null : ClassUtils.getUserClass(type);
    }

    String place() {
        return "@ReliableListener on " + method.getDeclaringClass().getSimpleName() + "." + method.getName()
                + " (bean '" + beanName + "')";
    }
}
