package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.ReliablePublisher;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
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

        @ReliableListener(queue = "${q}.header", idempotentBy = "headers['id']")
        void byHeader(String text) {
            shop.save(text);
        }

        @ReliableListener(queue = "${q}.once", idempotentBy = "payload.reference")
        @ReliableListener(queue = "${q}.ordered", orderBy = "payload.reference")
        void byObject(Charge charge) {
            shop.save(charge.reference().value);
        }
    }

    private static Site site;

    @BeforeAll
    static void start() throws Exception {
        site = new Site(Stack.H2_JDBC);
        site.start(List.of(Handlers.class));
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
    void theSendersIdHeaderFindsADuplicate() {
        sendWithIdHeader("a", "first");
        sendWithIdHeader("a", "repeated");
        sendWithIdHeader("b", "other");

        eventually(() -> assertThat(site.entries("other")).isOne());
        assertThat(site.entries("first")).isOne();
        assertThat(site.entries("repeated")).isZero();
    }

    private static void sendWithIdHeader(String id, String text) {
        site.wire.send("", site.queue + ".header", Wire.withId(text).headers(Map.of("id", id)), text);
    }

    @ParameterizedTest
    @ValueSource(strings = {".once", ".ordered"})
    void aKeyWhoseTextIsOnlyAHashCodeIsParked(String listener) {
        site.wire.send("", site.queue + listener, Wire.withId("m"), "{\"reference\":\"r1\"}");

        assertThat(Wire.header(site.wire.take(site.queue + listener + ".dlq"), "reliable-error"))
                .contains("has no toString");
        assertThat(site.entries("r1")).isZero();
    }
}
