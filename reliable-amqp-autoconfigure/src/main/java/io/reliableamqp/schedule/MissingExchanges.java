package io.reliableamqp.schedule;

import com.rabbitmq.client.Channel;
import io.reliableamqp.broker.ManagedConnection;
import io.reliableamqp.broker.Refusal;
import io.reliableamqp.publish.BrokerClient;
import io.reliableamqp.support.Wait;
import java.io.IOException;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.function.Supplier;

/** Asks the broker whether an exchange exists. Without a prompt answer it counts as there, since the outbox must not wait. */
final class MissingExchanges {
    private static final Duration LONGEST_WAIT = Duration.ofSeconds(1);
    private static final Duration MEMORY = Duration.ofSeconds(5);

    private record Question(CompletableFuture<Boolean> missing, long askedAt) {
        Duration age() {
            return Duration.ofNanos(System.nanoTime() - askedAt);
        }

        /** One that was missing may be declared at any moment. */
        boolean isOutdated() {
            return missing.isDone() && (missing.join() || age().compareTo(MEMORY) > 0);
        }
    }

    private final Supplier<BrokerClient> broker;
    private final Executor threads;
    private final Map<String, Question> questions = new ConcurrentHashMap<>();

    MissingExchanges(Supplier<BrokerClient> broker, Executor threads) {
        this.broker = broker;
        this.threads = threads;
    }

    boolean includes(String exchange) {
        if (exchange.isEmpty()) {
            return false;
        }
        BrokerClient client = broker.get();
        Question question = questions.get(exchange);
        if (question == null || question.isOutdated()) {
            questions.values().removeIf(Question::isOutdated);
            question = questions.computeIfAbsent(
                    exchange,
                    name -> new Question(
                            CompletableFuture.supplyAsync(() -> ask(client, name), threads), System.nanoTime()));
        }
        if (!question.missing.isDone() && client.consuming().outage() == null) {
            Wait.finished(question.missing, LONGEST_WAIT.minus(question.age()));
        }
        return question.missing.getNow(false);
    }

    private static boolean ask(BrokerClient broker, String exchange) {
        Channel channel = null;
        try {
            channel = broker.consuming().openChannel();
            channel.exchangeDeclarePassive(exchange);
            return false;
        } catch (IOException | RuntimeException e) {
            Refusal refusal = Refusal.in(e);
            // One of the application's own is declared again, as for any send.
            return refusal != null
                    && refusal.isNotFound()
                    && !broker.reconciler().repair(exchange, "", () -> {});
        } finally {
            ManagedConnection.closeQuietly(channel);
        }
    }
}
