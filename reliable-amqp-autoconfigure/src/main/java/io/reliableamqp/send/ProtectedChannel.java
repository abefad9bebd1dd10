package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;
import static java.util.Objects.requireNonNullElse;
import static java.util.Objects.requireNonNullElseGet;
import static org.springframework.amqp.rabbit.connection.PublisherCallbackChannel.RETURN_LISTENER_CORRELATION_KEY;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.impl.ChannelN;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Headers;
import java.lang.reflect.InvocationHandler;
import java.util.Collection;
import java.util.Map;
import java.util.function.Supplier;
import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.rabbit.connection.PendingConfirm;
import org.springframework.amqp.rabbit.connection.PublisherCallbackChannel;
import org.springframework.amqp.rabbit.connection.PublisherCallbackChannelImpl;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.support.MessagePropertiesConverter;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.beans.DirectFieldAccessor;

/**
 * Hands a channel's publish to our publisher, unless its caller awaits the broker's answer on that channel. Waiting on
 * the channel itself would not do: there a refusal returns all that its consumer has prefetched, an alarm holds up every
 * plain listener, and the client reads no confirm while 1,000 deliveries wait.
 */
public final class ProtectedChannel implements MethodInterceptor {
    private static final TemplateField PROPERTIES_CONVERTER = TemplateField.named("messagePropertiesConverter");

    private static final String NO_WAIT = "NoWait";

    /** The properties of what a template that is left alone is about to publish on this thread. */
    private static final ThreadLocal<@Nullable Object> LEFT_ALONE = new ThreadLocal<>();

    private final ChannelN channel;
    private final Supplier<SendPath> path;
    private final Supplier<BrokerClient> broker;

    /** Until the channel goes back to its factory, since the next user may look at no confirm. */
    private volatile boolean userConfirms;

    private volatile boolean factoryConfirms;
    private volatile boolean transactional;

    /** A consumer may hand its channel to other threads, which publish and then acknowledge. */
    private volatile boolean consumes;

    /** Spring's wrapper, which tells templates of their confirms and returns. */
    private volatile @Nullable DirectFieldAccessor callbacks;

    ProtectedChannel(ChannelN channel, Supplier<SendPath> path, Supplier<BrokerClient> broker) {
        this.channel = channel;
        this.path = path;
        this.broker = broker;
        this.factoryConfirms = confirms();
    }

    /** Lets this template's publishes stay on their channels. */
    public static void leaveAlone(RabbitTemplate template) {
        // A scoped proxy has none, and its target is a bean too.
        Object own = PROPERTIES_CONVERTER.of(template);
        if (own != null) {
            template.setMessagePropertiesConverter(Forwarding.proxy(
                    MessagePropertiesConverter.class, (method, arguments) -> {
                        Object converted = Forwarding.to(own, method, arguments);
                        LEFT_ALONE.set(converted instanceof BasicProperties ? converted : null);
                        return converted;
                    }));
        }
    }

    @Override
    public @Nullable Object invoke(MethodInvocation call) throws Throwable {
        if (transactional) {
            return call.proceed();
        }
        @Nullable Object[] arguments = call.getArguments();
        switch (call.getMethod().getName()) {
            case "basicPublish" -> {
                if (!userConfirms && call.getMethod().isDefault()) {
                    // Newer clients take a buffer. The interface's own code passes that on as an array.
                    return InvocationHandler.invokeDefault(
                            ((ProxyMethodInvocation) call).getProxy(), call.getMethod(), arguments);
                }
                if (!userConfirms && takeOver(arguments)) {
                    return null;
                }
            }
            case "confirmSelect" -> {
                userConfirms = !isCalledFrom("doCreateBareChannel");
                if (!userConfirms) {
                    factoryConfirms = true;
                }
            }
            case "getNextPublishSeqNo" -> {
                if (!userConfirms && confirms() && !isCalledFrom("setupConfirm")) {
                    userConfirms = true;
                }
            }
            case "addConfirmListener" -> {
                if (arguments[0] instanceof PublisherCallbackChannelImpl springs) {
                    callbacks = new DirectFieldAccessor(springs);
                } else if (confirms()) {
                    userConfirms = true;
                }
            }
            case "basicConsume" -> consumes = true;
            case "txSelect" -> transactional = true;
            case "close" -> forgetUser();
            case "isOpen" -> {
                // The caching factory tells a channel nothing else when it takes it back.
                if ((userConfirms || consumes) && isCalledFrom("logicalClose")) {
                    forgetUser();
                }
            }
            default -> {
                if (call.getMethod().getName().endsWith(NO_WAIT)
                        && !broker.get().isInConnectionCallback()) {
                    // A publish on another connection would overtake it.
                    String waiting = call.getMethod().getName().replace(NO_WAIT, "");
                    Forwarding.to(
                            channel,
                            Channel.class.getMethod(waiting, call.getMethod().getParameterTypes()),
                            arguments);
                    return null;
                }
            }
        }
        return call.proceed();
    }

