package io.reliableamqp.autoconfigure;

import io.reliableamqp.send.SendInterceptors;
import io.reliableamqp.support.Mocks;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.config.BaseRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.util.ObjectUtils;

/** Says at start-up which of the application's hooks into Spring AMQP our listeners and our publisher do not run. */
record SkippedHooks(ListableBeanFactory beans, Listeners listeners, RabbitBeanPostProcessor adapter)
        implements SmartInitializingSingleton {
    private static final Logger log = LoggerFactory.getLogger(SkippedHooks.class);

    @Override
    public void afterSingletonsInstantiated() {
        if (!listeners.all().isEmpty()) {
            beans.getBeansOfType(BaseRabbitListenerContainerFactory.class, false, false)
                    .forEach(this::checkFactory);
        }
        beans.getBeansOfType(RabbitTemplate.class, false, false).forEach(SkippedHooks::checkTemplate);
    }

    private void checkFactory(String name, Object factory) {
        // Spring has getters for only some of these.
        DirectFieldAccessor fields = new DirectFieldAccessor(factory);
        List<String> hooks = Stream.of("adviceChain", "afterReceivePostProcessors", "beforeSendReplyPostProcessors")
                .filter(field ->
                        fields.isReadableProperty(field) && !ObjectUtils.isEmpty(fields.getPropertyValue(field)))
                .collect(Collectors.toCollection(ArrayList::new));
        // What it sets shows only on a container, and an application may have none left.
        if (adapter.hasCustomizer(name)) {
            hooks.add("a ContainerCustomizer");
        }
        if (!hooks.isEmpty()) {
            log.warn(
                    "The container factory '{}' has {}, which no @ReliableListener runs. For those, use a"
                            + " ListenerInterceptor, a SendInterceptor, or their own retry settings.",
                    name,
                    String.join(" and ", hooks));
        }
    }

    private static void checkTemplate(String name, RabbitTemplate template) {
        Collection<MessagePostProcessor> all =
                Mocks.isMock(template) ? null : template.getBeforePublishPostProcessors();
        if (all != null && !all.stream().allMatch(SendInterceptors.class::isInstance)) {
            log.info(
                    "The post-processors of template '{}' do not run for ReliablePublisher or a @ReliableListener's"
                            + " reply. A SendInterceptor runs for all three.",
                    name);
        }
    }
}
