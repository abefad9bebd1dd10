package io.reliableamqp.send;

import static io.reliableamqp.send.HandlerSends.following;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * The future of a send, or a stage derived from it, which knows whether the application has taken its outcome: by
 * waiting for it, or with a callback that is given the failure. {@code thenRun} and its like only pass a failure on, so
 * they count if their own stage is taken.
 */
@SuppressWarnings("FunctionalInterfaceClash") // The overloads are the JDK's.
final class SendFuture<T> extends CompletableFuture<T> {

    private @Nullable List<SendFuture<?>> stages;
    private volatile boolean taken;

    boolean isTaken() {
        return taken || stages().stream().anyMatch(SendFuture::isTaken);
    }

    /** Whether {@code allOf} or another future that is not derived from this one waits for it. */
    boolean isCombined() {
        List<SendFuture<?>> derived = stages();
        return getNumberOfDependents() > derived.size() || derived.stream().anyMatch(SendFuture::isCombined);
    }

    private void take() {
        taken = true;
    }

    private synchronized List<SendFuture<?>> stages() {
        return stages == null ? List.of() : List.copyOf(stages);
    }

    private synchronized <U> SendFuture<U> passesFailureTo(SendFuture<U> stage) {
        if (stages == null) {
            stages = new ArrayList<>(2);
        }
        stages.add(stage);
        return stage;
    }

    @Override
    public <U> CompletableFuture<U> newIncompleteFuture() {
        return passesFailureTo(new SendFuture<>());
    }

    @Override
    public Executor defaultExecutor() {
        return following(super.defaultExecutor());
    }

    @Override
    public <U> CompletableFuture<U> thenApplyAsync(Function<? super T, ? extends U> next, Executor executor) {
        return super.thenApplyAsync(next, following(executor));
    }

    @Override
    public CompletableFuture<Void> thenAcceptAsync(Consumer<? super T> next, Executor executor) {
        return super.thenAcceptAsync(next, following(executor));
    }

    @Override
    public CompletableFuture<Void> thenRunAsync(Runnable next, Executor executor) {
        return super.thenRunAsync(next, following(executor));
    }

    @Override
    public <U> CompletableFuture<U> thenCompose(Function<? super T, ? extends CompletionStage<U>> next) {
        return SendFuture.<T, U>composed(next, super::thenCompose);
    }

    @Override
    public <U> CompletableFuture<U> thenComposeAsync(Function<? super T, ? extends CompletionStage<U>> next) {
        return thenComposeAsync(next, super.defaultExecutor());
    }

    @Override
    public <U> CompletableFuture<U> thenComposeAsync(
            Function<? super T, ? extends CompletionStage<U>> next, Executor executor) {
        return SendFuture.<T, U>composed(next, linked -> super.thenComposeAsync(linked, following(executor)));
    }

    /** Whoever takes the composed stage takes the outcome of the send that the function begins too. */
    private static <V, U> CompletableFuture<U> composed(
            Function<? super V, ? extends CompletionStage<U>> next,
            Function<Function<V, CompletionStage<U>>, CompletableFuture<U>> compose) {
        SendFuture<U> link = new SendFuture<>();
        return link.passesFailureTo((SendFuture<U>) compose.apply(value -> {
            CompletionStage<U> stage = next.apply(value);
            if (stage instanceof SendFuture<U> inner) {
                var unused = inner.passesFailureTo(link);
            }
            return stage;
        }));
    }

    @Override
    public boolean isCompletedExceptionally() {
        if (isDone()) {
            take();
        }
        return super.isCompletedExceptionally();
    }

    @Override
    public T getNow(T valueIfAbsent) {
        return isDone() ? join() : valueIfAbsent;
    }

    @Override
    public T join() {
        take();
        return super.join();
    }

    @Override
    public T get() throws InterruptedException, ExecutionException {
        take();
        return super.get();
    }

    @Override
    public T get(long timeout, TimeUnit unit) throws InterruptedException, ExecutionException, TimeoutException {
        boolean before = taken;
        take();
        try {
            return super.get(timeout, unit);
        } catch (InterruptedException | TimeoutException e) {
            taken = before;
            throw e;
        }
    }

    @Override
    public CompletableFuture<T> whenComplete(BiConsumer<? super T, ? super Throwable> action) {
        // orTimeout and completeOnTimeout cancel their timer with a callback of the JDK's, which handles nothing.
        if (action.getClass().getClassLoader() != null) {
            take();
        }
        return super.whenComplete(action);
    }

    @Override
    public CompletableFuture<T> whenCompleteAsync(BiConsumer<? super T, ? super Throwable> action) {
        take();
        return super.whenCompleteAsync(action);
    }

    @Override
    public CompletableFuture<T> whenCompleteAsync(BiConsumer<? super T, ? super Throwable> action, Executor executor) {
        take();
        return super.whenCompleteAsync(action, following(executor));
    }

    @Override
    public <U> CompletableFuture<U> handle(BiFunction<? super T, Throwable, ? extends U> action) {
        take();
        return super.handle(action);
    }

    @Override
    public <U> CompletableFuture<U> handleAsync(BiFunction<? super T, Throwable, ? extends U> action) {
        take();
        return super.handleAsync(action);
    }

    @Override
    public <U> CompletableFuture<U> handleAsync(
            BiFunction<? super T, Throwable, ? extends U> action, Executor executor) {
        take();
        return super.handleAsync(action, following(executor));
    }

    @Override
    public CompletableFuture<T> exceptionally(Function<Throwable, ? extends T> action) {
        take();
        return super.exceptionally(action);
    }

    @Override
    public CompletableFuture<T> exceptionallyAsync(Function<Throwable, ? extends T> action) {
        take();
        return super.exceptionallyAsync(action);
    }

    @Override
    public CompletableFuture<T> exceptionallyAsync(Function<Throwable, ? extends T> action, Executor executor) {
        take();
        return super.exceptionallyAsync(action, following(executor));
    }

    @Override
    public CompletableFuture<T> exceptionallyCompose(Function<Throwable, ? extends CompletionStage<T>> action) {
        take();
        return SendFuture.<Throwable, T>composed(action, super::exceptionallyCompose);
    }

    @Override
    public CompletableFuture<T> exceptionallyComposeAsync(Function<Throwable, ? extends CompletionStage<T>> action) {
        return exceptionallyComposeAsync(action, super.defaultExecutor());
    }

    @Override
    public CompletableFuture<T> exceptionallyComposeAsync(
            Function<Throwable, ? extends CompletionStage<T>> action, Executor executor) {
        take();
        return SendFuture.<Throwable, T>composed(
                action, linked -> super.exceptionallyComposeAsync(linked, following(executor)));
    }
}
