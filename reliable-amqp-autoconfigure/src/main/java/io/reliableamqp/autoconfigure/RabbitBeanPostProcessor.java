package io.reliableamqp.autoconfigure;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.broker.DeliveryThrottle;
import io.reliableamqp.broker.FactoryAccess;
import io.reliableamqp.convert.JsonConverter;
import io.reliableamqp.convert.JsonFallbackConverter;
import io.reliableamqp.send.HeldSends;
import io.reliableamqp.send.InputCopies;
import io.reliableamqp.send.PlainListenerAdvice;
import io.reliableamqp.send.ProtectedChannel;
import io.reliableamqp.send.ProtectedTemplate;
import io.reliableamqp.send.RawPublishes;
import io.reliableamqp.support.Mocks;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.rabbit.AsyncRabbitTemplate;
import org.springframework.amqp.rabbit.config.AbstractRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.config.ContainerCustomizer;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory;
import org.springframework.amqp.rabbit.connection.AbstractRoutingConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.transaction.RabbitTransactionManager;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.scope.ScopedProxyUtils;
import org.springframework.aop.support.AopUtils;
import org.springframework.beans.DirectFieldAccessor;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.beans.factory.config.ConfigurableListableBeanFactory;
import org.springframework.boot.context.properties.bind.Binder;
import org.springframework.core.env.Environment;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.util.ReflectionUtils;
import org.springframework.util.function.SingletonSupplier;

/** Adapts the application's templates, transaction managers, listener containers and Rabbit factories as they are created. */
final class RabbitBeanPostProcessor implements BeanPostProcessor {
    private static final Logger log = LoggerFactory.getLogger(RabbitBeanPostProcessor.class);

    /** The most that any broker can be set to accept. The client's default, 64 MiB, is below that of RabbitMQ 3. */
    private static final int LARGEST_BODY = 512 * 1024 * 1024 + 1;

    private final ConfigurableListableBeanFactory beans;
    private final Environment environment;
    private final Supplier<ReliableAmqpProperties> properties;
    private final Supplier<SharedResources> resources;
    private final HeldSends held = new HeldSends();
    private final JsonConverter json;
    private final Map<String, String> templates = new ConcurrentSkipListMap<>();
    private final Set<String> customized = ConcurrentHashMap.newKeySet();

    RabbitBeanPostProcessor(ConfigurableListableBeanFactory beans, Environment environment) {
        this.beans = beans;
        this.environment = environment;
        this.properties = SingletonSupplier.of(() -> beans.getBean(ReliableAmqpProperties.class));
        this.resources = SingletonSupplier.of(() -> beans.getBean(SharedResources.class));
        this.json = ApplicationJson.of(beans, environment);
    }

    @Override
    public Object postProcessBeforeInitialization(Object bean, String name) {
        if (bean instanceof AbstractMessageListenerContainer container && !Mocks.isMock(bean)) {
            advise(container);
        }
        return bean;
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
        if (bean instanceof RabbitTemplate template) {
            return protect(template, name);
        }
        // A transaction's hooks are told of the manager itself, and not of its proxy.
        Object target = Objects.requireNonNullElse(AopProxyUtils.getSingletonTarget(bean), bean);
        if (target instanceof ConnectionFactory factory) {
            protectChannels(factory, name);
        }
        if (target instanceof RabbitTransactionManager manager) {
            resources.get().sendPath().commitReturns().attachTo(manager);
        } else if (target instanceof ConfigurableTransactionManager manager
                && target instanceof PlatformTransactionManager) {
            held.attachTo(manager);
        } else if (bean instanceof AbstractRabbitListenerContainerFactory<?> factory && !Mocks.isMock(bean)) {
            adaptContainers(factory, name);
        } else if (bean instanceof AsyncRabbitTemplate template && !Mocks.isMock(bean)) {
            moveDirectReplies(template);
        } else if (bean instanceof AbstractConnectionFactory factory && !Mocks.isMock(bean)) {
            acceptLargestBodies(factory);
            DeliveryThrottle.install(factory.getRabbitConnectionFactory());
        }
        return bean;
    }

