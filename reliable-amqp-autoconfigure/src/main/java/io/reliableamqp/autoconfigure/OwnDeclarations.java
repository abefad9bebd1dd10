package io.reliableamqp.autoconfigure;

import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Text;
import java.io.IOException;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.Declarable;
import org.springframework.amqp.core.Declarables;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;

/** The queues, exchanges and bindings that the application declares as beans. */
record OwnDeclarations(ConfigurableListableBeanFactory beans) {
    private static final Logger log = LoggerFactory.getLogger(OwnDeclarations.class);

    /** The application's declarations by bean name. Those of {@code @RabbitListener} are beans too. */
    Map<String, Collection<Declarable>> byName() {
        Map<String, Collection<Declarable>> found = new LinkedHashMap<>();
        beans.getBeansOfType(Declarable.class, false, true).forEach((name, one) -> found.put(name, List.of(one)));
        beans.getBeansOfType(Declarables.class, false, true)
                .forEach((name, many) -> found.put(name, many.getDeclarables()));
        return found;
    }

    /** After {@link #byName}: the beans that wait for the bean which this thread is creating. */
    List<String> pending(Class<?>... types) {
        return Stream.of(types)
                .flatMap(type -> Stream.of(beans.getBeanNamesForType(type, false, true)))
                .filter(name -> !beans.containsSingleton(name))
                .toList();
    }

    /**
     * Spring's admin asks for every declaration when a connection opens. On another thread it would wait for the bean
     * that is being created, while that bean waits for its send.
     */
    void connectIfPending(BrokerClient broker) {
        List<String> pending = pending(Declarable.class, Declarables.class);
        if (!pending.isEmpty()) {
            log.warn(
                    "A bean sends while it is being created, and the beans {} wait for it, so what its message needs may not be declared yet. Send from an ApplicationRunner, or make those @Bean methods static.",
                    Text.oneLine(pending));
            try {
                broker.consuming().connect();
                broker.publishing().connect();
            } catch (IOException e) {
                log.debug("Could not connect; the send will say so", e);
            }
        }
    }
}
