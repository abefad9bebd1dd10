package io.reliableamqp.test;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.SmartLifecycle;
import org.springframework.core.env.MapPropertySource;
import org.springframework.core.env.MutablePropertySources;
import org.springframework.test.context.ContextConfigurationAttributes;
import org.springframework.test.context.ContextCustomizer;
import org.springframework.test.context.ContextCustomizerFactory;
import org.springframework.test.context.MergedContextConfiguration;
import org.springframework.test.context.TestContext;
import org.springframework.test.context.TestContextAnnotationUtils;
import org.springframework.test.context.TestExecutionListener;

/** What {@link ReliableAmqpTest} does. Spring's test framework finds it through {@code spring.factories}. */
final class TestIntegration implements ContextCustomizerFactory, TestExecutionListener {

    @Override
    public @Nullable ContextCustomizer createContextCustomizer(
            Class<?> testClass, List<ContextConfigurationAttributes> attributes) {
        return isAnnotated(testClass) ? Customizer.INSTANCE : null;
    }

    @Override
    public void afterTestMethod(TestContext test) throws IOException {
        if (isAnnotated(test.getTestClass()) && test.hasApplicationContext()) {
            test.getApplicationContext().getBean(Traffic.class).reset();
        }
    }

    private static boolean isAnnotated(Class<?> testClass) {
        return TestContextAnnotationUtils.hasAnnotation(testClass, ReliableAmqpTest.class);
    }

    /** One instance, so that annotated tests can share a cached context. */
    private enum Customizer implements ContextCustomizer {
        INSTANCE;

        @Override
        public void customizeContext(ConfigurableApplicationContext context, MergedContextConfiguration configuration) {
            MutablePropertySources sources = context.getEnvironment().getPropertySources();
            PrivateBroker broker = new PrivateBroker(context);
            sources.addFirst(broker);
            sources.addLast(new MapPropertySource(
                    "reliable-amqp test defaults", Map.of("reliable-amqp.listener.max-retry-delay", "50ms")));
            Traffic traffic = new Traffic(context);
            ConfigurableListableBeanFactory beans = context.getBeanFactory();
            beans.registerSingleton("reliableAmqpTraffic", traffic);
            beans.registerSingleton("reliableAmqpTestKitAccess", traffic.library);
            beans.registerSingleton(
                    "reliableAmqpQueueCheck",
                    new BeforeListenersStart(() -> traffic.findPurgeableQueues(broker.servesEveryConnectionFactory())));
        }
    }

    /** Runs once, though Spring stops and starts a cached context. */
    private static final class BeforeListenersStart implements SmartLifecycle {

        private final Runnable action;
        private volatile boolean done;

        BeforeListenersStart(Runnable action) {
            this.action = action;
        }

        @Override
        public void start() {
            action.run();
            done = true;
        }

        @Override
        public void stop() {}

        @Override
        public boolean isRunning() {
            return done;
        }

        /** Just after the connection factory. */
        @Override
        public int getPhase() {
            return Integer.MIN_VALUE + 1;
        }
    }
}
