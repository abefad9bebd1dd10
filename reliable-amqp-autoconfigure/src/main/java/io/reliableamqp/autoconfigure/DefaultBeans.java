package io.reliableamqp.autoconfigure;

import java.util.Arrays;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.AbstractBeanDefinition;

/** Finds the bean that Boot's own auto-configuration would be given for a type. */
final class DefaultBeans {
    private DefaultBeans() {}

    /**
     * The only or the primary bean. {@code getIfUnique} alone would also give a sole bean that is declared with
     * {@code defaultCandidate = false}, which is meant only for those who name it.
     */
    static <T> @Nullable T unique(ConfigurableListableBeanFactory beans, Class<T> type) {
        String[] names = beans.getBeanNamesForType(type);
        return names.length > 0 && Arrays.stream(names).noneMatch(name -> isDefaultCandidate(beans, name))
                ? null
                : beans.getBeanProvider(type).getIfUnique();
    }

    private static boolean isDefaultCandidate(ConfigurableListableBeanFactory beans, String name) {
        return !beans.containsBeanDefinition(name)
                || !(beans.getMergedBeanDefinition(name) instanceof AbstractBeanDefinition definition)
                || (definition.isAutowireCandidate() && definition.isDefaultCandidate());
    }
}
