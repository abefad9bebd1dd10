package io.reliableamqp.handler;

import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import io.reliableamqp.handler.MessageHandler.Call;
import io.reliableamqp.publish.Publisher;
import io.reliableamqp.send.HandlerSends;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.TimeoutException;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ReflectionUtils;

/** One run of the method, from its transaction's begin to its verdict. */
@SuppressWarnings("FutureReturnValueIgnored") // Each outcome becomes the verdict.
final class Execution {
    private static final Logger log = LoggerFactory.getLogger(Execution.class);
    private static final CompletableFuture<Void> DONE = CompletableFuture.completedFuture(null);

    /** What all runs of one method share. */
    record Target(
            ListenerSettings settings,
            HandlerContext context,
            Object bean,
            Method method,
            boolean suspending,
            boolean asynchronous,
            boolean acknowledges,
            @Nullable Replies replies) {}

    private final Target target;
    private final ListenerSettings settings;
    private final Call call;
    private final HandlerSends sends;
    private final @Nullable ManualAcknowledgment manual;

    /** The inbox takes its duplicates out. */
    private List<Invocation> batch;

    private boolean duplicate;
    private boolean staged;
    private volatile boolean recorded;

    Execution(Target target, List<Invocation> batch, Call call) {
        this.target = target;
        this.settings = target.settings();
        this.batch = batch;
        this.call = call;
        this.sends = HandlerSends.begin(target.context().straySends());
        this.manual = target.acknowledges() ? new ManualAcknowledgment() : null;
    }

    /** Completes when the run gives up its slot: a stage keeps it until it completes, and a reply that awaits its confirm does not. */
    CompletableFuture<?> run() {
        // A commit or a reply that fails overrules the Acknowledgment.
        boolean provisional = inTransaction(settings) || target.replies() != null;
        CompletableFuture<Verdict> chosen = manual == null ? null : notingItsThread(manual.chosen);
        if (chosen != null && !provisional) {
            chosen.thenAccept(this::giveAfterSends);
        }
        Inbox inbox = target.context().inbox();
        CompletableFuture<?> result;
        try (sends) {
            result = inbox == null ? committingSends() : oncePerKey(inbox);
        } catch (Throwable e) {
            call.threw(e, sends);
            result = CompletableFuture.failedFuture(e);
        }
        CompletableFuture<?> finished = result.whenComplete((value, failure) -> {
            if (failure != null) {
                fail(failure);
            } else if (chosen == null || duplicate) {
                giveAfterSends(duplicate ? Verdict.DUPLICATE : Verdict.HANDLED);
            } else if (provisional) {
                chosen.thenAccept(this::giveAfterSends);
            }
        });
        return staged ? finished : DONE;
    }

    private CompletableFuture<Verdict> notingItsThread(CompletableFuture<Verdict> chosen) {
        Thread own = Thread.currentThread();
        return chosen.whenComplete((verdict, failure) -> {
            if (!own.equals(Thread.currentThread())) {
                sends.finishesOnThisThread();
            }
        });
    }

    /** An ack waits for the sends that the handler began, and becomes a failure if one that it ignored has failed. */
    private void giveAfterSends(Verdict verdict) {
        CompletableFuture<Void> sent = DONE;
        if (verdict instanceof Verdict.Handled) {
            sends.lastAckGiven();
            sent = sends.ended();
        }
        sent.whenComplete((ended, failure) -> call.give(failure == null ? verdict : failed(failure)));
    }

    private void fail(Throwable failure) {
        Verdict.Failed verdict = new Verdict.Failed(explained(failed(failure).failure()));
        if (!call.give(verdict) && (recorded || !call.hasTimedOut())) {
            log.warn(
                    "Listener '{}' failed after it had settled its message: {}",
                    settings.id(),
                    verdict.failure().summary());
        }
    }

    private CompletableFuture<?> oncePerKey(Inbox inbox) throws Exception {
        call.explainTimeoutBy(this::explained);
        Resends resends = new Resends(settings.inboxName());
        List<Inbox.Key> keys = batch.stream().map(resends::keyOf).toList();
        duplicate = !inbox.runOnce(settings.inboxName(), keys, fresh -> {
            batch = fresh.stream().mapToObj(batch::get).toList();
            batch.forEach(item -> item.fresh = true);
            sends.markWith((properties, body, scheduled) -> resends.mark(batch, properties, body, scheduled));
            watchCommit();
            Publisher.await(committingSends());
            // Once the inbox has its record, a retry for a failed send would be taken for a duplicate.
            Publisher.await(sends.ended());
            if (manual != null && !manual.chosen.isDone()) {
                throw new IllegalStateException("An idempotent listener must use its Acknowledgment before it returns");
            }
            // A record without an ack would make the next delivery look like a duplicate.
            return manual == null || manual.chosen.join() instanceof Verdict.Handled;
        });
        if (recorded) {
            // For the sends of after-commit hooks. If a batch's next item ran meanwhile, its failure could hide
            // theirs.
            Publisher.await(sends.ended());
            batch.forEach(item -> item.hooksUnfinished = false);
        }
        return DONE;
    }

