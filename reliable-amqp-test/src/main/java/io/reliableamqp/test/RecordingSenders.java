package io.reliableamqp.test;

import static java.util.Objects.requireNonNullElse;

import io.reliableamqp.ReliablePublisher;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.config.BeanFactoryPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.beans.factory.support.BeanDefinitionRegistry;
import org.springframework.beans.factory.support.RootBeanDefinition;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Gives a test slice a publisher and a template that record their sends, and need no broker. */
final class RecordingSenders implements BeanFactoryPostProcessor {

    private final Traffic traffic;

    RecordingSenders(Traffic traffic) {
        this.traffic = traffic;
    }

    @Override
    public void postProcessBeanFactory(ConfigurableListableBeanFactory beans) {
        if (traffic.isSlice()) {
            addIfMissing(beans, "reliablePublisher", ReliablePublisher.class, Publisher::new);
            addIfMissing(beans, "rabbitTemplate", RabbitTemplate.class, Template::new);
        }
    }

    private static <T> void addIfMissing(
            ConfigurableListableBeanFactory beans, String name, Class<T> type, Supplier<T> bean) {
        if (beans.getBeanNamesForType(type, true, false).length == 0 && !beans.containsBean(name)) {
            ((BeanDefinitionRegistry) beans).registerBeanDefinition(name, new RootBeanDefinition(type, bean));
        }
    }

    /** A slice's test runs in a transaction that never commits, so a send shows at once, as a row does. */
    private CompletableFuture<Void> record(String exchange, String routingKey, Message message, boolean holdable) {
        message.getMessageProperties().setReceivedExchange(exchange);
        message.getMessageProperties().setReceivedRoutingKey(routingKey);
        CompletableFuture<Void> outcome = CompletableFuture.completedFuture(null);
        traffic.sends.add(message, outcome);
        if (holdable
                && TransactionSynchronizationManager.isActualTransactionActive()
                && TransactionSynchronizationManager.isSynchronizationActive()
                && !TransactionSynchronizationManager.isCurrentTransactionReadOnly()) {
            TransactionSynchronizationManager.registerSynchronization(new UndoneByRollback(outcome));
        }
        return CompletableFuture.completedFuture(null);
    }

    private static final class UndoneByRollback implements TransactionSynchronization {
        private final CompletableFuture<?> outcome;
        private final Set<Object> laterSavepoints = Collections.newSetFromMap(new IdentityHashMap<>());

        UndoneByRollback(CompletableFuture<?> outcome) {
            this.outcome = outcome;
        }

        @Override
        public void savepoint(Object savepoint) {
            laterSavepoints.add(savepoint);
        }

        @Override
        public void savepointRollback(Object savepoint) {
            if (!laterSavepoints.contains(savepoint)) {
                afterCompletion(STATUS_ROLLED_BACK);
            }
        }

        @Override
        public void afterCompletion(int status) {
            if (status == STATUS_ROLLED_BACK) {
                outcome.obtrudeException(new IllegalStateException("Rolled back"));
            }
        }
    }

    private final class Publisher implements ReliablePublisher {
        @Override
        public CompletableFuture<Void> publish(
                String exchange, String key, Object payload, MessagePostProcessor options) {
            return record(exchange, key, traffic.library.writeLikePublisher(exchange, key, payload, options), true);
        }

        @Override
        public CompletableFuture<Void> publishNow(
                String exchange, String key, Object payload, MessagePostProcessor options) {
            return record(exchange, key, traffic.library.writeLikePublisher(exchange, key, payload, options), false);
        }
    }

    /** Every other send method ends in one of these. */
    private final class Template extends RabbitTemplate {
        @Override
        public void afterPropertiesSet() {}

        @Override
        public void convertAndSend(
                @Nullable String exchange,
                @Nullable String key,
                Object payload,
                @Nullable CorrelationData correlation) {
            convertAndSend(exchange, key, payload, message -> message, correlation);
        }

        @Override
        public void send(
                @Nullable String exchange,
                @Nullable String key,
                Message message,
                @Nullable CorrelationData correlation) {
            convertAndSend(exchange, key, message, correlation);
        }

        @Override
        public void convertAndSend(
                @Nullable String givenExchange,
                @Nullable String givenKey,
                Object payload,
                MessagePostProcessor options,
                @Nullable CorrelationData correlation) {
            String exchange = requireNonNullElse(givenExchange, getExchange());
            String key = requireNonNullElse(givenKey, getRoutingKey());
            Message message = traffic.library.writeLikeTemplate(exchange, key, payload, options);
            var unused = record(exchange, key, message, correlation == null);
            if (correlation != null) {
                correlation.getFuture().complete(new CorrelationData.Confirm(true, null));
            }
        }
    }
}