    private void forgetUser() {
        userConfirms = false;
        consumes = false;
    }

    private boolean confirms() {
        return channel.getNextPublishSeqNo() > 0;
    }

    /** The arguments are: exchange, routing key, mandatory?, immediate?, properties, body. */
    @SuppressWarnings("ReferenceEquality")
    private boolean takeOver(@Nullable Object[] arguments) {
        String exchange = (String) requireNonNull(arguments[0]);
        String routingKey = (String) requireNonNull(arguments[1]);
        BasicProperties properties =
                requireNonNullElseGet((BasicProperties) arguments[arguments.length - 2], BasicProperties::new);
        if (properties == LEFT_ALONE.get()
                || Address.AMQ_RABBITMQ_REPLY_TO.equals(properties.getReplyTo())
                || templateAwaitsConfirm()) {
            return false;
        }
        if (Boolean.TRUE.equals(arguments[2]) && hasReturnListenerFor(properties)) {
            // Its later publishes stay too, or they would overtake this one.
            userConfirms = true;
            return false;
        }
        Caller caller = caller();
        if (caller == Caller.REQUEST) {
            // Its caller waits for the reply, or has a future of it.
            return false;
        }
        if (caller == Caller.INVOKE && factoryConfirms) {
            userConfirms = true;
            return false;
        }
        // A queue that the broker or Spring has named is one client's, and goes with it.
        boolean reply = caller == Caller.REPLY
                || (exchange.isEmpty() && (routingKey.startsWith("amq.gen-") || routingKey.startsWith("spring.gen-")))
                || HandlerSends.isReplyAddress(exchange, routingKey);
        byte[] body = requireNonNullElse((byte[]) arguments[arguments.length - 1], new byte[0]);
        SendRequest.Kind kind = reply ? SendRequest.Kind.IMMEDIATE_REPLY : SendRequest.Kind.IMMEDIATE;
        path.get()
                .sendAsItIs(
                        broker.get(),
                        new SendRequest(exchange, routingKey, properties, body, kind),
                        UnattendedSends.isInForeignConsumer(consumes));
        return true;
    }

    /** Spring's own listener passes on only what a template has marked. */
    private boolean hasReturnListenerFor(BasicProperties properties) {
        boolean springsIgnoresIt =
                callbacks != null && !Headers.of(properties).containsKey(RETURN_LISTENER_CORRELATION_KEY);
        return new DirectFieldAccessor(channel).getPropertyValue("returnListeners") instanceof Collection<?> listeners
                && listeners.size() > (springsIgnoresIt ? 1 : 0);
    }

    /**
     * With correlated confirms a template notes each publish, even if it has no callback and no correlation data. Such a
     * note is removed, since the channel would not be cached again before a confirm that is not coming.
     */
    private boolean templateAwaitsConfirm() {
        DirectFieldAccessor springs = callbacks;
        Long next = channel.getNextPublishSeqNo();
        if (springs != null
                && springs.getPropertyValue("listenerForSeq") instanceof Map<?, ?> templates
                && templates.get(next) instanceof PublisherCallbackChannel.Listener template
                && springs.getPropertyValue("pendingConfirms") instanceof Map<?, ?> all
                && all.get(template) instanceof Map<?, ?> notes
                && notes.get(next) instanceof PendingConfirm note) {
            if (template.isConfirmListener() || note.getCorrelationData() != null) {
                return true;
            }
            templates.remove(next);
            notes.remove(next);
        }
        return false;
    }

    /** The part of Spring AMQP that a publish comes from. */
    private enum Caller {
        REQUEST,
        REPLY,
        INVOKE,
        OTHER;

        static Caller of(StackWalker.StackFrame frame) {
            if (!frame.getClassName().startsWith("org.springframework.amqp.")) {
                return OTHER;
            }
            return switch (frame.getMethodName()) {
                case "sendResponse", "doSendReply" -> REPLY;
                case "invoke" -> frame.getClassName().equals(RabbitTemplate.class.getName()) ? INVOKE : OTHER;
                default -> frame.getMethodName().contains("endAndReceive") ? REQUEST : OTHER;
            };
        }
    }

    private static Caller caller() {
        return StackWalker.getInstance()
                .walk(frames -> frames.map(Caller::of)
                        .filter(each -> each != Caller.OTHER)
                        .findFirst())
                .orElse(Caller.OTHER);
    }

    /** Past the proxies that Spring and we put around a channel. */
    private static boolean isCalledFrom(String method) {
        return StackWalker.getInstance()
                .walk(frames ->
                        frames.limit(10).anyMatch(frame -> frame.getMethodName().equals(method)));
    }
}
