package io.reliableamqp.handler;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.send.HandlerSends;
import io.reliableamqp.support.Mocks;
import io.reliableamqp.support.Sha256;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.messaging.handler.annotation.support.MethodArgumentNotValidException;
import org.springframework.scheduling.annotation.Async;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ReflectionUtils;

/** An annotated method: what it takes, what it returns, and the transactions around it. */
public final class MethodHandler implements MessageHandler {
    private static final Logger log = LoggerFactory.getLogger(MethodHandler.class);
    private static final CompletableFuture<Void> DONE = CompletableFuture.completedFuture(null);

    private final ListenerSettings settings;
    private final HandlerContext context;
    private final Object bean;
    private final Method invocable;
    private final Parameters parameters;
    private final boolean suspending;
    private final boolean asynchronous;
    private final @Nullable Replies replies;
    private final @Nullable KeyExpression orderBy;
    private final @Nullable KeyExpression idempotentBy;

    public MethodHandler(ListenerSettings settings, Object bean, Method method, HandlerContext context) {
        Class<?> owner = AopUtils.getTargetClass(bean);
        this.settings = settings;
        this.context = context;
        this.bean = bean;
        this.suspending = KotlinDetector.isSuspendingFunction(method);
        refuseIf(
                suspending && !Stages.canCallSuspendFunctions(),
                "a suspend function, and the libraries with which Spring calls one are missing",
                "Add kotlinx-coroutines-reactor and kotlin-reflect.");
        this.parameters = new Parameters(settings, method, owner, context);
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
        this.invocable = AopUtils.selectInvocableMethod(method, bean.getClass());
        ReflectionUtils.makeAccessible(invocable);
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
                asynchronous && inTransaction(),
                outsideTransaction(stage == null ? "suspend function" : stage.getSimpleName()),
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

    private boolean inTransaction() {
        return settings.idempotent() || settings.transactional();
    }

    private String outsideTransaction(String stage) {
        return (settings.idempotent() ? "idempotent" : "transactional") + " with a " + stage
                + ", whose work runs outside the transaction";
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
            invocation.idempotencyKey = idempotentBy.keyOf(invocation);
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
    private String keyOfItem(KeyExpression expression, ReceivedMessage item, int index) {
        AtomicBoolean fromPayload = new AtomicBoolean();
        String key = expression.keyOf(new Invocation(item, message -> {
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
        return key + "#" + index + "#" + HexFormat.of().formatHex(Sha256.of(item.body()));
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
        new ItemSequence(items, call).run(itemsPerRun, settings.ordered(), this::run);
        return DONE;
    }

    private CompletableFuture<?> run(List<Invocation> items, Call call) {
        Execution execution = new Execution(items, call);
        CompletableFuture<?> finished = execution.run();
        // A stage keeps its slot until it completes; a reply that awaits its confirm does not.
        return execution.staged ? finished : DONE;
    }

    private static List<Invocation> itemsOf(List<Prepared> batch) {
        if (batch.size() == 1) {
            return batch.get(0).items();
        }
        List<Invocation> items = new ArrayList<>(batch.size());
        batch.forEach(message -> items.addAll(message.items()));
        return items;
    }

    /** One run of the method, from its transaction's begin to its verdict. */
    @SuppressWarnings("FutureReturnValueIgnored") // Each outcome becomes the verdict.
    private final class Execution {
        private final List<Invocation> batch;
        private final Call call;
        private final HandlerSends sends = HandlerSends.begin();
        private final @Nullable ManualAcknowledgment manual = acknowledges() ? new ManualAcknowledgment() : null;
        private boolean duplicate;
        private boolean staged;
        private boolean recorded;

        Execution(List<Invocation> batch, Call call) {
            this.batch = batch;
            this.call = call;
        }

        CompletableFuture<?> run() {
            // A commit or a reply that fails overrules the Acknowledgment.
            boolean provisional = inTransaction() || replies != null;
            if (manual != null && !provisional) {
                manual.chosen.thenAccept(this::giveAfterSends);
            }
            CompletableFuture<?> result;
            try (sends) {
                result = context.inbox() == null ? committingSends() : oncePerKey(context.inbox());
            } catch (Throwable e) {
                result = CompletableFuture.failedFuture(e);
            }
            return result.whenComplete((value, failure) -> {
                if (failure != null) {
                    fail(failure);
                } else if (manual == null || duplicate) {
                    giveAfterSends(duplicate ? Verdict.DUPLICATE : Verdict.HANDLED);
                } else if (provisional) {
                    manual.chosen.thenAccept(this::giveAfterSends);
                }
            });
        }

        /** An ack waits for the sends that the handler began, and becomes a failure if one that it ignored has failed. */
        private void giveAfterSends(Verdict verdict) {
            CompletableFuture<Void> sent = verdict instanceof Verdict.Handled ? sends.ended() : DONE;
            sent.whenComplete((ended, failure) -> call.give(failure == null ? verdict : failed(failure)));
        }

        private void fail(Throwable failure) {
            Verdict.Failed verdict = recorded ? failedAfterCommit(failure) : failed(failure);
            if (!call.give(verdict) && !call.hasTimedOut()) {
                log.warn(
                        "Listener '{}' failed after it had settled its message: {}",
                        settings.id(),
                        verdict.failure().summary());
            }
        }

        private CompletableFuture<?> oncePerKey(Inbox inbox) throws Exception {
            duplicate = !inbox.runOnce(settings.id(), requireNonNull(batch.get(0).idempotencyKey), () -> {
                watchCommit();
                Publisher.await(committingSends());
                // Once the inbox has its record, a retry for a failed send would be taken for a duplicate.
                Publisher.await(sends.ended());
                if (manual != null && !manual.chosen.isDone()) {
                    throw new IllegalStateException(
                            "An idempotent listener must use its Acknowledgment before it returns");
                }
                // A record without an ack would make the next delivery look like a duplicate.
                return manual == null || manual.chosen.join() instanceof Verdict.Handled;
            });
            if (recorded) {
                // For the sends of after-commit hooks. If a batch's next item ran meanwhile, its failure could hide
                // theirs.
                Publisher.await(sends.ended());
            }
            return DONE;
        }

        /** The inbox throws both for a commit that failed and for a hook that failed after it. */
        private void watchCommit() {
            if (TransactionSynchronizationManager.isSynchronizationActive()) {
                TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                    @Override
                    public void afterCompletion(int status) {
                        recorded = status == STATUS_COMMITTED;
                    }
                });
            }
        }

        private CompletableFuture<?> committingSends() throws Exception {
            if (!settings.transactional()) {
                return invoke();
            }
            return context.heldSends().committingSendsOf(() -> {
                CompletableFuture<?> result = invoke();
                if (call.hasTimedOut()) {
                    throw new TimeoutException("The attempt has timed out, so its sends are dropped");
                }
                return result;
            });
        }

        /** The future completes once the method's stage has, and its reply is confirmed. */
        private CompletableFuture<?> invoke() throws Exception {
            @Nullable Object[] arguments = batch.get(0).arguments;
            if (settings.batchSize() > 0) {
                arguments = new Object[] {
                    batch.stream().map(each -> each.arguments[0]).collect(Collectors.toCollection(ArrayList::new))
                };
            }
            for (int i = 0; i < arguments.length; i++) {
                if (arguments[i] == Parameters.ACKNOWLEDGMENT) {
                    arguments[i] = manual;
                }
            }
            Object result;
            try {
                result = suspending
                        ? Stages.Reactor.ofSuspendFunction(invocable, bean, arguments)
                        : invocable.invoke(bean, arguments);
            } catch (InvocationTargetException e) {
                ReflectionUtils.rethrowException(e.getTargetException());
                throw e;
            }
            if (asynchronous && result == null) {
                throw new IllegalStateException("The method returned null, not a "
                        + invocable.getReturnType().getSimpleName());
            }
            return finish(result);
        }

        /** Goes by the value, because a method declared to return Object may return a stage, and so may a stage. */
        private CompletableFuture<Void> finish(@Nullable Object result) {
            if (result == null || Stages.isNoResult(result.getClass())) {
                return DONE;
            }
            if (!Stages.isUnfinished(result.getClass())) {
                return replies == null ? DONE : replies.send(batch.get(0), result, call.trace());
            }
            staged = true;
            if (result instanceof CompletionStage<?> stage) {
                return stage.thenCompose(this::finish).toCompletableFuture();
            }
            if (Stages.kindOf(result.getClass()) == null) {
                throw new AmqpRejectAndDontRequeueException(
                        "The method returned a " + result.getClass().getName()
                                + ", whose work is not finished. Return a CompletionStage or a Mono.");
            }
            if (inTransaction()) {
                throw new AmqpRejectAndDontRequeueException(
                        "The listener has " + outsideTransaction("Mono") + ". Do the work in the method.");
            }
            return Stages.Reactor.subscribe(result, call).thenCompose(this::finish);
        }
    }

    private static Verdict.Failed failed(Throwable failure) {
        return new Verdict.Failed(Failure.of(
                null,
                failure instanceof CompletionException && failure.getCause() != null ? failure.getCause() : failure));
    }

    /** A retry would be acknowledged as a duplicate, and leave no trace of the failure. */
    private static Verdict.Failed failedAfterCommit(Throwable thrown) {
        Failure failure = failed(thrown).failure();
        return new Verdict.Failed(new Failure(
                Reason.NOT_RETRYABLE,
                "The work is committed, and an after-commit hook or its send failed. A replay would skip it as a"
                        + " duplicate, so make up for the hook by hand. Cause: " + failure.error(),
                failure.exception()));
    }

    @Override
    public boolean isAsynchronous() {
        return asynchronous;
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
