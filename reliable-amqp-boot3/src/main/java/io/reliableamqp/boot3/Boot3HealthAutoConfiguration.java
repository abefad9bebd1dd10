package io.reliableamqp.boot3;

import io.reliableamqp.actuate.Monitor;
import io.reliableamqp.actuate.ReliableAmqpHealth;
import org.springframework.boot.actuate.autoconfigure.health.ConditionalOnEnabledHealthIndicator;
import org.springframework.boot.actuate.health.Health;
import org.springframework.boot.actuate.health.HealthIndicator;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.context.annotation.Bean;

/** Internal. The health indicator in Boot 3's types, which Boot 4 moved. */
@AutoConfiguration(afterName = "io.reliableamqp.autoconfigure.OperationsAutoConfiguration")
@ConditionalOnClass(ConditionalOnEnabledHealthIndicator.class)
@ConditionalOnBean(Monitor.class)
public final class Boot3HealthAutoConfiguration {

    @Bean
    @ConditionalOnEnabledHealthIndicator("reliable-amqp")
    @ConditionalOnMissingBean(name = "reliableAmqpHealthIndicator")
    HealthIndicator reliableAmqpHealthIndicator(Monitor monitor) {
        ReliableAmqpHealth health = new ReliableAmqpHealth(monitor);
        return () -> {
            ReliableAmqpHealth.Report report = health.report();
            return Health.status(report.status()).withDetails(report.details()).build();
        };
    }
}
