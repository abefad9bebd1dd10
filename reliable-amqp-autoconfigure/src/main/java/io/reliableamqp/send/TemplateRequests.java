package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.convert.FailureReply;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.SmartMessageConverter;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.util.ReflectionUtils;

/**
 * Makes a template throw the failure with which a listener answers its request. A post-processor cannot do that: what it
 * throws makes the template's {@code RetryTemplate} send the request again.
 */
final class TemplateRequests {
    private static final String CONVERTING = "convertSendAndReceive";
    private static final Method UNCONVERTED = requireNonNull(ReflectionUtils.findMethod(
            RabbitTemplate.class,
            "convertSendAndReceiveRaw",
            String.class,
            String.class,
            Object.class,
            MessagePostProcessor.class,
            CorrelationData.class));

    static {
        ReflectionUtils.makeAccessible(UNCONVERTED);
    }

    private final RabbitTemplate template;
    private final boolean hasOwnMethods;

    TemplateRequests(RabbitTemplate template) {
        this.template = template;
        this.hasOwnMethods = Stream.of(template.getClass().getMethods())
                .anyMatch(method -> method.getName().startsWith(CONVERTING)
                        && !method.getDeclaringClass().isAssignableFrom(RabbitTemplate.class));
    }

    static boolean isRequest(String method) {
        return method.equals("sendAndReceive") || method.equals(CONVERTING) || method.equals(CONVERTING + "AsType");
    }

    /** Every converting overload is: exchange?, routing key?, payload, post-processor?, correlation data?, type?. */
    @Nullable
    Object invoke(MethodInvocation call) throws Throwable {
        if (!call.getMethod().getName().startsWith(CONVERTING)) {
            return checked(call.proceed());
        }
        Class<?>[] types = call.getMethod().getParameterTypes();
        @Nullable Object[] arguments = call.getArguments();
        Object type = argument(call, ParameterizedTypeReference.class);
        if (hasOwnMethods || (type != null && !(template.getMessageConverter() instanceof SmartMessageConverter))) {
            return call.proceed();
        }
        int names = types[0] != String.class ? 0 : types[1] != String.class ? 1 : 2;
        Message reply = checked(ReflectionUtils.invokeMethod(
                UNCONVERTED,
                template,
                template.nullSafeExchange(names == 2 ? (String) arguments[0] : null),
                template.nullSafeRoutingKey(names > 0 ? (String) arguments[names - 1] : null),
                arguments[names],
                argument(call, MessagePostProcessor.class),
                argument(call, CorrelationData.class)));
        if (reply == null) {
            return null;
        }
        return type == null
                ? template.getMessageConverter().fromMessage(reply)
                : ((SmartMessageConverter) template.getMessageConverter()).fromMessage(reply, type);
    }

    private static @Nullable Object argument(MethodInvocation call, Class<?> type) {
        int index = Arrays.asList(call.getMethod().getParameterTypes()).indexOf(type);
        return index < 0 ? null : call.getArguments()[index];
    }

    private static @Nullable Message checked(@Nullable Object reply) {
        if (reply instanceof Message message) {
            FailureReply.check(message);
        }
        return (Message) reply;
    }
}
