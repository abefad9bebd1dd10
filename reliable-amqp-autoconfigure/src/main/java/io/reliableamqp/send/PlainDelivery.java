package io.reliableamqp.send;

import static java.util.Objects.requireNonNullElse;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import io.reliableamqp.PublishException;
import io.reliableamqp.publish.Publisher;
import java.lang.reflect.Method;
import java.util.List;
import java.util.NavigableMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.connection.ChannelProxy;
import org.springframework.amqp.rabbit.listener.adapter.AbstractAdaptableMessageListener;
import org.springframework.util.ReflectionUtils;

/**
 * Stands in for the channel of one delivery to a plain listener that replies or settles by itself. Spring would send the
 * reply on that channel unconfirmed, and the message would be settled whatever became of the listener's sends.
 */
final class PlainDelivery implements Forwarding {
    private static final CompletableFuture<Void> DONE = CompletableFuture.completedFuture(null);

    /** Who acknowledges the message. */
    enum Settler {
        CONTAINER,
        FUTURE,
        METHOD
    }

    /** What becomes of the message when a send has failed. */
    interface Requeues {
        void pause(PublishException failure, List<Message> messages);

        /** Rejects them after a pause. Returns false, having done nothing, if the cause is no send. */
        boolean later(Throwable cause, List<Message> messages);
    }

    private final Thread listenersThread = Thread.currentThread();
    private final Channel channel;
    private final Settler settler;
    private final Requeues requeues;
    private final boolean requested;
    private final Function<SendRequest, CompletableFuture<Void>> replies;
    private final Function<HandlerSends, CompletableFuture<Void>> endOfSends;
    private final PutOffAcks putOff;
    private final NavigableMap<Long, Message> unsettled = new ConcurrentSkipListMap<>();
    private volatile @Nullable HandlerSends sends;
    private volatile @Nullable CompletableFuture<Void> lateReply;
    private volatile @Nullable Throwable failure;

    /** @param endOfSends what an ack waits for */
    PlainDelivery(
            Channel channel,
            List<Message> messages,
            Settler settler,
            Requeues requeues,
            Function<SendRequest, CompletableFuture<Void>> replies,
            Function<HandlerSends, CompletableFuture<Void>> endOfSends,
            PutOffAcks putOff) {
        this.channel = channel;
        this.settler = settler;
        this.requeues = requeues;
        this.requested = messages.get(0).getMessageProperties().getReplyTo() != null;
        this.replies = replies;
        this.endOfSends = endOfSends;
        this.putOff = putOff;
        messages.forEach(each -> unsettled.put(each.getMessageProperties().getDeliveryTag(), each));
    }

    Channel asChannel() {
        Class<? extends Channel> type = channel instanceof ChannelProxy ? ChannelProxy.class : Channel.class;
        return Forwarding.proxy(type, this);
    }

    @Override
    public Object identity() {
        return channel;
    }

    static @Nullable PlainDelivery of(@Nullable Object channel) {
        return Forwarding.behind(channel) instanceof PlainDelivery delivery ? delivery : null;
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
        List<Message> rest = List.copyOf(unsettled.values());
        boolean requeued =
                settler != Settler.CONTAINER && !rest.isEmpty() && cause != null && requeues.later(cause, rest);
        if (requeued) {
            unsettled.clear();
        }
        return requeued;
    }

