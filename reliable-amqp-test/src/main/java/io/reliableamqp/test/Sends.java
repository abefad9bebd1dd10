package io.reliableamqp.test;

import io.reliableamqp.PublishException;
import io.reliableamqp.UnconfirmedException;
import io.reliableamqp.UnroutableException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.springframework.amqp.core.Message;

/** The sends of the current test, in the order in which they left. */
final class Sends {

    private record Send(Message message, CompletableFuture<?> outcome) {
        boolean hasSucceeded() {
            return outcome.isDone() && !outcome.isCompletedExceptionally();
        }

        Optional<PublishException> failure() {
            Object result = outcome.<Object>handle((value, failure) -> failure).getNow(null);
            return result instanceof PublishException failure ? Optional.of(failure) : Optional.empty();
        }
    }

    private final List<Send> all = new ArrayList<>();

    synchronized void add(Message message, CompletableFuture<?> outcome) {
        all.add(new Send(message, outcome));
    }

    synchronized List<Message> to(String exchange) {
        return all.stream()
                .filter(Send::hasSucceeded)
                .map(Send::message)
                .filter(message ->
                        exchange.equals(message.getMessageProperties().getReceivedExchange()))
                .toList();
    }

    synchronized int count() {
        return all.size();
    }

    /** Whether the broker has turned one message down twice, not counting the first so many sends. */
    synchronized boolean isOneRefusedTwice(int skipped) {
        List<PublishException> refusals = failures(skipped)
                .filter(failure -> !(failure instanceof UnconfirmedException))
                .toList();
        return refusals.stream().map(PublishException::getMessageId).distinct().count() < refusals.size();
    }

    /** Sentences to append to another, or nothing. */
    synchronized String lastFailure() {
        return failures(0)
                .reduce((earlier, later) -> later)
                .map(failure -> " The last send that failed: " + failure.getMessage()
                        + (failure instanceof UnroutableException
                                ? " If it is for another service's queue, list the exchange in the test's"
                                        + " reliable-amqp.publisher.allow-unroutable."
                                : ""))
                .orElse("");
    }

    private Stream<PublishException> failures(int skipped) {
        return all.stream()
                .skip(skipped)
                .filter(send -> send.outcome.isCompletedExceptionally())
                .flatMap(send -> send.failure().stream());
    }

    synchronized void clear() {
        all.clear();
    }
}
