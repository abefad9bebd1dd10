package io.reliableamqp.autoconfigure;

import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.tracing.Tracer;
import io.micrometer.tracing.propagation.Propagator;
import io.reliableamqp.DeadLetters;
import io.reliableamqp.Outbox;
import io.reliableamqp.actuate.EndpointProperties;
import io.reliableamqp.actuate.Jobs;
import io.reliableamqp.actuate.Meters;
import io.reliableamqp.actuate.Monitor;
import io.reliableamqp.actuate.RecentRates;
import io.reliableamqp.actuate.ReliableAmqpEndpoint;
import io.reliableamqp.actuate.ReliableAmqpHealth;
import io.reliableamqp.actuate.Spans;
import io.reliableamqp.deadletter.DeadLetterQueues;
import io.reliableamqp.jdbc.LeftoverRows;
import io.reliableamqp.listen.Listener;
import io.reliableamqp.support.Tracing;
import java.util.stream.Stream;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.boot.actuate.autoconfigure.endpoint.condition.ConditionalOnAvailableEndpoint;
import org.springframework.boot.actuate.endpoint.Access;
import org.springframework.boot.actuate.endpoint.EndpointAccessResolver;
import org.springframework.boot.actuate.endpoint.EndpointId;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnSingleCandidate;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.boot.health.autoconfigure.contributor.ConditionalOnEnabledHealthIndicator;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.HealthIndicator;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Conditional;
import org.springframework.context.annotation.Configuration;

/** Wires dead letters, and as much of health, meters, tracing and the endpoint as the application has a use for. */
@AutoConfiguration(
        after = {ReliableAmqpAutoConfiguration.class, StorageAutoConfiguration.class},
        afterName = {
            "org.springframework.boot.micrometer.metrics.autoconfigure.CompositeMeterRegistryAutoConfiguration",
            "org.springframework.boot.actuate.autoconfigure.metrics.CompositeMeterRegistryAutoConfiguration"
        })
@Conditional(BooleanSettingCondition.Enabled.class)
public final class OperationsAutoConfiguration {

    @Bean
    @ConditionalOnMissingBean
    static DeadLetters reliableAmqpDeadLetters(Listeners listeners) {
        return DeadLetterQueues.at(id -> {
            Listener listener = listeners.get(id);
            return new DeadLetterQueues.Place(
                    listener.broker(), listener.settings().queues());
        });
    }

    @Bean
    static Monitor reliableAmqpMonitor(
            Listeners listeners,
            SharedResources resources,
            ObjectProvider<Outbox> outbox,
            ObjectProvider<LeftoverRows> leftOver) {
        LeftoverRows rows = leftOver.getIfUnique();
        Monitor monitor = new Monitor(
                listeners::all,
                resources.brokers()::byName,
                outbox.getIfUnique(),
                () -> rows == null ? null : rows.relay(),
                () -> Stream.concat(
                        resources.sendPath().stalledListeners().problems().stream(), listeners.refusals().stream()));
        listeners.watch(monitor);
        return monitor;
    }

    /** For Boot 4. The module reliable-amqp-boot3 has the same for Boot 3. */
    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(ConditionalOnEnabledHealthIndicator.class)
    static class WithHealth {

        @Bean
        @ConditionalOnEnabledHealthIndicator("reliable-amqp")
        @ConditionalOnMissingBean(name = "reliableAmqpHealthIndicator")
        HealthIndicator reliableAmqpHealthIndicator(Monitor monitor) {
            ReliableAmqpHealth health = new ReliableAmqpHealth(monitor);
            return () -> {
                ReliableAmqpHealth.Report report = health.report();
                return Health.status(report.status())
                        .withDetails(report.details())
                        .build();
            };
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(MeterRegistry.class)
    @ConditionalOnSingleCandidate(MeterRegistry.class)
    static class WithMeters {

        @Bean
        Meters reliableAmqpMeters(MeterRegistry registry, Monitor monitor) {
            return new Meters(registry, monitor);
        }

        /** Runs after the listeners' own initialization, which is registered earlier. */
        @Bean
        SmartInitializingSingleton reliableAmqpMeterRegistration(
                Meters meters, SharedResources resources, Listeners listeners) {
            return () -> {
                resources.brokers().onEveryBroker(meters::measure);
                listeners.watch(meters);
                meters.measureOutbox();
            };
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(Tracer.class)
    static class WithTracing {

        @Bean
        Tracing reliableAmqpTracing(ObjectProvider<Tracer> tracers, ObjectProvider<Propagator> propagators) {
            Tracer tracer = tracers.getIfUnique();
            Propagator propagator = propagators.getIfUnique();
            return tracer == null || propagator == null ? Tracing.OFF : new Spans(tracer, propagator);
        }
    }

    @Configuration(proxyBeanMethods = false)
    @ConditionalOnClass(ConditionalOnAvailableEndpoint.class)
    @ConditionalOnWebApplication
    @EnableConfigurationProperties(EndpointProperties.class)
    static class WithEndpoint {

        @Bean
        @ConditionalOnAvailableEndpoint(ReliableAmqpEndpoint.class)
        static RecentRates reliableAmqpRecentRates() {
            return new RecentRates();
        }

        @Bean
        @ConditionalOnAvailableEndpoint(ReliableAmqpEndpoint.class)
        static Jobs reliableAmqpJobs(DeadLetters deadLetters) {
            return new Jobs(deadLetters);
        }

        @Bean
        @ConditionalOnAvailableEndpoint
        ReliableAmqpEndpoint reliableAmqpEndpoint(
                Monitor monitor,
                RecentRates rates,
                Jobs jobs,
                Listeners listeners,
                EndpointProperties settings,
                EndpointAccessResolver access) {
            boolean writable =
                    access.accessFor(EndpointId.of(ReliableAmqpEndpoint.ID), Access.READ_ONLY) == Access.UNRESTRICTED;
            return new ReliableAmqpEndpoint(monitor, rates, jobs, listeners::get, settings, writable);
        }
    }
}