    /** The inbox throws both for a commit that failed and for a hook that failed after it. */
    private void watchCommit() {
        if (TransactionSynchronizationManager.isSynchronizationActive()) {
            TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                @Override
                public int getOrder() {
                    return HIGHEST_PRECEDENCE;
                }

                @Override
                public void afterCommit() {
                    batch.forEach(item -> item.hooksUnfinished = true);
                    recorded = true;
                }
            });
        }
    }

    private CompletableFuture<?> committingSends() throws Exception {
        if (!settings.transactional()) {
            return invoke();
        }
        return target.context().heldSends().committingSendsOf(() -> {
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
        for (int i = 0; i < arguments.length; i++) {
            if (arguments[i] == Parameters.ACKNOWLEDGMENT) {
                arguments[i] = manual;
            } else if (arguments[i] == Parameters.ATTEMPT) {
                arguments[i] = call.deliveryAttempt();
            } else if (settings.batchSize() > 0) {
                int list = i;
                arguments[i] = batch.stream()
                        .map(each -> each.arguments[list])
                        .collect(Collectors.toCollection(ArrayList::new));
            }
        }
        Object result;
        try {
            result = target.suspending()
                    ? Stages.Coroutines.call(target.method(), target.bean(), arguments, sends)
                    : target.method().invoke(target.bean(), arguments);
        } catch (InvocationTargetException e) {
            ReflectionUtils.rethrowException(e.getTargetException());
            throw e;
        }
        if (target.asynchronous() && result == null) {
            throw new IllegalStateException("The method returned null, not a "
                    + target.method().getReturnType().getSimpleName());
        }
        if (result == null || !Stages.isUnfinished(result.getClass())) {
            return reply(result);
        }
        staged = true;
        CompletableFuture<?> value = valueOf(result);
        Replies replies = target.replies();
        if (replies == null) {
            return value;
        }
        if (target.context().repliesNeedContext() && replies.hasAddressFor(batch.get(0))) {
            // Waiting makes the reply leave from this thread, where the interceptors' tenant is.
            try {
                value.handle((done, failure) -> done).get();
            } catch (InterruptedException e) {
                return CompletableFuture.failedFuture(e);
            }
        }
        return value.thenCompose(this::reply);
    }

    private CompletableFuture<Void> reply(@Nullable Object value) {
        Replies replies = target.replies();
        return replies == null || value == null || Stages.isNoResult(value.getClass())
                ? DONE
                : replies.send(batch.get(0), value, call.trace());
    }

    /** Goes by the value, because a method declared to return Object may return a stage, and so may a stage. */
    private CompletableFuture<@Nullable Object> valueOf(@Nullable Object result) {
        if (result == null || !Stages.isUnfinished(result.getClass())) {
            return CompletableFuture.<@Nullable Object>completedFuture(result);
        }
        if (result instanceof CompletionStage<?> stage) {
            return stage.thenCompose(this::completedWith).toCompletableFuture();
        }
        if (Stages.kindOf(result.getClass()) == null) {
            throw new AmqpRejectAndDontRequeueException(
                    "The method returned a " + result.getClass().getName()
                            + ", whose work is not finished. Return a CompletionStage or a Mono.");
        }
        if (inTransaction(settings)) {
            throw new AmqpRejectAndDontRequeueException(
                    "The listener has " + outsideTransaction(settings, "Mono") + ". Do the work in the method.");
        }
        return Stages.Reactor.subscribe(result, call).thenCompose(this::completedWith);
    }

    private CompletableFuture<@Nullable Object> completedWith(@Nullable Object value) {
        sends.finishesOnThisThread();
        return valueOf(value);
    }

    static boolean inTransaction(ListenerSettings settings) {
        return settings.idempotent() || settings.transactional();
    }

    static String outsideTransaction(ListenerSettings settings, String stage) {
        return (settings.idempotent() ? "idempotent" : "transactional") + " with a " + stage
                + ", whose work runs outside the transaction";
    }

    private static Verdict.Failed failed(Throwable failure) {
        return new Verdict.Failed(Failure.of(
                null,
                failure instanceof CompletionException && failure.getCause() != null ? failure.getCause() : failure));
    }

    /** After the commit a retry would be acknowledged as a duplicate, and leave no trace of the failure. */
    private Failure explained(Failure failure) {
        return !recorded
                ? failure
                : new Failure(
                        Reason.NOT_RETRYABLE,
                        "The work is committed, and an after-commit hook or its send failed. A replay would skip it as a"
                                + " duplicate, so make up for the hook by hand. Cause: " + failure.error(),
                        failure.exception());
    }
}
