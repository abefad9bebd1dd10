package io.reliableamqp.handler;

import io.reliableamqp.send.HandlerSends;
import java.lang.reflect.Method;
import java.lang.reflect.ParameterizedType;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Flow;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import kotlin.coroutines.CoroutineContext;
import kotlinx.coroutines.Dispatchers;
import kotlinx.coroutines.ThreadContextElementKt;
import org.jspecify.annotations.Nullable;
import org.springframework.core.CoroutinesUtils;
import org.springframework.core.ReactiveAdapterRegistry;
import org.springframework.core.ResolvableType;
import org.springframework.util.ClassUtils;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** Results that stand for work that is not finished. Reactor and Kotlin are optional, and loaded only for their results. */
final class Stages {
    private static final @Nullable Class<?> MONO = optional("reactor.core.publisher.Mono");
    private static final @Nullable Class<?> JOB = optional("kotlinx.coroutines.Job");

    private static final ClassValue<Boolean> UNFINISHED = new ClassValue<>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
            return Stream.of(CompletionStage.class, Future.class, Flow.Publisher.class, JOB)
                            .anyMatch(each -> each != null && each.isAssignableFrom(type))
                    || ReactiveAdapterRegistry.getSharedInstance().getAdapter(type) != null;
        }
    };

    private Stages() {}

    private static @Nullable Class<?> optional(String name) {
        ClassLoader loader = Stages.class.getClassLoader();
        return ClassUtils.isPresent(name, loader) ? ClassUtils.resolveClassName(name, loader) : null;
    }

    /** True also of those whose end we cannot wait for, such as a {@code Flux}. */
    static boolean isUnfinished(Class<?> type) {
        // The registry loads every reactive library that it finds, which slows the start.
        return type != void.class && UNFINISHED.get(type);
    }

    /** Also a list, map, array or {@code Optional} of such. */
    static boolean holdsUnfinished(ResolvableType type) {
        if (type.isArray()) {
            return holdsUnfinished(type.getComponentType());
        }
        // A raw type's variable may have the type itself as its bound.
        return isUnfinished(type.toClass())
                || (type.getType() instanceof ParameterizedType
                        && Stream.of(type.getGenerics()).anyMatch(Stages::holdsUnfinished));
    }

    /** {@code CompletionStage} or {@code Mono}, or null if the type is neither. */
    static @Nullable Class<?> kindOf(Class<?> type) {
        if (CompletionStage.class.isAssignableFrom(type)) {
            return CompletionStage.class;
        }
        return MONO != null && MONO.isAssignableFrom(type) ? MONO : null;
    }

    static boolean isNoResult(Class<?> type) {
        return type == void.class || type == Void.class || type.getName().equals("kotlin.Unit");
    }

    static boolean canCallSuspendFunctions() {
        return optional("kotlinx.coroutines.reactor.MonoKt") != null
                && optional("kotlin.reflect.full.KCallables") != null;
    }

    /** A class of its own, so that verifying the outer one does not load Reactor. */
    static final class Reactor {
        private Reactor() {}

        static CompletableFuture<?> subscribe(Object mono, MessageHandler.Call call) {
            // Cancelling runs the application's clean-up, which must not hold up the thread that keeps the timeouts.
            CompletableFuture<?> result =
                    ((Mono<?>) mono).cancelOn(Schedulers.boundedElastic()).toFuture();
            call.cancelAtTimeout(() -> result.cancel(false));
            return result;
        }
    }

    /** A class of its own, so that a {@code Mono} does not need Kotlin. */
    static final class Coroutines {

        private Coroutines() {}

        /** Gives a {@code Mono}. The function begins when that is subscribed to, and its sends count on any thread. */
        static Object call(Method method, Object bean, @Nullable Object[] arguments, HandlerSends sends) {
            CoroutineContext context = Dispatchers.getUnconfined()
                    .plus(ThreadContextElementKt.asContextElement(HandlerSends.current(), sends));
            return CoroutinesUtils.invokeSuspendingFunction(context, method, bean, arguments);
        }
    }
}
