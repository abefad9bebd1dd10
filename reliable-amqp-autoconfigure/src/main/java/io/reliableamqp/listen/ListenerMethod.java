package io.reliableamqp.listen;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.Acknowledgment;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.support.Mocks;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Flow;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.springframework.aop.support.AopUtils;
import org.springframework.core.KotlinDetector;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.ResolvableType;
import org.springframework.core.annotation.AnnotatedElementUtils;
import org.springframework.messaging.handler.annotation.support.MethodArgumentNotValidException;
import org.springframework.scheduling.annotation.Async;
import org.springframework.util.ReflectionUtils;

/** An annotated method: what it takes, what it returns, and whether that can be made safe. */
public final class ListenerMethod {

    private final ListenerSettings settings;
    private final Object bean;
    private final Method invocable;
    private final Parameters parameters;
    private final boolean asynchronous;
    private final @Nullable Replies replies;
    private final @Nullable KeyExpression orderBy;
    private final @Nullable KeyExpression idempotentBy;

    public ListenerMethod(ListenerSettings settings, Object bean, Method method, Tools tools) {
        Class<?> owner = AopUtils.getTargetClass(bean);
        this.settings = settings;
        this.bean = bean;
        this.parameters = new Parameters(settings, method, owner, tools);
        this.asynchronous = CompletionStage.class.isAssignableFrom(method.getReturnType());
        ResolvableType returned = ResolvableType.forMethodReturnType(method, owner);
        Class<?> result = (asynchronous ? returned.as(CompletionStage.class).getGeneric() : returned).toClass();
        boolean hasResult = result != void.class && result != Void.class;
        this.replies = hasResult ? new Replies(settings.id(), method, owner, tools) : null;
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
                settings.batchSize() > 0 && replies(),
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

    /** Prepares the arguments, or throws if the message does not fit the method. */
    Incoming read(Delivery delivery) throws Exception {
        Incoming message = new Incoming(delivery, parameters::readPayload);
        message.arguments = parameters.resolve(message);
        if (idempotentBy != null) {
            message.idempotencyKey = idempotentBy.keyOf(message);
        }
        return message;
    }

    static Reason whyUnfit(Throwable failure) {
        return failure instanceof MethodArgumentNotValidException ? Reason.NOT_RETRYABLE : Reason.UNREADABLE;
    }

    String orderKey(Delivery delivery) {
        return requireNonNull(orderBy).keyOf(new Incoming(delivery, parameters::readPayload));
    }

    /** Calls the method. The future completes once its stage has, and its reply is confirmed. */
    CompletableFuture<?> invoke(List<Incoming> messages, Acknowledgment acknowledgment) throws Exception {
        Incoming first = messages.get(0);
        @Nullable Object[] arguments = first.arguments;
        if (settings.batchSize() > 0) {
            arguments = new Object[] {
                messages.stream().map(each -> each.arguments[0]).collect(Collectors.toCollection(ArrayList::new))
            };
        }
        for (int i = 0; i < arguments.length; i++) {
            if (arguments[i] == Parameters.ACKNOWLEDGMENT) {
                arguments[i] = acknowledgment;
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
            return stage.thenCompose(value -> reply(first, value)).toCompletableFuture();
        }
        if (asynchronous) {
            throw new IllegalStateException("The method returned null, not a CompletionStage");
        }
        return reply(first, result);
    }

    private CompletableFuture<Void> reply(Incoming request, @Nullable Object result) {
        return replies == null ? CompletableFuture.completedFuture(null) : replies.send(request, result);
    }

    boolean isMock() {
        return Mocks.isHollow(bean);
    }

    boolean isAsynchronous() {
        return asynchronous;
    }

    boolean acknowledges() {
        return parameters.acknowledges();
    }

    boolean replies() {
        return replies != null;
    }
}