    /** @param name empty if it is not known to be a bean */
    private void protectChannels(@Nullable Object factory, String name) {
        if (factory == null || AopUtils.isAopProxy(factory) || Mocks.isMock(factory)) {
            return;
        }
        if (factory instanceof AbstractRoutingConnectionFactory) {
            DirectFieldAccessor fields = new DirectFieldAccessor(factory);
            protectChannels(fields.getPropertyValue("defaultTargetConnectionFactory"), "");
            if (fields.getPropertyValue("targetConnectionFactories") instanceof Map<?, ?> targets) {
                targets.values().forEach(target -> protectChannels(target, ""));
            }
        } else if (factory instanceof AbstractConnectionFactory spring) {
            // The client is that of the bean as the application sees it, which may be a proxy.
            String seen = ScopedProxyUtils.isScopedTarget(name) ? ScopedProxyUtils.getOriginalBeanName(name) : name;
            Supplier<ConnectionFactory> asSeen =
                    () -> beans.containsSingleton(seen) ? beans.getBean(seen, ConnectionFactory.class) : spring;
            FactoryAccess.addFirst(spring, connection -> prepareForBindingBeans(asSeen));
            RawPublishes.install(
                    spring,
                    () -> resources.get().sendPath(),
                    () -> resources.get().brokers().of(asSeen.get()));
        }
    }

    private void prepareForBindingBeans(Supplier<ConnectionFactory> factory) {
        try {
            BindingBeans bindings = new BindingBeans(beans);
            if (!bindings.needNothingElse()) {
                resources.get().brokers().prepareFor(bindings, factory.get());
            }
        } catch (RuntimeException e) {
            // A listener's names may need the bean that is connecting. Start-up reports a real mistake later.
            log.debug("Could not work out what the application's bindings need", e);
        }
    }

    @SuppressWarnings("unchecked")
    private <C extends AbstractMessageListenerContainer> void adaptContainers(
            AbstractRabbitListenerContainerFactory<C> factory, String name) {
        DirectFieldAccessor fields = new DirectFieldAccessor(factory);
        if (hasNoConverterBean() && fields.getPropertyValue("messageConverter") == null) {
            factory.setMessageConverter(withJson(new SimpleMessageConverter(), () ->
                    (ConnectionFactory) requireNonNull(fields.getPropertyValue("connectionFactory"))));
        }
        Object own = fields.getPropertyValue("containerCustomizer");
        if (own != null) {
            customized.add(name);
        }
        // A lambda would not link on Spring AMQP 4.0, where the parameter's type is in another package.
        InvocationHandler customizer = (proxy, method, arguments) -> {
            if (method.getDeclaringClass() == Object.class) {
                return method.invoke(this, arguments);
            }
            if (own != null) {
                ReflectionUtils.invokeMethod(method, own, arguments);
            }
            advise((AbstractMessageListenerContainer) arguments[0]);
            return null;
        };
        factory.setContainerCustomizer((ContainerCustomizer<C>) Proxy.newProxyInstance(
                ContainerCustomizer.class.getClassLoader(), new Class<?>[] {ContainerCustomizer.class}, customizer));
    }

    private void advise(AbstractMessageListenerContainer container) {
        protectChannels(new DirectFieldAccessor(container).getPropertyValue("connectionFactory"), "");
        SharedResources shared = resources.get();
        PlainListenerAdvice.install(
                container,
                held,
                shared.sendPath(),
                shared.brokers()::of,
                properties.get().publisher().timeout());
    }

