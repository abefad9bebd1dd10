package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.convert.Conversion;
import io.reliableamqp.convert.FailureReply;
import java.util.Arrays;
import java.util.stream.Stream;
import org.aopalliance.intercept.MethodInvocation;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SmartMessageConverter;
import org.springframework.core.ParameterizedTypeReference;
import org.springframework.util.ReflectionUtils;

/**
 * Intercepts a template's request, and throws the failure with which a listener answers it. A post-processor cannot do
 * that: what it throws makes the template's {@code RetryTemplate} send the request again.
 */
final class TemplateRequests {
    private final RabbitTemplate template;
    private final SendInterceptors interceptors;
    private final boolean hasOwnMethods;

    TemplateRequests(RabbitTemplate template, SendInterceptors interceptors) {
        this.template = template;
        this.interceptors = interceptors;
        this.hasOwnMethods = Stream.of(ReflectionUtils.getAllDeclaredMethods(template.getClass()))
                .anyMatch(method -> (method.getName().contains("endAndReceive")
                                || method.getName().equals("convertMessageIfNecessary"))
                        && !method.getDeclaringClass().isAssignableFrom(RabbitTemplate.class));
    }

    static boolean isRequest(String method) {
        return method.equals("sendAndReceive")
                || method.equals("convertSendAndReceive")
                || method.equals("convertSendAndReceiveAsType");
    }

    /** Every overload is: exchange?, routing key?, payload, post-processor?, correlation data?, type?. */
    @Nullable
    Object invoke(MethodInvocation call) throws Throwable {
        MessageConverter converter = template.getMessageConverter();
        Object type = argument(call, ParameterizedTypeReference.class);
        if (hasOwnMethods || (type != null && !(converter instanceof SmartMessageConverter))) {
            return call.proceed();
        }
        Message reply = request(call);
        if (reply == null) {
            return null;
        }
        FailureReply.check(reply);
        if (!call.getMethod().getName().startsWith("convert")) {
            return reply;
        }
        return type == null
                ? converter.fromMessage(reply)
                : ((SmartMessageConverter) converter).fromMessage(reply, type);
    }

    private @Nullable Message request(MethodInvocation call) {
        Class<?>[] types = call.getMethod().getParameterTypes();
        @Nullable Object[] arguments = call.getArguments();
        int names = types[0] != String.class ? 0 : types[1] != String.class ? 1 : 2;
        String exchange = template.nullSafeExchange(names == 2 ? (String) arguments[0] : null);
        String key = template.nullSafeRoutingKey(names > 0 ? (String) arguments[names - 1] : null);
        CorrelationData correlation = (CorrelationData) argument(call, CorrelationData.class);
        Object payload = requireNonNull(arguments[names], "The payload must not be null");
        Message converted = payload instanceof Message given
                ? Conversion.copyOf(given)
                : template.getMessageConverter().toMessage(payload, new MessageProperties());
        Message message = argument(call, MessagePostProcessor.class) instanceof MessagePostProcessor processor
                ? Conversion.copyOf(processor.postProcessMessage(converted, correlation, exchange, key))
                : converted;
        return interceptors.<@Nullable Message>before(
                exchange, key, message, () -> template.sendAndReceive(exchange, key, withId(message), correlation));
    }

    /** An idempotent listener parks what has no id. */
    private static Message withId(Message message) {
        MessageProperties properties = message.getMessageProperties();
        properties.setMessageId(SendRules.orNewId(properties.getMessageId()));
        return message;
    }

    private static @Nullable Object argument(MethodInvocation call, Class<?> type) {
        int index = Arrays.asList(call.getMethod().getParameterTypes()).indexOf(type);
        return index < 0 ? null : call.getArguments()[index];
    }
}
