package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import io.reliableamqp.convert.Conversion;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.publish.OutboundMessage;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Set;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Function;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.AsyncRabbitTemplate;
import org.springframework.amqp.rabbit.connection.ChannelProxy;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.ConnectionFactoryUtils;
import org.springframework.amqp.rabbit.connection.ConsumerChannelRegistry;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.connection.RabbitUtils;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitOperations;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.support.AopUtils;
import org.springframework.asm.ClassReader;
import org.springframework.expression.Expression;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ClassUtils;

/**
 * Reroutes a {@code RabbitTemplate}'s sends. The template still prepares each message, with its own
 * post-processors and observation, and writes it to a channel that is really our publisher.
 */
public final class ProtectedTemplate implements MethodInterceptor {

    private static final Set<String> SENDS = Set.of("send", "convertAndSend", "correlationConvertAndSend");
    private static final int METHOD_REFERENCE = 10;
    private static final TemplateField FACTORY = TemplateField.named("connectionFactory");
    private static final TemplateField INVOKE_CHANNEL = TemplateField.named("dedicatedChannels");

    private static final TemplateField INVOKE_COUNT = TemplateField.named("activeTemplateCallbacks");
    private static final TemplateField SELECTOR = TemplateField.named("sendConnectionFactorySelectorExpression");

    private static final TemplateMethod SELECT = TemplateMethod.named("obtainTargetConnectionFactory", 2);

    private final RabbitTemplate template;
    private final Function<ConnectionFactory, BrokerClient> brokers;
    private final SendPath path;
    private final boolean moved;
    private final TemplateRequests requests;

    @SuppressWarnings("ThreadLocalUsage") // One per template, like the template's own.
    private final ThreadLocal<@Nullable Channel> lent = new ThreadLocal<>();

    private ProtectedTemplate(
            RabbitTemplate template, Function<ConnectionFactory, BrokerClient> brokers, SendPath path, boolean moved) {
        this.template = template;
        this.brokers = brokers;
        this.path = path;
        this.moved = moved;
        this.requests = new TemplateRequests(template, path.interceptors());
    }

    /**
     * A proxy of the template's own class.
     *
     * @param moved whether we, and not the application, have made the template use the publisher connection
     */
    public static Object wrap(
            RabbitTemplate template, Function<ConnectionFactory, BrokerClient> brokers, SendPath path, boolean moved) {
        path.interceptors().addTo(template);
        return proxyOf(template, new ProtectedTemplate(template, brokers, path, moved));
    }

    @SuppressWarnings("UnnecessaryMethodReference")
    private static Object proxyOf(RabbitTemplate template, MethodInterceptor advice) {
        ProxyFactory proxy = new ProxyFactory(template);
        proxy.setProxyTargetClass(true);
        // Skips Spring's warning about the final setConnectionFactory, which passOnFactory makes work.
        proxy.setOptimize(true);
        // Spring generates a class for each class of advice, and the one from prepare must fit.
        proxy.addAdvice((MethodInterceptor) advice::invoke);
        return proxy.getProxy(template.getClass().getClassLoader());
    }

    /** Generates the proxy's class, which takes a tenth of a second the first time. */
    public static void prepare() {
        proxyOf(new RabbitTemplate(), MethodInvocation::proceed);
    }

    /** Why sends of this template would bypass the proxy, or null. */
    public static @Nullable String obstacle(RabbitTemplate template) {
        if (template instanceof BatchingRabbitTemplate) {
            return "its sends return while the message still waits in memory for its batch";
        }
        Class<?> type = ClassUtils.getUserClass(AopUtils.getTargetClass(template));
        if (Modifier.isFinal(type.getModifiers())) {
            return "its class is final";
        }
        boolean overrides = Arrays.stream(type.getMethods())
                .anyMatch(method -> SENDS.contains(method.getName())
                        && !method.getDeclaringClass().isAssignableFrom(RabbitTemplate.class));
        return overrides || sendsByItself(type) ? "its class has send methods of its own" : null;
    }

