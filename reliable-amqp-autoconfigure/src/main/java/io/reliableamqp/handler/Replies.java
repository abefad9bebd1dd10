package io.reliableamqp.handler;

import static java.util.Objects.requireNonNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.RequestFailedException;
import io.reliableamqp.convert.FailureReply;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.publish.OutboundMessage;
import io.reliableamqp.support.Tracing;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Address;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.amqp.support.SimpleAmqpHeaderMapper;
import org.springframework.core.MethodParameter;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.messaging.MessageHeaders;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.util.StringUtils;

/** Sends a method's result to the request's reply-to address, or else to its {@code @SendTo} destination. */
public final class Replies {

    private static final Set<String> ABOUT_BODY = Set.of(
            AmqpHeaders.CONTENT_TYPE,
            AmqpHeaders.CONTENT_ENCODING,
            AmqpHeaders.TYPE,
            "__TypeId__",
            "__ContentTypeId__",
            "__KeyTypeId__");

    private final HandlerContext context;
    private final @Nullable Address sendTo;
    /** The generic types in the return type, from the outside in: a stage, say, and then its list. */
    private final List<ResolvableType> returned = new ArrayList<>();

    Replies(String listenerId, Method method, Class<?> owner, HandlerContext context) {
        this.context = context;
        ResolvableType type = DeclaredTypes.resolve(
                ResolvableType.forMethodParameter(new MethodParameter(method, -1).withContainingClass(owner)));
        for (; type.hasGenerics() && !(type.getType() instanceof Class); type = type.getGeneric()) {
            returned.add(type);
        }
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
                : new Address(new NameResolver(context.beans(), "listener '" + listenerId + "'")
                        .one("@SendTo", destinations[0]));
    }

    boolean hasAddressFor(Invocation request) {
        return sendTo != null
                || StringUtils.hasText(request.received().properties().getReplyTo());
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
            reply = write(message.getPayload());
            new SimpleAmqpHeaderMapper().fromHeaders(ownHeaders(message, request), reply.getMessageProperties());
        } else {
            reply = write(result);
        }
        correlate(reply, asked);
        // A stage's reply is sent on a thread that has no trace.
        trace.headers().forEach(reply.getMessageProperties()::setHeader);
        // A requester that has gone away is no reason to handle its request again.
        return context.publisher().reply(address.getExchangeName(), address.getRoutingKey(), reply, requested);
    }

    private static void correlate(Message reply, BasicProperties asked) {
        String correlation = asked.getCorrelationId() != null ? asked.getCorrelationId() : asked.getMessageId();
        if (correlation != null) {
            reply.getMessageProperties().setCorrelationId(correlation);
        }
    }

    /** The answer to a request that is parked. An exception's text may quote anything, so it stays here. */
    public static OutboundMessage toFailed(BasicProperties asked, Failure failure) {
        Throwable thrown = failure.exception();
        String what = thrown != null
                ? thrown.getClass().getName()
                : requireNonNull(failure.reason()).label();
        Message reply = FailureReply.of(
                thrown instanceof RequestFailedException forCaller
                        ? forCaller
                        : new RequestFailedException(what, "The request failed: " + what),
                asked);
        correlate(reply, asked);
        Address address = new Address(asked.getReplyTo());
        return new OutboundMessage(
                address.getExchangeName(),
                address.getRoutingKey(),
                new DefaultMessagePropertiesConverter().fromMessageProperties(reply.getMessageProperties(), "UTF-8"),
                reply.getBody(),
                OutboundMessage.Routing.UNCHECKED);
    }

    /** Headers copied from the request describe the request's body, unless that is passed on as it came. */
    private static MessageHeaders ownHeaders(org.springframework.messaging.Message<?> reply, Invocation request) {
        Object payload = reply.getPayload();
        Map<String, Object> headers = new HashMap<>(reply.getHeaders());
        if (!(payload instanceof byte[])) {
            request.headers().forEach((name, value) -> {
                // The converter cannot know that a String is JSON or XML, but it chooses the charset.
                boolean stillTrue = payload instanceof String
                        && name.equals(AmqpHeaders.CONTENT_TYPE)
                        && !value.toString().contains("charset");
                if (ABOUT_BODY.contains(name) && !stillTrue) {
                    headers.remove(name, value);
                }
            });
        }
        return new MessageHeaders(headers);
    }

    private Message write(Object payload) {
        for (ResolvableType type : returned) {
            if (type.toClass().isInstance(payload)) {
                return context.conversion().writeLikeTemplate(payload, type.getType());
            }
        }
        return context.conversion().writeLikeTemplate(payload, null);
    }
}
