package io.reliableamqp.test;

import io.reliableamqp.autoconfigure.TestKitAccess;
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
import org.springframework.test.context.support.AbstractTestExecutionListener;
import org.springframework.test.context.transaction.TestTransaction;

/** What {@link ReliableAmqpTest} does. Spring's test framework finds it through {@code spring.factories}. */
final class TestIntegration implements ContextCustomizerFactory, TestExecutionListener {

    @Override
    public @Nullable ContextCustomizer createContextCustomizer(
            Class<?> testClass, List<ContextConfigurationAttributes> attributes) {
        ReliableAmqpTest annotation = annotationOf(testClass);
        return annotation == null ? null : new Customizer(annotation.strictRouting());
    }

    @Override
    public void afterTestMethod(TestContext test) throws IOException {
        if (annotationOf(test.getTestClass()) != null && test.hasApplicationContext()) {
            Traffic traffic = test.getApplicationContext().getBean(Traffic.class);
            if (TestTransaction.isActive() && !TestTransaction.isFlaggedForRollback()) {
                // Spring would commit, and so let the held sends go, only after it has reset the listeners' mocks.
                test.setAttribute(ResetAfterCommit.TRAFFIC, traffic);
                TestTransaction.end();
                traffic.settle();
            } else {
                traffic.reset();
            }
        }
    }

    /** For a test that commits, whose {@code @AfterTransaction} methods may still ask what it has sent. */
    static final class ResetAfterCommit extends AbstractTestExecutionListener {

        private static final String TRAFFIC = ResetAfterCommit.class.getName();

        /** After those methods, and before a dirty context is closed. */
        @Override
        public int getOrder() {
            return 3500;
        }

        @Override
        public void afterTestMethod(TestContext test) throws IOException {
            if (test.removeAttribute(TRAFFIC) instanceof Traffic traffic) {
                traffic.reset();
            }
        }
    }

    static @Nullable ReliableAmqpTest annotationOf(Class<?> testClass) {
        return TestContextAnnotationUtils.findMergedAnnotation(testClass, ReliableAmqpTest.class);
    }

    /** A record, so that annotated tests can share a cached context. */
    private record Customizer(boolean strictRouting) implements ContextCustomizer {

        @Override
        public void customizeContext(ConfigurableApplicationContext context, MergedContextConfiguration configuration) {
            MutablePropertySources sources = context.getEnvironment().getPropertySources();
            ConfigurableListableBeanFactory beans = context.getBeanFactory();
            PrivateBroker broker = PrivateBroker.forTest(context.getEnvironment(), beans);
            sources.addFirst(broker);
            sources.addLast(new MapPropertySource(
                    "reliable-amqp test defaults", Map.of("reliable-amqp.listener.max-retry-delay", "50ms")));
            Traffic traffic = new Traffic(beans, strictRouting);
            context.addBeanFactoryPostProcessor(new RecordingSenders(traffic));
            beans.registerSingleton("reliableAmqpTraffic", traffic);
            beans.registerSingleton(TestKitAccess.BEAN_NAME, traffic.library);
            beans.registerSingleton("reliableAmqpQueueCheck", new BeforeListenersStart(() -> {
                if (traffic.library.hasStarter()) {
                    traffic.library.watchQueues(broker.servesEveryConnectionFactory());
                }
            }));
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
