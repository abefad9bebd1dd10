package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatException;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.listen.Outcome;
import io.reliableamqp.listen.OutcomeObserver;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.beans.factory.annotation.Value;

/** What becomes of a {@code ReliablePublisher} future that its caller does not wait for. */
class HandlerSendsTest extends Fixture {
    private static final String P = unique("handlersends");
    private static final Executor LATER = CompletableFuture.delayedExecutor(50, TimeUnit.MILLISECONDS);

    /** Sends to no queue, and treats the future as the message's text says. */
    static class Sender {
        @Autowired
        ReliablePublisher publisher;

        @Value("${p}")
        String prefix;

        final List<String> ordered = new CopyOnWriteArrayList<>();

        CompletableFuture<Void> lost() {
            return publisher.publish("", prefix + ".nowhere", "out");
        }

        CompletableFuture<Void> stored() {
            return publisher.publish("", prefix + ".out", "out");
        }

        CompletableFuture<Void> refusedAtOnce() {
            return publisher.publish("", "k".repeat(256), "out");
        }

        @ReliableListener(queue = "${p}.plain")
        @SuppressWarnings("FutureReturnValueIgnored")
        void on(String how) {
            switch (how) {
                case "dropped" -> lost();
                case "refused at once" -> refusedAtOnce();
                case "thenRun" -> lost().thenRun(() -> {});
                case "orTimeout" -> lost().orTimeout(1, TimeUnit.MINUTES);
                case "sent by a callback" -> stored().thenRun(this::lost);
                case "sent by an async callback" -> stored().thenRunAsync(this::lost);
                case "sent on an executor" -> stored().thenAcceptAsync(sent -> lost(), LATER);
                case "composed on an executor" ->
                    stored().thenComposeAsync(sent -> lost(), LATER).exceptionally(e -> null);
                case "allOf dropped" -> CompletableFuture.allOf(refusedAtOnce()).thenRun(() -> {});
                case "another joined" -> {
                    CompletableFuture.allOf(refusedAtOnce()).thenRun(() -> {});
                    stored().join();
                }
                case "join" -> assertThatException().isThrownBy(lost()::join);
                case "get" -> assertThatException().isThrownBy(lost()::get);
                case "exceptionally" -> lost().exceptionally(e -> null);
                case "thenRun, handle" -> lost().thenRun(() -> {}).handle((sent, e) -> e);
                case "whenComplete" -> lost().whenComplete((sent, e) -> {});
                case "composed" -> stored().thenCompose(sent -> lost()).exceptionally(e -> null);
                case "allOf joined" ->
                    assertThatException().isThrownBy(CompletableFuture.allOf(lost(), stored(), lost())::join);

                default -> throw new IllegalArgumentException(how);
            }
        }

        @ReliableListener(queue = "${p}.manual")
        @SuppressWarnings("FutureReturnValueIgnored")
        void manual(String text, Acknowledgment acknowledgment) {
            lost();
            acknowledgment.ack();
        }

        @ReliableListener(queue = "${p}.ordered", orderBy = "'one'", maxAttempts = 2, concurrency = 2)
        @SuppressWarnings("FutureReturnValueIgnored")
        void ordered(String text) {
            ordered.add(text);
            if (text.equals("first")) {
                lost();
            }
        }
    }

    private static final Sender SENDER = new Sender();
    private static final Map<String, Outcome> OUTCOMES = new ConcurrentHashMap<>();

    @AutoClose
    static final App APP = declared(App.on(NODE)
            .with(
                    "p=" + P,
                    "reliable-amqp.listener.max-attempts=1",
                    "reliable-amqp.topology.queues[0].name=" + P + ".out")
            .start(SENDER, new Outcomes()));

    static class Outcomes implements OutcomeObserver {
        @Override
        public void observe(String listener, BasicProperties properties, byte[] body, Outcome outcome, long nanos) {
            OUTCOMES.put(properties.getMessageId(), outcome);
        }
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "dropped",
                "refused at once",
                "thenRun",
                "orTimeout",
                "sent by a callback",
                "sent by an async callback",
                "sent on an executor",
                "allOf dropped",
                "allOf joined",
                "another joined"
            })
    void aFailedSendThatTheHandlerIgnoredFailsItsAttempt(String how) {
        wire.sendAll(P + ".plain", List.of(how));

        eventually(() -> assertThat(OUTCOMES).containsKey(how));
        assertThat(OUTCOMES.get(how)).isNotEqualTo(Outcome.HANDLED);
        Delivery parked = wire.take(P + ".plain.dlq");
        assertThat(parked.getProperties().getMessageId()).isEqualTo(how);
        assertThat(Wire.header(parked, "reliable-exception")).containsAnyOf("UnroutableException", "RefusedException");
    }

    @ParameterizedTest
    @ValueSource(
            strings = {
                "join",
                "get",
                "exceptionally",
                "thenRun, handle",
                "whenComplete",
                "composed",
                "composed on an executor"
            })
    void aFailedSendWhoseOutcomeTheHandlerTookIsItsOwnAffair(String how) {
        wire.sendAll(P + ".plain", List.of(how));

        eventually(() -> assertThat(OUTCOMES).containsKey(how));
        assertThat(OUTCOMES.get(how)).isEqualTo(Outcome.HANDLED);
    }

    @Test
    void anExplicitAckWaitsForTheSendsBeforeIt() {
        wire.sendAll(P + ".manual", Wire.ids(50));

        eventually(() -> assertThat(OUTCOMES).containsKeys(Wire.ids(50).toArray(String[]::new)));
        assertThat(OUTCOMES.get("0")).isNotEqualTo(Outcome.HANDLED);
        assertThat(Wire.idsOf(wire.take(P + ".manual.dlq", 50))).containsExactlyInAnyOrderElementsOf(Wire.ids(50));
    }

    @Test
    void theNextMessageOfAKeyWaitsForTheSendsOfTheOneBefore() {
        wire.sendAll(P + ".ordered", List.of("first", "second"));

        eventually(() -> assertThat(SENDER.ordered).contains("second"));
        assertThat(SENDER.ordered).containsExactly("first", "first", "second");
    }

    @Test
    @SuppressWarnings("FutureReturnValueIgnored")
    void outsideAHandlerFailuresThatNobodyLooksAtAreLoggedInAFewLines() {
        App app = start();
        assertThatException().isThrownBy(app.publisher().publish("", queue + ".seen", "x")::join);
        for (int i = 0; i < 200; i++) {
            app.publisher().publish("", queue + ".unseen", "x");
        }
        app.close();

        List<String> lines = log.with("ERROR", queue + ".unseen");
        assertThat(lines).hasSizeBetween(1, 5);
        assertThat(lines.stream()
                        .mapToInt(line -> Integer.parseInt(line.split(" ", -1)[1]))
                        .sum())
                .isEqualTo(200);
        assertThat(log.with(queue + ".seen")).isEmpty();
    }
}
