package io.reliableamqp.autoconfigure;

import io.reliableamqp.send.PlainListenerAdvice;
import io.reliableamqp.support.SetupException;
import io.reliableamqp.support.Text;
import java.util.Arrays;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.AcknowledgeMode;
import org.springframework.amqp.core.Exchange;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.DirectReplyToMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.SmartLifecycle;
import org.springframework.util.PatternMatchUtils;

/**
 * Refuses the application's own declarations and containers that would lose messages. It runs once all of them exist,
 * before anything consumes.
 */
final class Enforcement implements SmartLifecycle {

    private static final Logger log = LoggerFactory.getLogger(Enforcement.class);

    private final ReliableAmqpProperties properties;
    private final ConfigurableListableBeanFactory beans;

    Enforcement(ReliableAmqpProperties properties, ConfigurableListableBeanFactory beans) {
        this.properties = properties;
        this.beans = beans;
    }

    @Override
    public void start() {
        new OwnDeclarations(beans)
                .byName()
                .forEach((bean, all) -> all.forEach(declarable -> {
                    if (declarable instanceof Queue queue
                            && !queue.isDurable()
                            && !queue.isExclusive()
                            && !queue.isAutoDelete()
                            && !queue.getName().isEmpty()) {
                        nonDurable("Queue", queue.getName(), bean);
                    } else if (declarable instanceof Exchange exchange
                            && !exchange.isDurable()
                            && !exchange.isAutoDelete()) {
                        nonDurable("Exchange", exchange.getName(), bean);
                    }
                }));
        beans.getBeansOfType(AbstractMessageListenerContainer.class, false, true)
                .forEach(this::checkAcknowledgeMode);
        beans.getBeanProvider(RabbitListenerEndpointRegistry.class).forEach(registry -> {
            for (Object each : registry.getListenerContainers()) {
                if (each instanceof AbstractMessageListenerContainer container) {
                    checkAcknowledgeMode(container.getListenerId(), container);
                }
            }
        });
    }

    private void nonDurable(String kind, String name, String bean) {
        if (!PatternMatchUtils.simpleMatch(
                properties.topology().allowNonDurable().toArray(String[]::new), name)) {
            violated(
                    properties,
                    kind + " '" + name + "' (bean '" + bean + "') has durable=false, so a broker restart deletes it.",
                    "Make it durable, make it plainly temporary (auto-delete), or list it in reliable-amqp.topology.allow-non-durable.");
        }
    }

    private void checkAcknowledgeMode(String name, AbstractMessageListenerContainer container) {
        if (PlainListenerAdvice.sharesCommitWithAcks(container) && hasTransactedTemplate()) {
            violated(
                    properties,
                    "Listener container '" + name + "' on " + Arrays.toString(container.getQueueNames())
                            + " is transacted, and has acknowledge mode MANUAL or a batch size above 1. It commits its acks"
                            + " before the broker returns a send that no queue takes, so a crash can lose that message.",
                    "Use AUTO and a batch size of 1, or @ReliableListener(transactional = true). If the messages may be lost,"
                            + " list the transacted template in reliable-amqp.publisher.exclude-templates.");
        }
        // The broker allows direct reply-to no other mode.
        if (container.getAcknowledgeMode() == AcknowledgeMode.NONE
                && !(container instanceof DirectReplyToMessageListenerContainer)) {
            violated(
                    properties,
                    "Listener container '" + name + "' on " + Arrays.toString(container.getQueueNames())
                            + " has acknowledge mode NONE, so a failure or a stop loses its messages.",
                    "Use AUTO or MANUAL (see spring.rabbitmq.listener.*.acknowledge-mode), or @ReliableListener.");
        }
    }

    private boolean hasTransactedTemplate() {
        return beans.getBeansOfType(RabbitTemplate.class, false, true).entrySet().stream()
                .anyMatch(bean -> bean.getValue().isChannelTransacted()
                        && !properties.publisher().excludeTemplates().contains(bean.getKey()));
    }

    static void violated(ReliableAmqpProperties properties, String problem, String remedy) {
        if (properties.enforce() == ReliableAmqpProperties.Enforce.FAIL) {
            throw new SetupException(problem, remedy + " To start all the same, set reliable-amqp.enforce to warn.");
        }
        log.warn("{} {}", Text.oneLine(problem), remedy);
    }

    @Override
    public void stop() {}

    @Override
    public boolean isRunning() {
        return false;
    }

    @Override
    public int getPhase() {
        return Integer.MIN_VALUE;
    }
}
