package io.reliableamqp.handler;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.handler.MessageHandler.Call;
import io.reliableamqp.handler.MessageHandler.Prepared;
import io.reliableamqp.support.Mocks;
import io.reliableamqp.support.Sha256;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.messaging.handler.annotation.support.MethodArgumentNotValidException;
import org.springframework.scheduling.annotation.Async;
import org.springframework.util.ReflectionUtils;

/** An annotated method: what it takes, what it returns, and the transactions around it. */
public final class MethodHandler implements MessageHandler {
    private static final CompletableFuture<Void> DONE = CompletableFuture.completedFuture(null);

    private final ListenerSettings settings;
    private final Object bean;
    private final Execution.Target target;
    private final Parameters parameters;
    private final boolean suspending;
    private final boolean asynchronous;
    private final @Nullable Replies replies;
    private final @Nullable KeyExpression orderBy;
    private final @Nullable KeyExpression idempotentBy;

    public MethodHandler(ListenerSettings settings, Object bean, Method method, HandlerContext context) {
        Class<?> owner = AopUtils.getTargetClass(bean);
        this.settings = settings;
        this.bean = bean;
        this.suspending = KotlinDetector.isSuspendingFunction(method);
        refuseIf(
                suspending && !Stages.canCallSuspendFunctions(),
                "a suspend function, and the libraries with which Spring calls one are missing",
                "Add kotlinx-coroutines-reactor and kotlin-reflect.");
        this.parameters = new Parameters(
                settings,
                method,
                bean instanceof LambdaHandler<?> lambda ? lambda.type() : ResolvableType.forClass(owner),
                context);
        // For a suspend function this is the type that Kotlin declares.
        ResolvableType result = ResolvableType.forMethodReturnType(method, owner);
        Class<?> stage = Stages.kindOf(result.toClass());
        this.asynchronous = suspending || stage != null;
        while (Stages.kindOf(result.toClass()) != null) {
            result = result.as(requireNonNull(Stages.kindOf(result.toClass()))).getGeneric();
        }
        this.replies = Stages.isNoResult(result.toClass()) ? null : new Replies(settings.id(), method, owner, context);
        this.orderBy = settings.ordered() ? new KeyExpression(settings.id(), "orderBy", settings.orderBy()) : null;
        this.idempotentBy = !settings.idempotent()
                ? null
                : new KeyExpression(
                        settings.id(),
                        "idempotentBy",
                        settings.idempotentBy().isEmpty() ? "headers['amqp_messageId']" : settings.idempotentBy());
        refuseUnsafe(method, owner, stage, result);
        Method invocable = AopUtils.selectInvocableMethod(method, bean.getClass());
        ReflectionUtils.makeAccessible(invocable);
        this.target = new Execution.Target(
                settings, context, bean, invocable, suspending, asynchronous, acknowledges(), replies);
    }

    private void refuseUnsafe(Method method, Class<?> owner, @Nullable Class<?> stage, ResolvableType result) {
        boolean elsewhere = (suspending || stage != CompletionStage.class)
                && (AnnotatedElementUtils.hasAnnotation(method, Async.class)
                        || AnnotatedElementUtils.hasAnnotation(owner, Async.class));
        refuseIf(
                elsewhere || Stages.holdsUnfinished(result),
                (elsewhere
                                ? "@Async"
                                : "a method that returns " + result.toClass().getSimpleName())
                        + ", so a message would be acknowledged before its work is finished",
                "Do the work in the method and raise concurrency, or return a CompletionStage or a Mono.");
        refuseIf(
                asynchronous && Execution.inTransaction(settings),
                Execution.outsideTransaction(settings, stage == null ? "suspend function" : stage.getSimpleName()),
                "Do the work in the method and raise concurrency.");
        refuseIf(
                settings.ordered() && acknowledges(),
                "orderBy with an Acknowledgment, so a requeued message could be overtaken",
                "Return to acknowledge, and throw to retry.");
        refuseIf(
                settings.batchSize() > 0 && replies != null,
                "batchSize with a reply, which would belong to none of the messages",
                "Return void or CompletionStage<Void>, and send from the method.");
        refuseIf(
                AopUtils.isCglibProxy(bean) && Modifier.isFinal(method.getModifiers()),
                "a final method on a proxied bean, which would run without the bean's fields",
                "Remove final.");
    }

    private void refuseIf(boolean unsafe, String what, String remedy) {
        if (unsafe) {
            throw ListenerSettings.refusal(settings.id(), what, remedy);
        }
    }

    /** {@code Object} if the method takes none. */
    public ResolvableType payloadType() {
        return parameters.payloadType();
    }

