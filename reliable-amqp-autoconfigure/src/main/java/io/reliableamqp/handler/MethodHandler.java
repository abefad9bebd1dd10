package io.reliableamqp.handler;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.send.HandlerSends;
import io.reliableamqp.support.Mocks;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Flow;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.messaging.handler.annotation.support.MethodArgumentNotValidException;
import org.springframework.scheduling.annotation.Async;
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
    private final boolean asynchronous;
    private final @Nullable Replies replies;
    private final @Nullable KeyExpression orderBy;
    private final @Nullable KeyExpression idempotentBy;

    public MethodHandler(ListenerSettings settings, Object bean, Method method, HandlerContext context) {
        Class<?> owner = AopUtils.getTargetClass(bean);
        this.settings = settings;
        this.context = context;
        this.bean = bean;
        this.parameters = new Parameters(settings, method, owner, context);
        this.asynchronous = CompletionStage.class.isAssignableFrom(method.getReturnType());
        ResolvableType returned = ResolvableType.forMethodReturnType(method, owner);
        Class<?> result = (asynchronous ? returned.as(CompletionStage.class).getGeneric() : returned).toClass();
        boolean hasResult = result != void.class && result != Void.class;
        this.replies = hasResult ? new Replies(settings.id(), method, owner, context) : null;
        this.orderBy = settings.ordered() ? new KeyExpression(settings.id(), "orderBy", settings.orderBy()) : null;
        this.idempotentBy = !settings.idempotent()
                ? null
                : new KeyExpression(
                        settings.id(),
                        "idempotentBy",
                        settings.idempotentBy().isEmpty() ? "headers['amqp_messageId']" : settings.idempotentBy());
        refuseUnsafe(method, owner);
        this.invocable = AopUtils.selectInvocableMethod(method, bean.getClass());
        ReflectionUtils.makeAccessible(invocable);
    }

    private void refuseUnsafe(Method method, Class<?> owner) {
        Class<?> returned = method.getReturnType();
        boolean elsewhere = AnnotatedElementUtils.hasAnnotation(method, Async.class)
                || AnnotatedElementUtils.hasAnnotation(owner, Async.class);
        boolean unfinished = Future.class.isAssignableFrom(returned)
                // The registry loads every reactive library that it finds, which slows the start.
                || (returned != void.class
                        && ReactiveAdapterRegistry.getSharedInstance().getAdapter(returned) != null)
                || Flow.Publisher.class.isAssignableFrom(returned)
                || KotlinDetector.isSuspendingFunction(method);
        refuseIf(
                !asynchronous && (elsewhere || unfinished),
                (elsewhere ? "@Async" : "a method that returns " + returned.getSimpleName())
                        + ", so a message would be acknowledged before its work is finished",
                "Do the work in the method and raise concurrency, or return a CompletionStage.");
        refuseIf(
                asynchronous && (settings.idempotent() || settings.transactional()),
                (settings.idempotent() ? "idempotent" : "transactional")
                        + " with a CompletionStage, whose work runs outside the transaction",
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

    @Override
    public String orderKey(ReceivedMessage message) {
        return requireNonNull(orderBy).keyOf(new Invocation(message, parameters::readPayload));
    }

    @Override
    public Prepared read(ReceivedMessage message) throws Exception {
        Invocation invocation = new Invocation(message, parameters::readPayload);
        invocation.arguments = parameters.resolve(invocation);
        if (idempotentBy != null) {
            invocation.idempotencyKey = idempotentBy.keyOf(invocation);
        }
        return new Prepared(this, List.of(invocation));
    }

    /** Why a message for which {@link #read} threw this is parked. */
    public static Failure unreadable(Throwable failure) {
        return Failure.of(
                failure instanceof MethodArgumentNotValidException ? Reason.NOT_RETRYABLE : Reason.UNREADABLE, failure);
    }

    @Override
    public CompletableFuture<?> handle(List<Prepared> batch, Call call) {
        Execution execution = new Execution(itemsOf(batch), call);
        CompletableFuture<?> finished = execution.run();
        // A stage keeps its slot until it completes; a reply that awaits its confirm does not.
        return asynchronous ? finished : DONE;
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

        Execution(List<Invocation> batch, Call call) {
            this.batch = batch;
            this.call = call;
        }

        CompletableFuture<?> run() {
            // A commit or a reply that fails overrules the Acknowledgment.
            boolean provisional = settings.transactional() || settings.idempotent() || replies != null;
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
            Verdict.Failed verdict = failed(failure);
            if (!call.give(verdict) && !call.hasTimedOut()) {
                log.warn(
                        "Listener '{}' failed after it had settled its message: {}",
                        settings.id(),
                        verdict.failure().summary());
            }
        }

        private CompletableFuture<?> oncePerKey(Inbox inbox) throws Exception {
            duplicate = !inbox.runOnce(settings.id(), requireNonNull(batch.get(0).idempotencyKey), () -> {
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
            return DONE;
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
                result = invocable.invoke(bean, arguments);
            } catch (InvocationTargetException e) {
                ReflectionUtils.rethrowException(e.getTargetException());
                throw e;
            }
            // A method declared to return Object may return a stage too.
            if (result instanceof CompletionStage<?> stage) {
                return stage.thenCompose(this::reply).toCompletableFuture();
            }
            if (asynchronous) {
                throw new IllegalStateException("The method returned null, not a CompletionStage");
            }
            return reply(result);
        }

        private CompletableFuture<Void> reply(@Nullable Object result) {
            return replies == null ? DONE : replies.send(batch.get(0), result, call.trace());
        }
    }

    private static Verdict.Failed failed(Throwable failure) {
        return new Verdict.Failed(Failure.of(
                null,
                failure instanceof CompletionException && failure.getCause() != null ? failure.getCause() : failure));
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
