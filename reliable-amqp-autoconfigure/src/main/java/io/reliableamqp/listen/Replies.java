package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.support.SimpleAmqpHeaderMapper;
import org.springframework.beans.factory.config.EmbeddedValueResolver;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.util.StringUtils;

/** Sends a method's result to the request's reply-to address, or else to its {@code @SendTo} destination. */
final class Replies {

    private final Tools tools;
    private final @Nullable Address sendTo;

    Replies(String listenerId, Method method, Class<?> owner, Tools tools) {
        this.tools = tools;
        SendTo annotation = AnnotatedElementUtils.findMergedAnnotation(method, SendTo.class);
        annotation = annotation != null ? annotation : AnnotatedElementUtils.findMergedAnnotation(owner, SendTo.class);
        String[] destinations = annotation == null ? new String[0] : annotation.value();
        if (destinations.length > 1 || (destinations.length == 1 && destinations[0].contains("!{"))) {
            throw ListenerSettings.refusal(
                    listenerId,
                    "@SendTo " + Arrays.toString(destinations) + ", which is not one fixed destination",
                    "Name one, as \"exchange/routingKey\" or \"queue\", or send from the method.");
        }
        this.sendTo = destinations.length == 0
                ? null
                : new Address(
                        requireNonNull(new EmbeddedValueResolver(tools.beans()).resolveStringValue(destinations[0])));
    }

    /** Completes when the reply is confirmed or held by a transaction, and at once if there is nothing to send. */
    CompletableFuture<Void> send(Incoming request, @Nullable Object result) {
        BasicProperties asked = request.delivery.properties;
        boolean requested = StringUtils.hasText(asked.getReplyTo());
        var address = requested ? new Address(asked.getReplyTo()) : sendTo;
        if (result == null || address == null) {
            return CompletableFuture.completedFuture(null);
        }
        Message reply;
        if (result instanceof org.springframework.messaging.Message<?> message) {
            reply = tools.conversion().writeLikeTemplate(message.getPayload());
            new SimpleAmqpHeaderMapper().fromHeaders(message.getHeaders(), reply.getMessageProperties());
        } else {
            reply = tools.conversion().writeLikeTemplate(result);
        }
        String correlation = asked.getCorrelationId() != null ? asked.getCorrelationId() : asked.getMessageId();
        if (correlation != null) {
            reply.getMessageProperties().setCorrelationId(correlation);
        }
        // A stage's reply is sent on a thread that has no trace.
        request.trace.headers().forEach(reply.getMessageProperties()::setHeader);
        // A requester that has gone away is no reason to handle its request again.
        return tools.sender().reply(address.getExchangeName(), address.getRoutingKey(), reply, requested);
    }
}
