package io.reliableamqp.autoconfigure;

import io.reliableamqp.ReliableListeners;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.send.ProtectedTemplate;
import io.reliableamqp.support.DaemonThread;
import io.reliableamqp.support.SetupException;
import java.util.List;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.env.ConfigurableEnvironment;
import org.springframework.core.env.Environment;

/** Wires reliable-amqp. It adds no bean of a type that Boot or the application looks up, so it displaces none. */
@AutoConfiguration
public final class ReliableAmqpAutoConfiguration {

    @Bean
    static SmartInitializingSingleton reliableAmqpDisabledCheck(
            ConfigurableListableBeanFactory beans, Environment environment) {
        return () -> {
            List<AnnotatedListener> ignored = new BooleanSettingCondition.Enabled().isOn(environment)
                    ? List.of()
                    : AnnotatedListener.findAll(beans);
            if (!ignored.isEmpty()) {
                throw new SetupException(
                        "reliable-amqp.enabled is false, so " + ignored.get(0).place() + " would never run.",
                        "Enable it, or remove the listener. To keep listeners from starting, set reliable-amqp.listener.auto-startup to false.");
            }
        };
    }

    @Configuration(proxyBeanMethods = false)
    @Conditional(BooleanSettingCondition.Enabled.class)
    @EnableConfigurationProperties(ReliableAmqpProperties.class)
    static class Enabled {

        @Bean
        static RabbitBeanPostProcessor reliableAmqpBeanPostProcessor(
                ConfigurableListableBeanFactory beans, ConfigurableEnvironment environment) {
            EnvironmentVariables.respell(environment);
            UnknownKeys.refuse(environment);
            // It would otherwise hold up the start when the first template is created.
            DaemonThread.run("start", ProtectedTemplate::prepare);
            return new RabbitBeanPostProcessor(beans, environment);
        }

        @Bean(SharedResources.BEAN_NAME)
        SharedResources reliableAmqpResources(
                ReliableAmqpProperties properties,
                ConfigurableListableBeanFactory beans,
                Environment environment,
                ApplicationEventPublisher events,
                RabbitBeanPostProcessor postProcessor) {
            return new SharedResources(
                    properties, beans, environment, events, postProcessor.held(), postProcessor.json());
        }

        @Bean
        @ConditionalOnMissingBean
        ReliablePublisher reliablePublisher(SharedResources resources) {
            return resources.sender("", "");
        }

        @Bean(Listeners.BEAN_NAME)
        Listeners reliableAmqpListeners(
                ReliableAmqpProperties properties,
                ConfigurableListableBeanFactory beans,
                SharedResources resources,
                RabbitBeanPostProcessor postProcessor) {
            return new Listeners(properties, beans, resources, postProcessor);
        }

        @Bean(ListenersFromCode.BEAN_NAME)
        @ConditionalOnMissingBean
        ReliableListeners reliableListeners(
                Listeners listeners, ConfigurableListableBeanFactory beans, ReliableAmqpProperties properties) {
            return new ListenersFromCode(listeners, beans, properties);
        }

        @Bean
        SkippedHooks reliableAmqpSkippedHooks(
                ConfigurableListableBeanFactory beans, Listeners listeners, RabbitBeanPostProcessor postProcessor) {
            return new SkippedHooks(beans, listeners, postProcessor);
        }

        @Bean
        Enforcement reliableAmqpEnforcement(ReliableAmqpProperties properties, ConfigurableListableBeanFactory beans) {
            return new Enforcement(properties, beans);
        }
    }
}