    @Override
    public @Nullable Object handle(Method method, Object[] arguments) throws Throwable {
        switch (method.getName()) {
            case "basicPublish" -> {
                if (isReply()) {
                    reply(arguments);
                    return null;
                }
            }
            case "basicAck" -> {
                boolean late = settler == Settler.FUTURE || lateReply != null;
                if (!late && settler == Settler.METHOD && isOnListenersThread()) {
                    Publisher.await(sendsEnded());
                }
                List<Message> acknowledged = settle(method, arguments);
                HandlerSends begun = sends;
                if (begun != null && unsettled.isEmpty()) {
                    begun.lastAckGiven();
                }
                if (late || (settler == Settler.METHOD && !isOnListenersThread() && !acknowledged.isEmpty())) {
                    acknowledgeAfterSends(method, arguments, acknowledged);
                    return null;
                }
                return forwardInTurn(method, arguments);
            }
            case "basicReject", "basicNack" -> {
                if (requeueLater(failure)) {
                    return null;
                }
                List<Message> rejected = settle(method, arguments);
                HandlerSends begun = sends;
                // On the caller's thread, whose next ack of several messages would cover a requeue that was put off.
                if (settler == Settler.METHOD
                        && Boolean.TRUE.equals(arguments[arguments.length - 1])
                        && begun != null
                        && begun.lastFailure() instanceof PublishException failed) {
                    requeues.pause(failed, rejected);
                }
                return forwardInTurn(method, arguments);
            }
            default -> {}
        }
        return Forwarding.to(channel, method, arguments);
    }

    private @Nullable Object forwardInTurn(Method settling, Object[] arguments) throws Throwable {
        CompletableFuture<?> turn = turnOf(settling, arguments);
        if (turn.isDone()) {
            return Forwarding.to(channel, settling, arguments);
        }
        putOff.add(turn.thenRun(() -> ReflectionUtils.invokeMethod(settling, channel, arguments)));
        return null;
    }

    private CompletableFuture<?> turnOf(Method settling, Object[] arguments) {
        return isMultiple(settling, arguments) ? putOff.written() : DONE;
    }

    private static boolean isMultiple(Method settling, Object[] arguments) {
        return !settling.getName().equals("basicReject") && (Boolean) arguments[1];
    }

    private boolean isOnListenersThread() {
        return listenersThread.equals(Thread.currentThread());
    }

    /** A transaction on the thread that completes a future is not the listener's, so it must not hold the reply. */
    private void reply(Object[] publish) {
        boolean late = settler == Settler.FUTURE || !isOnListenersThread();
        SendRequest.Kind kind = requested
                ? (late ? SendRequest.Kind.IMMEDIATE_REPLY : SendRequest.Kind.REQUESTED_REPLY)
                : (late ? SendRequest.Kind.IMMEDIATE : SendRequest.Kind.USUAL);
        CompletableFuture<Void> sent = replies.apply(new SendRequest(
                (String) publish[0], (String) publish[1], (BasicProperties) publish[3], (byte[]) publish[4], kind));
        if (late && settler != Settler.CONTAINER) {
            lateReply = sent;
        } else {
            Publisher.await(sent);
        }
    }

    /** Gives the messages that this ack, nack or reject covers. */
    private List<Message> settle(Method method, Object[] arguments) {
        long tag = (Long) arguments[0];
        boolean multiple = isMultiple(method, arguments);
        var covered = unsettled.subMap(multiple ? 0 : tag, true, multiple && tag == 0 ? Long.MAX_VALUE : tag, true);
        List<Message> messages = List.copyOf(covered.values());
        covered.clear();
        return messages;
    }

    private CompletableFuture<Void> sendsEnded() {
        HandlerSends begun = sends;
        return begun == null ? DONE : endOfSends.apply(begun);
    }

    /** If the ack fails, the channel is closed and the message requeued. */
    private void acknowledgeAfterSends(Method basicAck, Object[] arguments, List<Message> messages) {
        HandlerSends begun = sends;
        if (begun != null) {
            begun.finishesOnThisThread();
        }
        putOff.add(CompletableFuture.allOf(
                        turnOf(basicAck, arguments), requireNonNullElse(lateReply, DONE), sendsEnded())
                .whenComplete((ended, cause) -> {
                    if (cause == null) {
                        ReflectionUtils.invokeMethod(basicAck, channel, arguments);
                    } else {
                        var unused = requeues.later(cause, messages);
                    }
                }));
    }

    /** What the method itself publishes is left to {@link ProtectedChannel}. */
    private static boolean isReply() {
        return StackWalker.getInstance()
                .walk(frames -> frames.limit(5)
                        .anyMatch(frame ->
                                frame.getClassName().equals(AbstractAdaptableMessageListener.class.getName())));
    }
}
