package io.reliableamqp.tests.support;

import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.test.AmqpEndpoint;
import java.util.ArrayList;
import java.util.List;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.support.RootBeanDefinition;
import org.springframework.boot.Banner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.context.logging.LoggingApplicationListener;
import org.springframework.context.ApplicationEvent;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.support.GenericApplicationContext;

/** A Spring Boot application with the starter, made of the given beans and settings. */
public final class App implements AutoCloseable {

    private final ConfigurableApplicationContext context;

    private App(ConfigurableApplicationContext context) {
        this.context = context;
    }

    public static Builder on(AmqpEndpoint broker) {
        return new Builder().with(broker.properties());
    }

    public <T> T bean(Class<T> type) {
        return context.getBean(type);
    }

    public RabbitTemplate template() {
        return bean(RabbitTemplate.class);
    }

    public ReliablePublisher publisher() {
        return bean(ReliablePublisher.class);
    }

    public ConfigurableApplicationContext context() {
        return context;
    }

    @Override
    public void close() {
        context.close();
    }

    public static final class Builder {

        private final List<String> arguments = new ArrayList<>();
        private final List<Class<?>> sources = new ArrayList<>(List.of(AutoConfigured.class));
        private final List<Object> beans = new ArrayList<>();

        /** Settings as {@code key=value}. A later one replaces an earlier one. */
        public Builder with(String... settings) {
            for (String setting : settings) {
                arguments.removeIf(
                        earlier -> earlier.startsWith("--" + setting.substring(0, setting.indexOf('=') + 1)));
                arguments.add("--" + setting);
            }
            return this;
        }

        /** Each is a configuration or component class, or else an object that becomes a bean. */
        public App start(Object... parts) {
            for (Object part : parts) {
                if (part instanceof Class<?> type) {
                    sources.add(type);
                } else {
                    beans.add(part);
                }
            }
            SpringApplication application = new SpringApplication(sources.toArray(Class<?>[]::new));
            application.setBannerMode(Banner.Mode.OFF);
            application.setLogStartupInfo(false);
            application.setRegisterShutdownHook(false);
            application.setListeners(application.getListeners().stream()
                    .map(each -> each instanceof LoggingApplicationListener ? new LoggingInTurn() : each)
                    .toList());
            application.addInitializers((GenericApplicationContext context) -> {
                for (int i = 0; i < beans.size(); i++) {
                    Object bean = beans.get(i);
                    RootBeanDefinition definition = new RootBeanDefinition(bean.getClass());
                    definition.setInstanceSupplier(() -> bean);
                    context.registerBeanDefinition("bean" + i, definition);
                }
            });
            return new App(application.run(arguments.toArray(String[]::new)));
        }
    }

    /** Applications that start side by side set up the JVM's one logging system, which is not thread-safe. */
    private static final class LoggingInTurn extends LoggingApplicationListener {
        @Override
        public void onApplicationEvent(ApplicationEvent event) {
            synchronized (LoggingInTurn.class) {
                super.onApplicationEvent(event);
            }
        }
    }

    @EnableAutoConfiguration
    public static class AutoConfigured {}
}