    private Object protect(RabbitTemplate template, String name) {
        String leftAlone = whyLeftAlone(template, name);
        templates.put(name, leftAlone == null ? "protected" : "left alone (" + leftAlone + ")");
        if (leftAlone != null) {
            if (!Mocks.isMock(template)) {
                ProtectedChannel.leaveAlone(template);
            }
            return template;
        }
        protectChannels(template.getConnectionFactory(), "");
        if (template.getMessageConverter().getClass() == SimpleMessageConverter.class && hasNoConverterBean()) {
            template.setMessageConverter(
                    withJson((SimpleMessageConverter) template.getMessageConverter(), template::getConnectionFactory));
        }
        // An alarm stops the broker from reading a connection that publishes, so listeners must not share one with
        // request and reply or invoke. A transacted channel may receive too, and stays where it was.
        boolean moved = !template.isUsePublisherConnection() && !template.isChannelTransacted();
        template.setUsePublisherConnection(template.isUsePublisherConnection() || moved);
        // Whoever has the template may send until it is destroyed itself.
        beans.registerDependentBean(SharedResources.BEAN_NAME, name);
        SharedResources shared = resources.get();
        return ProtectedTemplate.wrap(template, shared.brokers()::of, shared.sendPath(), moved);
    }

    private @Nullable String whyLeftAlone(RabbitTemplate template, String name) {
        if (Mocks.isMock(template) || Mocks.isMock(template.getConnectionFactory())) {
            return "a mock";
        }
        if (template instanceof BatchingRabbitTemplate) {
            template.setUsePublisherConnection(true);
        }
        if (properties.get().publisher().excludeTemplates().contains(name)) {
            return "excluded";
        }
        String obstacle = ProtectedTemplate.obstacle(template);
        if (obstacle != null) {
            Enforcement.violated(
                    properties.get(),
                    "The RabbitTemplate '" + name + "' can lose messages unnoticed, and cannot be protected: "
                            + obstacle + ".",
                    "Send through a plain RabbitTemplate with post-processors, or through ReliablePublisher. If its messages"
                            + " may be lost, list it in reliable-amqp.publisher.exclude-templates.");
        }
        return obstacle;
    }

    /** With direct reply-to, requests go on the channel that awaits the replies, so that must not be the listeners'. */
    private static void moveDirectReplies(AsyncRabbitTemplate template) {
        DirectFieldAccessor fields = new DirectFieldAccessor(template);
        ConnectionFactory publishing = template.getConnectionFactory().getPublisherConnectionFactory();
        if (publishing != null
                && fields.isReadableProperty("directReplyToContainer")
                && fields.getPropertyValue("directReplyToContainer")
                        instanceof AbstractMessageListenerContainer replies) {
            replies.setConnectionFactory(publishing);
        }
    }

    /** A message too large for the client would close the connection at every delivery, for ever. */
    private void acceptLargestBodies(AbstractConnectionFactory factory) {
        if (!Binder.get(environment)
                .bind("spring.rabbitmq.max-inbound-message-body-size", String.class)
                .isBound()) {
            factory.getRabbitConnectionFactory().setMaxInboundMessageBodySize(LARGEST_BODY);
        }
    }

    private boolean hasNoConverterBean() {
        return DefaultBeans.unique(beans, MessageConverter.class) == null;
    }

    private JsonFallbackConverter withJson(SimpleMessageConverter original, Supplier<ConnectionFactory> connections) {
        return new JsonFallbackConverter(original, json, properties.get().json(), (message, why) -> {
            SharedResources shared = resources.get();
            new InputCopies(
                            shared.sendPath().commitReturns(),
                            () -> shared.brokers().of(connections.get()),
                            () -> false,
                            properties.get().publisher().timeout())
                    .keepOrHandBack(message, why);
        });
    }

    HeldSends held() {
        return held;
    }

    JsonConverter json() {
        return json;
    }

    /** Whether this container factory had a customizer before it got ours. */
    boolean hasCustomizer(String factoryName) {
        return customized.contains(factoryName);
    }

    /** What was done about each template, by bean name. */
    Map<String, String> templates() {
        return templates;
    }
}