    /** A call on {@code this} passes no proxy. The class file's constant pool names every method that is called. */
    private static boolean sendsByItself(Class<?> type) {
        if (type == RabbitTemplate.class) {
            return false;
        }
        try (InputStream file = type.getResourceAsStream(ClassUtils.getClassFileName(type))) {
            ClassReader pool = file == null ? null : new ClassReader(file);
            for (int i = 1; pool != null && i < pool.getItemCount(); i++) {
                int at = pool.getItem(i);
                char[] buffer = new char[pool.getMaxStringLength()];
                if (at > 0
                        && pool.readByte(at - 1) == METHOD_REFERENCE
                        && SENDS.contains(pool.readUTF8(pool.getItem(pool.readUnsignedShort(at + 2)), buffer))
                        && isOrExtends(type, pool.readClass(at, buffer).replace('/', '.'))) {
                    return true;
                }
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        return sendsByItself(type.getSuperclass());
    }

    private static boolean isOrExtends(@Nullable Class<?> type, String name) {
        return type != null && (type.getName().equals(name) || isOrExtends(type.getSuperclass(), name));
    }

    @Override
    public @Nullable Object invoke(MethodInvocation call) throws Throwable {
        passOnFactory(((ProxyMethodInvocation) call).getProxy());
        String method = call.getMethod().getName();
        Channel dedicated = invokeChannel().get();
        if (method.equals("invoke")) {
            return invokeWithProxy((ProxyMethodInvocation) call);
        }
        if (!SENDS.contains(method)) {
            if (TemplateRequests.isRequest(method)) {
                return requests.invoke(call);
            }
            if (method.endsWith("BeforePublishPostProcessors") && !method.startsWith("get")) {
                call.proceed();
                path.interceptors().addTo(template);
                return null;
            }
            if (method.equals("receiveAndReply") && call.getMethod().getDeclaringClass() == RabbitTemplate.class) {
                return whereItReceives(
                        call,
                        () -> new ReceiveAndReply(template, brokers, path)
                                .run(call.getMethod().getParameterTypes(), call.getArguments()));
            }
            return whereItReceives(call, call::proceed);
        }
        boolean invoked = dedicated != null && !dedicated.equals(lent.get());
        if (invoked && dedicated instanceof ChannelProxy channel && channel.isConfirmSelected()) {
            // The application counts this channel's confirms itself.
            return call.proceed();
        }
        convertAndSend(call, invoked);
        return null;
    }

    /** Spring gives the callback the bare template, whose sends we would not see. */
    private @Nullable Object invokeWithProxy(ProxyMethodInvocation call) throws Throwable {
        @Nullable Object[] arguments = call.getArguments();
        if (arguments[0] instanceof RabbitOperations.OperationsCallback<?> action) {
            arguments[0] = (RabbitOperations.OperationsCallback<?>)
                    bare -> action.doInRabbit((RabbitOperations) call.getProxy());
        }
        Channel outer = lent.get();
        if (outer == null || !outer.equals(invokeChannel().get())) {
            return call.proceed();
        }
        // Spring refuses to nest invoke, and would take the lent channel for that of an outer one.
        invokeChannel().remove();
        try {
            return call.proceed();
        } finally {
            invokeChannel().set(outer);
        }
    }

    @SuppressWarnings("unchecked")
    private ThreadLocal<@Nullable Channel> invokeChannel() {
        return (ThreadLocal<@Nullable Channel>) requireNonNull(INVOKE_CHANNEL.of(template));
    }

    private interface Step {
        @Nullable
        Object proceed() throws Throwable;
    }

    private @Nullable Object whereItReceives(MethodInvocation call, Step step) throws Throwable {
        String method = call.getMethod().getName();
        boolean mayReceive = method.startsWith("receive") || method.equals("execute");
        return mayReceive && moved && invokeChannel().get() == null ? onConsumersConnection(step) : step.proceed();
    }

    /**
     * Lends the template a channel of the connection that it used before we moved it, as {@code invoke} would. Exclusive
     * queues belong to that connection, and it is still read during an alarm.
     */
    private @Nullable Object onConsumersConnection(Step call) throws Throwable {
        ConnectionFactory factory = template.getConnectionFactory();
        if (template.isChannelTransacted() || factory.getPublisherConnectionFactory() == null) {
            return call.proceed();
        }
        org.springframework.amqp.rabbit.connection.Connection connection = null;
        Channel channel;
        try {
            connection = factory.createConnection();
            channel = connection.createChannel(false);
        } catch (AmqpException outage) {
            RabbitUtils.closeConnection(connection);
            // The template meets the outage itself, with its RetryTemplate if it has one.
            return call.proceed();
        }
        AtomicInteger invokes = (AtomicInteger) requireNonNull(INVOKE_COUNT.of(template));
        invokes.incrementAndGet();
        invokeChannel().set(channel);
        lent.set(channel);
        try {
            return call.proceed();
        } finally {
            lent.remove();
            invokeChannel().remove();
            invokes.decrementAndGet();
            RabbitUtils.closeChannel(channel);
            RabbitUtils.closeConnection(connection);
        }
    }

    /** A final method cannot be intercepted, so {@code setConnectionFactory} leaves its argument in the proxy. */
    private void passOnFactory(Object proxy) {
        if (FACTORY.of(proxy) instanceof ConnectionFactory factory) {
            template.setConnectionFactory(factory);
            FACTORY.clear(proxy);
        }
    }

    /** Every overload is: exchange?, routing key?, payload, post-processor?, correlation data?. */
    private void convertAndSend(MethodInvocation call, boolean invoked) {
        Class<?>[] types = call.getMethod().getParameterTypes();
        @Nullable Object[] arguments = call.getArguments();
        int names = types[0] != String.class ? 0 : types[1] != String.class ? 1 : 2;
        String exchange = template.nullSafeExchange(names == 2 ? (String) arguments[0] : null);
        String routingKey = template.nullSafeRoutingKey(names > 0 ? (String) arguments[names - 1] : null);
        int last = types.length - 1;
        CorrelationData correlation = types[last] == CorrelationData.class ? (CorrelationData) arguments[last] : null;

        Object payload = requireNonNull(arguments[names], "The payload must not be null");
        Message message = Conversion.write(
                payload,
                value -> template.getMessageConverter().toMessage(value, new MessageProperties()),
                names < last && arguments[names + 1] instanceof MessagePostProcessor given ? given : null,
                correlation,
                exchange,
                routingKey);
        path.interceptors().before(exchange, routingKey, message, () -> {
            send(exchange, routingKey, message, correlation, invoked);
            return message;
        });
    }

    private void send(
            String exchange,
            String routingKey,
            Message message,
            @Nullable CorrelationData correlation,
            boolean invoked) {
        ConnectionFactory factory = selectFactory(template, SELECTOR, message);
        boolean bound = hasBoundChannel(factory);
        if (bound && factory.equals(template.getConnectionFactory())) {
            sendOnBoundChannel(exchange, routingKey, message, correlation);
        } else if (bound || isAsyncRequest(message)) {
            SendRules.identify(message.getMessageProperties());
            OutboundMessage.checkNames(
                    exchange, routingKey, message.getMessageProperties().getMessageId());
            template.send(exchange, routingKey, message, correlation);
        } else {
            TemplateCallbacks callbacks = TemplateCallbacks.of(template, message, correlation);
            // A caller with correlation data may wait for its future, and one inside invoke for a reply,
            // before the transaction ends.
            SendRequest.Kind kind =
                    correlation == null && !invoked ? SendRequest.Kind.USUAL : SendRequest.Kind.IMMEDIATE;
            Channel ours = publishingTo(
                    kind,
                    request -> path.send(brokers.apply(factory), request, template.isChannelTransacted(), callbacks));
            template.doSend(ours, exchange, routingKey, message, false, correlation);
        }
    }

    /** The template's factory, or the target of a routing factory that its selector expression names. */
    static ConnectionFactory selectFactory(RabbitTemplate template, TemplateField selector, Object subject) {
        return selector.of(template) instanceof Expression expression
                ? (ConnectionFactory) requireNonNull(SELECT.call(template, expression, subject))
                : template.getConnectionFactory();
    }

    /** A transacted channel that Spring has bound to this thread, and will commit or roll back after the send returns. */
    private boolean hasBoundChannel(ConnectionFactory factory) {
        return template.isChannelTransacted()
                && (TransactionSynchronizationManager.hasResource(factory)
                        || ConsumerChannelRegistry.getConsumerChannel(factory) != null);
    }

    private void sendOnBoundChannel(
            String exchange, String routingKey, Message message, @Nullable CorrelationData correlation) {
        ConnectionFactory factory = template.getConnectionFactory();
        boolean mandatory = template.isMandatoryFor(message);
        template.execute(bound -> {
            Channel channel = PlainDelivery.unwrap(bound);
            Channel ours = publishingTo(
                    SendRequest.Kind.IMMEDIATE,
                    request -> path.sendOn(channel, brokers.apply(factory), request, mandatory));
            template.doSend(ours, exchange, routingKey, message, true, correlation);
            // A container's channel that no transaction holds is committed by the template, as in Spring.
            if (!ConnectionFactoryUtils.isChannelTransactional(bound, factory)) {
                path.commitReturns().commitSends(channel);
            }
            return true;
        });
    }

    /** Its caller waits for the reply, so it must not be held, and learns of a failure from the future. */
    private static boolean isAsyncRequest(Message message) {
        return message.getMessageProperties().getReplyTo() != null
                && StackWalker.getInstance()
                        .walk(frames -> frames.dropWhile(frame -> !SENDS.contains(frame.getMethodName())
                                        || frame.getClassName().equals(ProtectedTemplate.class.getName()))
                                .limit(2)
                                .anyMatch(frame -> frame.getClassName().equals(AsyncRabbitTemplate.class.getName())));
    }

    static Channel publishingTo(SendRequest.Kind kind, Consumer<SendRequest> publisher) {
        return Forwarding.proxy(Channel.class, (method, arguments) -> {
            if (method.getName().equals("basicPublish")) {
                publisher.accept(new SendRequest(
                        (String) arguments[0],
                        (String) arguments[1],
                        (BasicProperties) arguments[3],
                        (byte[]) arguments[4],
                        kind));
            }
            return null;
        });
    }
}
