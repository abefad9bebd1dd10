package io.reliableamqp.send;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.support.Headers;
import io.reliableamqp.support.Tracing;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import java.util.function.Function;

/** A send's span, which its caller must end, and the request with that span in its headers. */
record TracedSend(SendRequest request, Tracing.Trace trace) {

    static TracedSend begin(Tracing tracing, SendRequest request, HeldSends held) {
        if (tracing.equals(Tracing.OFF)) {
            return new TracedSend(request, Tracing.Trace.NONE);
        }
        BasicProperties.Builder properties = request.properties()
                .builder()
                .messageId(SendRules.orNewId(request.properties().getMessageId()));
        Tracing.Trace trace = tracing.send(
                request.exchange(), request.routingKey(), properties.build(), request.isHoldable() && held.isHolding());
        Map<String, Object> headers = new HashMap<>(Headers.of(request.properties()));
        headers.putAll(trace.headers());
        return new TracedSend(request.with(properties.headers(headers).build()), trace);
    }

    /** For a send that is over when the call returns. */
    void run(Consumer<SendRequest> send) {
        try {
            send.accept(request);
        } catch (RuntimeException | Error e) {
            trace.end(e);
            throw e;
        }
        trace.end(null);
    }

    /** @param ending a tracer is the application's code, which the thread of a confirm must not run */
    @SuppressWarnings("FutureReturnValueIgnored") // The caller takes the outcome.
    CompletableFuture<?> start(Function<SendRequest, CompletableFuture<?>> send, Executor ending) {
        CompletableFuture<?> outcome;
        try {
            outcome = send.apply(request);
        } catch (RuntimeException | Error e) {
            trace.end(e);
            throw e;
        }
        if (!trace.equals(Tracing.Trace.NONE)) {
            outcome.whenCompleteAsync(
                    (returned, failure) -> trace.end(failure), outcome.isDone() ? Runnable::run : ending);
        }
        return outcome;
    }
}
