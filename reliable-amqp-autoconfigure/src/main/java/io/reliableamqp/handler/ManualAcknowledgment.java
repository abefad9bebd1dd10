package io.reliableamqp.handler;

import io.reliableamqp.Acknowledgment;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.deadletter.Reason;
import java.util.concurrent.CompletableFuture;

/** Keeps the first call. */
final class ManualAcknowledgment implements Acknowledgment {
    final CompletableFuture<Verdict> chosen = new CompletableFuture<>();

    @Override
    public void ack() {
        chosen.complete(Verdict.HANDLED);
    }

    @Override
    public void requeue() {
        chosen.complete(Verdict.REQUEUED);
    }

    @Override
    public void reject(String reason) {
        chosen.complete(new Verdict.Failed(new Failure(Reason.REJECTED, String.valueOf(reason), null)));
    }
}
