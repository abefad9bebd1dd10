package io.reliableamqp.autoconfigure;

import java.util.List;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;

/** The application's annotated listeners, found once. Only a bean that sends while it is being created needs an earlier look. */
final class ListenerDiscovery {
    private final ConfigurableListableBeanFactory beans;
    private final ReliableAmqpProperties properties;
    private volatile @Nullable List<ListenerDefinition> found;

    ListenerDiscovery(ConfigurableListableBeanFactory beans, ReliableAmqpProperties properties) {
        this.beans = beans;
        this.properties = properties;
    }

    /** Call when all singletons exist. Until then a bean's type may be known only as the interface that its method returns. */
    List<ListenerDefinition> complete() {
        List<ListenerDefinition> all = all();
        found = all;
        return all;
    }

    List<ListenerDefinition> all() {
        List<ListenerDefinition> known = found;
        return known != null
                ? known
                : AnnotatedListener.findAll(beans).stream()
                        .flatMap(each -> new AnnotationReader(each, beans, properties)
                                .definitions(() -> beans.getBean(each.beanName())).stream())
                        .toList();
    }
}
