package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import io.reliableamqp.convert.Conversion;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Mocks;
import java.lang.reflect.Modifier;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.connection.RoutingConnectionFactory;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.support.AopUtils;

/**
 * Reroutes a {@code RabbitTemplate}'s sends, and nothing else. The template still prepares each message, with its own
 * post-processors and observation, and writes it to a channel that is really our publisher.
 */
public final class ProtectedTemplate implements MethodInterceptor {

    static final Set<String> SENDS = Set.of("send", "convertAndSend", "correlationConvertAndSend");
    private static final TemplateField FACTORY = TemplateField.named("connectionFactory");
    private static final TemplateField INVOKE_CHANNEL = TemplateField.named("dedicatedChannels");

    private final RabbitTemplate template;
    private final Function<ConnectionFactory, BrokerClient> brokers;
    private final SendPath path;

    private ProtectedTemplate(
            RabbitTemplate template, Function<ConnectionFactory, BrokerClient> brokers, SendPath path) {
        this.template = template;
        this.brokers = brokers;
        this.path = path;
    }

    public static Object wrap(
            RabbitTemplate template, Function<ConnectionFactory, BrokerClient> brokers, SendPath path) {
        ProxyFactory proxy = new ProxyFactory(template);
        proxy.setProxyTargetClass(true);
        // Skips Spring's warning about the final setConnectionFactory, which passOnFactory makes work.
        proxy.setOptimize(true);
        proxy.addAdvice(new ProtectedTemplate(template, brokers, path));
        return proxy.getProxy(template.getClass().getClassLoader());
    }

    /** Generates the proxy's class, which takes a tenth of a second the first time. */
    public static void prepare() {
        SendPath unused =
                new SendPath(new SendRules(List.of(), false, UnaryOperator.identity()), new HeldSends(), Runnable::run);
        wrap(
                new RabbitTemplate(),
                factory -> {
                    throw new UnsupportedOperationException();
                },
                unused);
    }

    /** Why wrapping this template would change what it does, or null. */
    public static @Nullable String obstacle(RabbitTemplate template) {
        if (Mocks.isMock(template) || Mocks.isMock(template.getConnectionFactory())) {
            return "a mock";
        }
        if (template instanceof BatchingRabbitTemplate) {
            return "it batches";
        }
        if (template.getConnectionFactory() instanceof RoutingConnectionFactory) {
            return "its connection factory routes";
        }
        Class<?> type = AopUtils.getTargetClass(template);
        boolean overrides = Arrays.stream(type.getMethods())
                .anyMatch(method -> SENDS.contains(method.getName())
                        && !method.getDeclaringClass().isAssignableFrom(RabbitTemplate.class));
        return overrides || Modifier.isFinal(type.getModifiers())
                ? "its class is final or has its own send methods"
                : null;
    }

    @Override
    public @Nullable Object invoke(MethodInvocation call) throws Throwable {
        passOnFactory(((ProxyMethodInvocation) call).getProxy());
        if (!SENDS.contains(call.getMethod().getName())
                || template.getConnectionFactory() instanceof RoutingConnectionFactory
                || (INVOKE_CHANNEL.of(template) instanceof ThreadLocal<?> channel && channel.get() != null)) {
            return call.proceed();
        }
        convertAndSend(call);
        return null;
    }

    /** A final method cannot be intercepted, so {@code setConnectionFactory} leaves its argument in the proxy. */
    private void passOnFactory(Object proxy) {
        if (FACTORY.of(proxy) instanceof ConnectionFactory factory) {
            template.setConnectionFactory(factory);
            FACTORY.clear(proxy);
        }
    }

    /** Every overload is: exchange?, routing key?, payload, post-processor?, correlation data?. */
    private void convertAndSend(MethodInvocation call) {
        Class<?>[] types = call.getMethod().getParameterTypes();
        @Nullable Object[] arguments = call.getArguments();
        int names = types[0] != String.class ? 0 : types[1] != String.class ? 1 : 2;
        String exchange = template.nullSafeExchange(names == 2 ? (String) arguments[0] : null);
        String routingKey = template.nullSafeRoutingKey(names > 0 ? (String) arguments[names - 1] : null);
        int last = types.length - 1;
        CorrelationData correlation = types[last] == CorrelationData.class ? (CorrelationData) arguments[last] : null;

        Object payload = requireNonNull(arguments[names], "The payload must not be null");
        Message message = payload instanceof Message given
                ? Conversion.copyOf(given)
                : template.getMessageConverter().toMessage(payload, new MessageProperties());
        if (names < last && arguments[names + 1] instanceof MessagePostProcessor postProcessor) {
            message = postProcessor.postProcessMessage(message, correlation, exchange, routingKey);
        }
        send(exchange, routingKey, message, correlation);
    }

    private void send(String exchange, String routingKey, Message message, @Nullable CorrelationData correlation) {
        if (SpringsOwnSends.trySend(template, path.rules(), exchange, routingKey, message, correlation)) {
            return;
        }
        TemplateCallbacks callbacks = TemplateCallbacks.of(template, message, correlation);
        // A caller with correlation data may wait for its future before the transaction ends.
        SendRequest.Kind kind = correlation == null ? SendRequest.Kind.USUAL : SendRequest.Kind.IMMEDIATE;
        Channel ours = publishingTo((properties, body) -> path.send(
                brokers.apply(template.getConnectionFactory()),
                new SendRequest(exchange, routingKey, properties, body, kind),
                template.isChannelTransacted(),
                callbacks));
        template.doSend(ours, exchange, routingKey, message, false, correlation);
    }

    private static Channel publishingTo(BiConsumer<BasicProperties, byte[]> publisher) {
        return (Channel) Proxy.newProxyInstance(
                Channel.class.getClassLoader(), new Class<?>[] {Channel.class}, (channel, method, arguments) -> {
                    // The only other call is a transacted template's commit, which the publisher has done.
                    if (method.getName().equals("basicPublish")) {
                        publisher.accept((BasicProperties) arguments[3], (byte[]) arguments[4]);
                    }
                    return null;
                });
    }
}
