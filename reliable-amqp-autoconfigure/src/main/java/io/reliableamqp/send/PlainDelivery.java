package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import io.reliableamqp.publish.Publisher;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.ChannelProxy;
import org.springframework.amqp.rabbit.listener.adapter.AbstractAdaptableMessageListener;
import org.springframework.util.ReflectionUtils;

/**
 * Stands in for the channel of one delivery to a {@code @RabbitListener} method that has a result. Spring would send
 * the reply on that channel unconfirmed, and settle a future's message whatever became of its sends.
 */
final class PlainDelivery implements InvocationHandler {
    private static final CompletableFuture<Void> DONE = CompletableFuture.completedFuture(null);

    private final Channel channel;
    private final SendRequest.Kind replyKind;
    private final @Nullable Function<SendRequest, CompletableFuture<Void>> replies;
    private final @Nullable Predicate<Throwable> requeuesLater;
    private volatile @Nullable HandlerSends sends;
    private volatile CompletableFuture<Void> reply = DONE;
    private volatile @Nullable Throwable failure;
    private volatile boolean settled;

    /**
     * @param replies null if they are left to Spring
     * @param requeuesLater answers whether it takes over the message that has this failure; null unless the method
     *     returns a future
     */
    PlainDelivery(
            Channel channel,
            SendRequest.Kind replyKind,
            @Nullable Function<SendRequest, CompletableFuture<Void>> replies,
            @Nullable Predicate<Throwable> requeuesLater) {
        this.channel = channel;
        this.replyKind = replyKind;
        this.replies = replies;
        this.requeuesLater = requeuesLater;
    }

    Channel asChannel() {
        Class<?> type = channel instanceof ChannelProxy ? ChannelProxy.class : Channel.class;
        return (Channel) Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, this);
    }

    static @Nullable PlainDelivery of(@Nullable Object channel) {
        return channel != null
                        && Proxy.isProxyClass(channel.getClass())
                        && Proxy.getInvocationHandler(channel) instanceof PlainDelivery delivery
                ? delivery
                : null;
    }

    static Channel unwrap(Channel channel) {
        PlainDelivery delivery = of(channel);
        return delivery == null ? channel : delivery.channel;
    }

    void awaits(HandlerSends sends) {
        this.sends = sends;
    }

    /** Spring tells the channel only that a message is rejected, and not why. */
    void failedWith(Throwable failure) {
        this.failure = failure;
    }

    /** Spring leaves the message unsettled if the method throws where it should return a future. */
    boolean requeueLater(@Nullable Throwable cause) {
        return !settled && cause != null && requeuesLater != null && requeuesLater.test(cause);
    }

    @Override
    public @Nullable Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
        switch (method.getName()) {
            case "equals" -> {
                return arguments[0] instanceof Channel other && channel.equals(unwrap(other));
            }
            case "basicPublish" -> {
                if (replies != null && isReply()) {
                    reply = replies.apply(new SendRequest(
                            (String) arguments[0],
                            (String) arguments[1],
                            (BasicProperties) arguments[3],
                            (byte[]) arguments[4],
                            replyKind));
                    return requeuesLater == null ? Publisher.await(reply) : null;
                }
            }
            case "basicAck" -> {
                if (requeuesLater != null) {
                    settled = true;
                    acknowledgeAfterSends(method, arguments, requeuesLater);
                    return null;
                }
            }
            case "basicReject", "basicNack" -> {
                boolean later = requeueLater(failure);
                settled = true;
                if (later) {
                    return null;
                }
            }
            default -> {}
        }
        try {
            return method.invoke(channel, arguments);
        } catch (InvocationTargetException e) {
            throw e.getTargetException();
        }
    }

    @SuppressWarnings("FutureReturnValueIgnored") // If the ack fails, the channel is closed and the message requeued.
    private void acknowledgeAfterSends(Method basicAck, Object[] arguments, Predicate<Throwable> requeuesLater) {
        HandlerSends begun = sends;
        CompletableFuture.allOf(reply, begun == null ? DONE : begun.ended()).whenComplete((ended, cause) -> {
            if (cause == null) {
                ReflectionUtils.invokeMethod(basicAck, channel, arguments);
            } else {
                var unused = requeuesLater.test(cause);
            }
        });
    }

    /** What the method itself publishes on its channel stays there. */
    private static boolean isReply() {
        return StackWalker.getInstance()
                .walk(frames -> frames.limit(4)
                        .anyMatch(frame ->
                                frame.getClassName().equals(AbstractAdaptableMessageListener.class.getName())));
    }
}
