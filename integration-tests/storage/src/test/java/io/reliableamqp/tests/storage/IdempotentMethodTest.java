package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.impl.LongStringHelper;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.SendOptions;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** What a listener's method takes for a duplicate, with the real inbox. */
class IdempotentMethodTest {

    static final class Reference {
        final String value;

        @JsonCreator(mode = JsonCreator.Mode.DELEGATING)
        Reference(String value) {
            this.value = value;
        }
    }

    record Charge(Reference reference) {}

    static class Handlers {
        private final Shop shop;

        Handlers(Shop shop) {
            this.shop = shop;
        }

        @ReliableListener(queue = "${q}.hooked", idempotent = true)
        void hooked(String text) {
            shop.save(text);
            TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                @Override
                public void afterCommit() {
                    if (text.equals("waited for")) {
                        shop.send("amq.topic", "nobody", text);
                    } else {
                        var unused =
                                shop.context.getBean(ReliablePublisher.class).publish("amq.topic", "nobody", text);
                    }
                }
            });
        }

        @ReliableListener(id = "hanging", queue = "${q}.hanging", idempotent = true)
        void hanging(String text) {
            shop.save(text);
            TransactionSynchronizationManager.registerSynchronization(new TransactionSynchronization() {
                @Override
                public void afterCommit() {
                    Conditions.work(Conditions.PATIENCE.toMillis());
                }
            });
        }

        @ReliableListener(id = "header", queue = "${q}.header", idempotentBy = "headers['id']")
        @ReliableListener(queue = "${q}.pair", idempotentBy = "{headers['tenant'], headers['id']}")
        void byHeader(String text) {
            shop.save(text);
        }

        /** Sends the first one to itself twice, and each of those once more. */
        @ReliableListener(queue = "${q}.again", idempotent = true)
        @ReliableListener(queue = "${q}.again-by", idempotentBy = "headers['key']")
        void again(Message message) {
            MessageProperties properties = message.getMessageProperties();
            String queue = properties.getConsumerQueue();
            int round = (Integer) properties.getHeaders().merge("round", 1, (before, one) -> (Integer) before + 1);
            shop.save(queue + " " + round);
            if (round == 1) {
                shop.rabbit.send(queue, message);
            }
            if (round < 3) {
                shop.rabbit.convertAndSend(
                        "", queue, message, SendOptions.after(Duration.ofMillis(round == 1 ? 500 : 0)));
            }
        }

        @ReliableListener(queue = "${q}.later", idempotentBy = "payload")
        void later(String queue) {
            shop.save(queue);
            if (laterRounds.incrementAndGet() < 3) {
                shop.rabbit.convertAndSend("", queue, queue, SendOptions.after(Duration.ZERO));
            }
        }

        @ReliableListener(queue = "${q}.once", idempotentBy = "payload.reference")
        @ReliableListener(queue = "${q}.ordered", orderBy = "payload.reference")
        void byObject(Charge charge) {
            shop.save(charge.reference().value);
        }
    }

    private static final AtomicInteger laterRounds = new AtomicInteger();
    private static Site site;

    @BeforeAll
    static void start() throws Exception {
        site = new Site(Stack.H2_JDBC);
        site.start(
                List.of(Handlers.class),
                "reliable-amqp.scheduling.enabled=true",
                "reliable-amqp.scheduling.queue=" + site.queue + ".scheduled",
                "reliable-amqp.listeners.hanging.ack-timeout=2s",
                "reliable-amqp.listeners.hanging.retry-delays=100ms");
    }

    @AfterAll
    static void stop() throws Exception {
        site.close();
    }

    @ParameterizedTest
    @ValueSource(strings = {"dropped", "waited for"})
    void aSendThatFailsAfterTheCommitParksTheMessageWithTheCause(String text) {
        site.wire.sendAll(site.queue + ".hooked", List.of(text));

        Delivery parked = site.wire.take(site.queue + ".hooked.dlq");
        assertThat(Wire.text(parked)).isEqualTo(text);
        assertThat(Wire.header(parked, "reliable-reason")).isEqualTo("not-retryable");
        assertThat(Wire.header(parked, "reliable-error")).contains("is committed", "nobody");
        assertThat(site.entries(text)).isOne();
    }

    @Test
    void aHookThatRunsIntoTheTimeoutAfterTheCommitParksTheMessage() {
        site.wire.sendAll(site.queue + ".hanging", List.of("hanging"));

        assertThat(Wire.header(site.wire.take(site.queue + ".hanging.dlq"), "reliable-error"))
                .contains("is committed", "ack-timeout");
        assertThat(site.entries("hanging")).isOne();
    }

    @Test
    void theSendersIdHeaderFindsADuplicate() {
        assertThat(handled("a", "a", "b")).containsExactly(0, 2);
    }

    @Test
    void aKeyIsTheSameAsTextAndAsBytes() {
        assertThat(handled("text", bytes("text"), bytes("bytes"), "bytes")).containsExactly(0, 2);
        // The second is the hexadecimal form of the third.
        assertThat(handled(bytes("1"), bytes("32"), bytes("2"), "31")).containsExactly(0, 1, 2, 3);
    }

    @Test
    void aListOfBytesFindsItsDuplicateAndNoOther() {
        assertThat(handled(
                        List.of(bytes("a"), new byte[] {-1}),
                        List.of("a", new byte[] {-1}),
                        List.of("a", LongStringHelper.asLongString(new byte[] {-2})),
                        List.of("a", LongStringHelper.asLongString(new byte[] {-3}))))
                .containsExactly(0, 2, 3);
    }

    @Test
    void theFirstReleasesRecordOfAByteKeyFindsItsDuplicateAndNoOther() throws Exception {
        site.sql.update(
                "insert into reliable_inbox values (?, 'header', ?)",
                MessageDigest.getInstance("SHA-256").digest(bytes("header\0" + "3737")),
                System.currentTimeMillis());

        assertThat(handled(bytes("77"), bytes("3737"), bytes("3737"))).containsExactly(1);
    }

    @Test
    void aListKeyWithAMissingPartIsParked() {
        site.wire.send("", site.queue + ".pair", Wire.withId("m").headers(Map.of("tenant", "a")), "half");

        eventually(() -> assertThat(site.entries("half") + site.wire.depth(site.queue + ".pair.dlq"))
                .isOne());
        assertThat(site.entries("half")).isZero();
    }

    /** Sends a message with each id header in turn, and gives the positions of those that were handled. */
    private static List<Integer> handled(Object... ids) {
        String run = Wire.unique("run") + "-";
        for (int i = 0; i <= ids.length; i++) {
            Map<String, Object> headers = Map.of("id", i < ids.length ? ids[i] : run);
            site.wire.send("", site.queue + ".header", Wire.withId(run + i).headers(headers), run + i);
        }
        eventually(() -> assertThat(site.entries(run + ids.length)).isOne());
        return IntStream.range(0, ids.length)
                .filter(i -> site.entries(run + i) > 0)
                .boxed()
                .toList();
    }

    private static byte[] bytes(String text) {
        return text.getBytes(UTF_8);
    }

    @ParameterizedTest
    @ValueSource(strings = {".once", ".ordered"})
    void aKeyWhoseTextIsOnlyAHashCodeIsParked(String listener) {
        site.wire.send("", site.queue + listener, Wire.withId("m"), "{\"reference\":\"r1\"}");

        assertThat(Wire.header(site.wire.take(site.queue + listener + ".dlq"), "reliable-error"))
                .contains("has no toString");
        assertThat(site.entries("r1")).isZero();
    }

    @Test
    void aPayloadThatItsListenerSchedulesAgainIsHandledAgain() {
        String queue = site.queue + ".later";
        site.wire.send("", queue, Wire.withId("m").contentType("text/plain"), queue);

        eventually(() -> assertThat(site.entries(queue)).isEqualTo(3));
    }

    @Test
    void aMessageThatItsListenerSendsToItselfIsHandledAgainAndItsDuplicateIsNot() {
        for (int copy = 0; copy < 2; copy++) {
            site.wire.send("", site.queue + ".again", Wire.withId("m"), "");
            site.wire.send("", site.queue + ".again-by", Wire.withId(null).headers(Map.of("key", "k")), "");
        }

        for (String queue : List.of(site.queue + ".again", site.queue + ".again-by")) {
            eventually(() -> assertThat(site.entries(queue + " 3")).isEqualTo(2));
            assertThat(site.entries(queue + " 2")).isEqualTo(2);
            assertThat(site.entries(queue + " 1")).isOne();
        }
    }
}
