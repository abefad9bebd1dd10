package io.reliableamqp.handler;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.support.Tracing;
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

    private final HandlerContext context;
    private final @Nullable Address sendTo;

    Replies(String listenerId, Method method, Class<?> owner, HandlerContext context) {
        this.context = context;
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
                        requireNonNull(new EmbeddedValueResolver(context.beans()).resolveStringValue(destinations[0])));
    }

    /** Completes when the reply is confirmed or held by a transaction, and at once if there is nothing to send. */
    CompletableFuture<Void> send(Invocation request, @Nullable Object result, Tracing.Trace trace) {
        BasicProperties asked = request.received().properties();
        boolean requested = StringUtils.hasText(asked.getReplyTo());
        var address = requested ? new Address(asked.getReplyTo()) : sendTo;
        if (result == null || address == null) {
            return CompletableFuture.completedFuture(null);
        }
        Message reply;
        if (result instanceof org.springframework.messaging.Message<?> message) {
            reply = context.conversion().writeLikeTemplate(message.getPayload());
            new SimpleAmqpHeaderMapper().fromHeaders(message.getHeaders(), reply.getMessageProperties());
        } else {
            reply = context.conversion().writeLikeTemplate(result);
        }
        String correlation = asked.getCorrelationId() != null ? asked.getCorrelationId() : asked.getMessageId();
        if (correlation != null) {
            reply.getMessageProperties().setCorrelationId(correlation);
        }
        // A stage's reply is sent on a thread that has no trace.
        trace.headers().forEach(reply.getMessageProperties()::setHeader);
        // A requester that has gone away is no reason to handle its request again.
        return context.publisher().reply(address.getExchangeName(), address.getRoutingKey(), reply, requested);
    }
}
