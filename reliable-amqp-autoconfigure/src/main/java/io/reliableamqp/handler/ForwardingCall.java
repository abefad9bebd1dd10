package io.reliableamqp.handler;

import io.reliableamqp.DeliveryAttempt;
import io.reliableamqp.deadletter.Failure;
import io.reliableamqp.support.Tracing;
import java.util.function.UnaryOperator;

/** Stands between a handler and its attempt, and has its own say in the verdict. */
abstract class ForwardingCall implements MessageHandler.Call {

    final MessageHandler.Call attempt;

    ForwardingCall(MessageHandler.Call attempt) {
        this.attempt = attempt;
    }

    @Override
    public DeliveryAttempt deliveryAttempt() {
        return attempt.deliveryAttempt();
    }

    @Override
    public boolean hasTimedOut() {
        return attempt.hasTimedOut();
    }

    @Override
    public void cancelAtTimeout(Runnable cancellation) {
        attempt.cancelAtTimeout(cancellation);
    }

    @Override
    public void explainTimeoutBy(UnaryOperator<Failure> explanation) {
        attempt.explainTimeoutBy(explanation);
    }

    @Override
    public void awaitTurn() throws InterruptedException {
        attempt.awaitTurn();
    }

    @Override
    public Tracing.Trace trace() {
        return attempt.trace();
    }
}
