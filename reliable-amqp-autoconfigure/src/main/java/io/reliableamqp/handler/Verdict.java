package io.reliableamqp.handler;

import io.reliableamqp.deadletter.Failure;

/** What a handler made of its message. */
public sealed interface Verdict {
    Verdict HANDLED = new Handled(false);
    Verdict DUPLICATE = new Handled(true);
    Verdict REQUEUED = new Requeued();

    /** A duplicate is one whose key the inbox had, so that the method did not run. */
    record Handled(boolean duplicate) implements Verdict {}

    /** An interceptor has handled it, which says nothing about the method's dependencies. */
    record Intercepted(boolean methodRan) implements Verdict {}

    record Requeued() implements Verdict {}

    /** Of a sender's batch, so many items at the start were handled before the failure. */
    record Failed(Failure failure, int itemsHandled) implements Verdict {
        public Failed(Failure failure) {
            this(failure, 0);
        }
    }
}