    @Override
    public String orderKey(ReceivedMessage message) {
        if (!SenderBatch.isOne(message)) {
            return orderKeyOfItem(message);
        }
        List<String> keys = SenderBatch.itemsOf(message).stream()
                .map(this::orderKeyOfItem)
                .distinct()
                .toList();
        if (keys.size() > 1) {
            throw new MessageConversionException("The items of the batch have different orderBy keys, and a message"
                    + " can wait for only one. Send the items one by one, or batch each key by itself.");
        }
        return keys.get(0);
    }

    private String orderKeyOfItem(ReceivedMessage item) {
        return requireNonNull(orderBy).keyOf(new Invocation(item, parameters::readPayload));
    }

    @Override
    public Prepared read(ReceivedMessage message) throws Exception {
        if (SenderBatch.isOne(message)) {
            return new Prepared(this, readItems(SenderBatch.itemsOf(message)));
        }
        Invocation invocation = withArguments(message);
        if (idempotentBy != null) {
            invocation.idempotencyKey = idempotentBy.inboxKeyOf(invocation);
        }
        return new Prepared(this, List.of(invocation));
    }

    private Invocation withArguments(ReceivedMessage message) throws Exception {
        Invocation invocation = new Invocation(message, parameters::readPayload);
        invocation.arguments = parameters.resolve(invocation);
        return invocation;
    }

    /** All are read before any runs, so that a batch that is parked as unreadable has had no effect. */
    private List<Invocation> readItems(List<ReceivedMessage> items) {
        List<Invocation> invocations = new ArrayList<>(items.size());
        for (ReceivedMessage item : items) {
            int index = invocations.size();
            try {
                Invocation invocation = withArguments(item);
                invocation.idempotencyKey = idempotentBy == null ? null : keyOfItem(idempotentBy, item, index);
                invocations.add(invocation);
            } catch (Exception e) {
                throw new MessageConversionException(
                        SenderBatch.at(index, index + 1, items.size(), Failure.of(null, e))
                                .error(),
                        e);
            }
        }
        return invocations;
    }

    /** A key that does not come from the payload is the first item's, and would make duplicates of all the others. */
    private Inbox.Key keyOfItem(KeyExpression expression, ReceivedMessage item, int index) {
        AtomicBoolean fromPayload = new AtomicBoolean();
        Inbox.Key key = expression.inboxKeyOf(new Invocation(item, message -> {
            fromPayload.set(true);
            return parameters.readPayload(message);
        }));
        if (index == 0 || fromPayload.get()) {
            return key;
        }
        if (!settings.idempotentBy().isEmpty()) {
            throw new MessageConversionException("idempotentBy reads only headers, and a batch keeps only those of its"
                    + " first item. Take the key from the payload, or send the items one by one.");
        }
        // A sender that tries again may put other items behind the same first one.
        return new Inbox.Key(key.text() + "#" + index + "#" + HexFormat.of().formatHex(Sha256.of(item.body())), null);
    }

    /** Why a message for which {@link #read} threw this is parked. */
    public static Failure unreadable(Throwable failure) {
        boolean invalid = failure instanceof MethodArgumentNotValidException
                || failure.getCause() instanceof MethodArgumentNotValidException;
        return Failure.of(invalid ? Reason.NOT_RETRYABLE : Reason.UNREADABLE, failure);
    }

    @Override
    public CompletableFuture<?> handle(List<Prepared> batch, Call call) {
        List<Invocation> items = itemsOf(batch);
        int itemsPerRun = Math.max(1, settings.batchSize());
        if (items.size() <= itemsPerRun) {
            return run(items, call);
        }
        int handledBefore =
                batch.size() == 1 ? items.get(0).received().history().itemsHandled() : 0;
        new ItemSequence(items, handledBefore, call).run(itemsPerRun, settings.ordered(), this::run);
        return DONE;
    }

    private CompletableFuture<?> run(List<Invocation> items, Call call) {
        return new Execution(target, items, call).run();
    }

    private static List<Invocation> itemsOf(List<Prepared> batch) {
        if (batch.size() == 1) {
            return batch.get(0).items();
        }
        List<Invocation> items = new ArrayList<>(batch.size());
        batch.forEach(message -> items.addAll(message.items()));
        return items;
    }

    @Override
    public boolean isAsynchronous() {
        return asynchronous && (replies == null || !target.context().repliesNeedContext());
    }

    @Override
    public boolean acknowledges() {
        return parameters.acknowledges();
    }

    @Override
    public boolean isMock() {
        return Mocks.isHollow(bean);
    }
}
