package io.reliableamqp.handler;

import io.reliableamqp.DeliveryAttempt;
import io.reliableamqp.ListenerCall;
import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.handler.MessageHandler.Call;
import io.reliableamqp.handler.MessageHandler.Prepared;
import io.reliableamqp.send.HandlerSends;
import io.reliableamqp.support.Text;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.amqp.core.Message;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ReflectionUtils;

/** An attempt inside the application's interceptors. The handler's verdict waits until they have returned or thrown. */
@SuppressWarnings("FutureReturnValueIgnored") // Each outcome becomes the verdict.
public final class Interception extends ForwardingCall {
    private static final Logger log = LoggerFactory.getLogger(Interception.class);
    private static final CompletableFuture<Void> DONE = CompletableFuture.completedFuture(null);

    private final String listenerId;
    private final List<ListenerInterceptor> interceptors;
    private final List<ReceivedMessage> received;
    private final Function<Call, List<Prepared>> reader;

    private final DeliveryAttempt atEntry;
    private final Thread thread = Thread.currentThread();
    private final HandlerSends sends = HandlerSends.begin(null);
    private final CompletableFuture<Verdict> handlersVerdict = new CompletableFuture<>();

    private @Nullable List<Message> messages;
    private @Nullable CompletableFuture<?> finished;
    private @Nullable Throwable thrown;
    private @Nullable HandlerSends sendsOfThrower;

    /** An interceptor's transaction, when it fails, undoes the items of a sender's batch that were handled. */
    private boolean inTransaction;

    /** An {@code Acknowledgment} takes effect at once, as it does without interceptors. */
    private volatile boolean passesVerdictOn;

    private volatile @Nullable IllegalStateException misuse;

    private Interception(
            String listenerId,
            List<ListenerInterceptor> interceptors,
            List<ReceivedMessage> received,
            Function<Call, List<Prepared>> reader,
            Call attempt) {
        super(attempt);
        this.listenerId = listenerId;
        this.interceptors = interceptors;
        this.received = received;
        this.reader = reader;

        this.atEntry = attempt.deliveryAttempt();
    }

    /**
     * As {@link MessageHandler#handle}.
     *
     * @param reader gives the messages that are left for the handler, and settles the others
     */
    public static CompletableFuture<?> run(
            String listenerId,
            List<ListenerInterceptor> interceptors,
            List<ReceivedMessage> received,
            Function<Call, List<Prepared>> reader,
            Call attempt) {
        return new Interception(listenerId, interceptors, received, reader, attempt).run();
    }

    private CompletableFuture<?> run() {
        Throwable escaped = null;
        try (sends) {
            enter(0);
        } catch (Throwable e) {
            escaped = e;
        }
        passesVerdictOn = false;
        Throwable failure = misuse != null ? misuse : escaped;
        if (finished == null) {
            conclude(new Verdict.Intercepted(false), failure);
            return DONE;
        }
        // Even a failure waits for the handler's stage, so that the retry does not run beside it.
        handlersVerdict.thenAccept(verdict -> conclude(verdict, failure));
        return finished;
    }

    private void enter(int index) throws Exception {
        if (index < interceptors.size()) {
            Step step = new Step(index + 1);
            try {
                interceptors.get(index).intercept(step);
            } finally {
                step.returned = true;
            }
            return;
        }
        finished = DONE;
        inTransaction = TransactionSynchronizationManager.isActualTransactionActive();
        List<Prepared> batch = reader.apply(this);
        if (!batch.isEmpty()) {
            MessageHandler handler = batch.get(0).handler();
            passesVerdictOn = handler.acknowledges();
            finished = handler.handle(batch, this);
        }
        if (thrown != null) {
            ReflectionUtils.rethrowException(thrown);
        }
    }

    private void conclude(Verdict verdict, @Nullable Throwable failure) {
        if (failure == null) {
            if (sendsOfThrower != null) {
                sendsOfThrower
                        .ended()
                        .whenComplete((ended, lost) -> giveAfterSends(orFailed(new Verdict.Intercepted(true), lost)));
            } else {
                giveAfterSends(verdict);
            }
        } else if (!attempt.give(failedBy(failure, verdict)) && !hasTimedOut() && !failure.equals(thrown)) {
            log.warn(
                    "An interceptor of listener '{}' failed after the message was settled: {}",
                    listenerId,
                    Failure.of(null, failure).summary());
        }
    }

    private Verdict failedBy(Throwable failure, Verdict verdict) {
        if (!(verdict instanceof Verdict.Failed failed)) {
            return orFailed(verdict, failure);
        }
        // A reason is final, such as that the work is committed.
        boolean stands = failure.equals(thrown) || failed.failure().reason() != null;
        return new Verdict.Failed(
                stands ? failed.failure() : Failure.of(null, failure), inTransaction ? 0 : failed.itemsHandled());
    }

    /** An interceptor's sends count as the handler's do. */
    private void giveAfterSends(Verdict verdict) {
        CompletableFuture<Void> sent =
                verdict instanceof Verdict.Handled || verdict instanceof Verdict.Intercepted ? sends.ended() : DONE;
        sent.whenComplete((ended, lost) -> attempt.give(orFailed(verdict, lost)));
    }

    private static Verdict orFailed(Verdict verdict, @Nullable Throwable failure) {
        return failure == null ? verdict : new Verdict.Failed(Failure.of(null, failure));
    }

    @Override
    public boolean give(Verdict verdict) {
        boolean first = handlersVerdict.complete(verdict);
        if (first && passesVerdictOn) {
            giveAfterSends(verdict);
        }
        return first && !hasTimedOut();
    }

    @Override
    public void threw(Throwable failure, @Nullable HandlerSends begun) {
        passesVerdictOn = false;
        thrown = failure;
        sendsOfThrower = handlersVerdict.isDone() ? null : begun;
    }

    /** What one interceptor is given. */
    private final class Step implements ListenerCall {
        private final int next;
        private boolean proceeded;
        volatile boolean returned;

        Step(int next) {
            this.next = next;
        }

        @Override
        public String listenerId() {
            return listenerId;
        }

        @Override
        public List<Message> messages() {
            if (messages == null) {
                messages = received.stream()
                        .map(each -> new Invocation(each, unread -> null).message())
                        .toList();
            }
            return messages;
        }

        @Override
        public DeliveryAttempt attempt() {
            return atEntry;
        }

        @Override
        public void proceed() throws Exception {
            if (thread.equals(Thread.currentThread()) && !proceeded && !returned) {
                proceeded = true;
                enter(next);
                return;
            }
            IllegalStateException refusal = new IllegalStateException(
                    "A ListenerInterceptor may call proceed() once, on its own thread, before it returns."
                            + " For retries use maxAttempts, for threads concurrency, and for a time limit ack-timeout.");
            // It fails the attempt even if it is caught, or lost in an executor.
            misuse = refusal;
            if (returned && !proceeded) {
                log.error(
                        "An interceptor of listener '{}' had returned before it called proceed(), so the method does not get"
                                + " the messages {}",
                        listenerId,
                        Text.oneLine(received.stream()
                                .map(each -> each.properties().getMessageId())
                                .toList()),
                        refusal);
            }
            throw refusal;
        }
    }
}
