package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import io.reliableamqp.PublishException;
import io.reliableamqp.publish.Publisher;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.rabbit.connection.ChannelProxy;
import org.springframework.amqp.rabbit.listener.adapter.AbstractAdaptableMessageListener;
import org.springframework.util.ReflectionUtils;

/**
 * Stands in for the channel of one delivery to a plain listener that replies or settles by itself. Spring would send the
 * reply on that channel unconfirmed, and the message would be settled whatever became of the listener's sends.
 */
final class PlainDelivery implements InvocationHandler {
    private static final CompletableFuture<Void> DONE = CompletableFuture.completedFuture(null);

    /** Who acknowledges the message. */
    enum Settler {
        CONTAINER,
        FUTURE,
        METHOD
    }

    /** What becomes of the message when a send has failed. */
    interface Requeues {
        void pause(PublishException failure);

        /** Rejects it after a pause. Returns false, having done nothing, if the cause is no send. */
        boolean later(Throwable cause);
    }

    private final Thread listenersThread = Thread.currentThread();
    private final Channel channel;
    private final Settler settler;
    private final Requeues requeues;
    private final SendRequest.Kind replyKind;
    private final @Nullable Function<SendRequest, CompletableFuture<Void>> replies;
    private volatile @Nullable HandlerSends sends;
    private volatile CompletableFuture<Void> reply = DONE;
    private volatile @Nullable Throwable failure;
    private volatile boolean settled;

    /** @param replies null if they are left to Spring */
    PlainDelivery(
            Channel channel,
            Settler settler,
            Requeues requeues,
            SendRequest.Kind replyKind,
            @Nullable Function<SendRequest, CompletableFuture<Void>> replies) {
        this.channel = channel;
        this.settler = settler;
        this.requeues = requeues;
        this.replyKind = replyKind;
        this.replies = replies;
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

    /** Spring leaves the message unsettled if the method throws where it should acknowledge, or return a future. */
    boolean requeueLater(@Nullable Throwable cause) {
        return settler != Settler.CONTAINER && !settled && cause != null && requeues.later(cause);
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
                    return settler == Settler.FUTURE ? null : Publisher.await(reply);
                }
            }
            case "basicAck" -> {
                if (settler == Settler.FUTURE) {
                    acknowledgeAfterSends(method, arguments);
                    return null;
                }
                // Elsewhere it may be the callback of a send, and would wait for itself.
                if (isSettledByMethodItself()) {
                    Publisher.await(sendsEnded());
                }
                settled = true;
            }
            case "basicReject", "basicNack" -> {
                boolean later = requeueLater(failure);
                settled = true;
                if (later) {
                    return null;
                }
                HandlerSends begun = sends;
                if (isSettledByMethodItself()
                        && Boolean.TRUE.equals(arguments[arguments.length - 1])
                        && begun != null
                        && begun.lastFailure() instanceof PublishException failed) {
                    requeues.pause(failed);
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

    private boolean isSettledByMethodItself() {
        return settler == Settler.METHOD && listenersThread.equals(Thread.currentThread());
    }

    private CompletableFuture<Void> sendsEnded() {
        HandlerSends begun = sends;
        return begun == null ? DONE : begun.ended();
    }

    @SuppressWarnings("FutureReturnValueIgnored") // If the ack fails, the channel is closed and the message requeued.
    private void acknowledgeAfterSends(Method basicAck, Object[] arguments) {
        settled = true;
        CompletableFuture.allOf(reply, sendsEnded()).whenComplete((ended, cause) -> {
            if (cause == null) {
                ReflectionUtils.invokeMethod(basicAck, channel, arguments);
            } else {
                var unused = requeues.later(cause);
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
