package io.reliableamqp.autoconfigure;

import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.send.ProtectedTemplate;
import io.reliableamqp.support.Aside;
import io.reliableamqp.support.SetupException;
import java.util.List;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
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
            List<Annotated> ignored = new Switch.Enabled().isOn(environment) ? List.of() : Annotated.findAll(beans);
            if (!ignored.isEmpty()) {
                throw new SetupException(
                        "reliable-amqp.enabled is false, so " + ignored.get(0).place() + " would never run.",
                        "Enable it, or remove the listener. To keep listeners from starting, set reliable-amqp.listener.auto-startup to false.");
            }
        };
    }

    @Configuration(proxyBeanMethods = false)
    @Conditional(Switch.Enabled.class)
    @EnableConfigurationProperties(ReliableAmqpProperties.class)
    static class Enabled {

        @Bean
        static BeanAdapter reliableAmqpBeanAdapter(
                ConfigurableListableBeanFactory beans, ConfigurableEnvironment environment) {
            EnvironmentVariables.respell(environment);
            UnknownKeys.refuse(environment);
            // It would otherwise hold up the start when the first template is created.
            Aside.run("start", ProtectedTemplate::prepare);
            return new BeanAdapter(beans, environment);
        }

        @Bean(Infrastructure.BEAN_NAME)
        Infrastructure reliableAmqpInfrastructure(
                ReliableAmqpProperties properties,
                ConfigurableListableBeanFactory beans,
                Environment environment,
                BeanAdapter adapter) {
            return new Infrastructure(properties, beans, environment, adapter.held(), adapter.json());
        }

        @Bean
        @ConditionalOnMissingBean
        ReliablePublisher reliablePublisher(Infrastructure infrastructure) {
            return infrastructure.sender("", "");
        }

        @Bean(Listeners.BEAN_NAME)
        Listeners reliableAmqpListeners(
                ReliableAmqpProperties properties,
                ConfigurableListableBeanFactory beans,
                Infrastructure infrastructure,
                BeanAdapter adapter) {
            return new Listeners(properties, beans, infrastructure, adapter);
        }

        @Bean
        Enforcement reliableAmqpEnforcement(ReliableAmqpProperties properties, ConfigurableListableBeanFactory beans) {
            return new Enforcement(properties, beans);
        }
    }
}
