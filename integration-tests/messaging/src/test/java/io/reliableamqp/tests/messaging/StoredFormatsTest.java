package io.reliableamqp.tests.messaging;

import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.SendOptions;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.time.Instant;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.rabbit.support.DefaultMessagePropertiesConverter;

/** Users' brokers hold these names and arguments. A change here needs a migration. */
class StoredFormatsTest extends OnSharedBroker {

    static class Failing {
        @ReliableListener(
                queue = "${q}",
                retryDelays = {"1500ms", "90s", "5m", "120m", "2d"},
                noRetryFor = IllegalStateException.class)
        @ReliableListener(queue = "#{{'${q}.ordered2', '${q}.ordered'}}", orderBy = "payload")
        void on(String body) {
            throw new IllegalStateException();
        }
    }

    @Test
    void queueNamesAndArgumentsAreAsDocumented() {
        start(Failing.class);

        Stream.of("", ".dlq", ".suspect", ".ordered.dlq", ".ordered.suspect", ".ordered.instances")
                .forEach(suffix -> assertDeclared(queue + suffix));
        assertDeclared(queue + ".ordered", "x-single-active-consumer", true);
        Map.of("1500ms", 1500, "90s", 90_000, "5m", 300_000, "2h", 7_200_000, "48h", 172_800_000)
                .forEach((name, millis) -> assertDeclared(
                        queue + ".retry." + name,
                        "x-message-ttl",
                        millis,
                        "x-dead-letter-exchange",
                        "",
                        "x-dead-letter-routing-key",
                        queue,
                        "x-dead-letter-strategy",
                        "at-least-once",
                        "x-overflow",
                        "reject-publish"));
    }

    /** The broker refuses to declare an existing queue with other arguments. */
    private void assertDeclared(String name, Object... arguments) {
        assertThat(wire.depth(name)).isZero();
        wire.queue(
                name,
                Stream.concat(Stream.of("x-delivery-limit", 2147483647), Stream.of(arguments))
                        .toArray());
    }

    @Test
    void aScheduledSendIsWrittenAndReadAsDocumented() {
        String scheduled = queue + ".scheduled";
        wire.bind(wire.queue(queue), exchange, "key");
        App app = closing(app("reliable-amqp.scheduling.enabled=true", "spring.application.name=" + queue)
                .start());
        Map<String, Object> stored = Map.of(
                "reliable-queue",
                scheduled,
                "reliable-attempts",
                0,
                "reliable-exchange",
                exchange,
                "reliable-routing-key",
                "key",
                "reliable-due",
                32_503_680_000_000L,
                "reliable-scheduled",
                Map.of("routing", "REQUIRED", "expiration", "90000", "priority", 3));

        app.template()
                .convertAndSend(
                        exchange,
                        "key",
                        "",
                        SendOptions.at(Instant.parse("3000-01-01T00:00:00Z")).and(message -> {
                            message.getMessageProperties().setExpiration("90000");
                            message.getMessageProperties().setPriority(3);
                            return message;
                        }));
        Map<String, Object> overdue = new HashMap<>(stored);
        overdue.put("reliable-due", 1L);
        wire.send("", scheduled, Wire.withId("m").headers(overdue), "");

        Map<String, Object> written = new DefaultMessagePropertiesConverter()
                .toMessageProperties(wire.take(scheduled + ".retry.24h").getProperties(), null, "UTF-8")
                .getHeaders();
        written.keySet().removeIf(name -> name.startsWith("x-"));
        assertThat(written).isEqualTo(stored);
        assertThat(wire.take(queue).getProperties())
                .extracting("messageId", "expiration", "priority")
                .containsExactly("m", "90000", 3);
    }

    @Test
    void headersAreWrittenAndReadAsDocumented() {
        start(Failing.class);

        wire.send(
                "",
                queue,
                Wire.withId("m")
                        .headers(Map.of(
                                "reliable-queue",
                                queue,
                                "reliable-attempts",
                                2,
                                "reliable-exchange",
                                "shop",
                                "reliable-routing-key",
                                "key")),
                "");

        Delivery parked = wire.take(dlq);
        Map<String, Object> headers = parked.getProperties().getHeaders();
        assertThat(headers.keySet())
                .filteredOn(name -> !name.startsWith("x-"))
                .containsExactlyInAnyOrder(
                        "reliable-queue",
                        "reliable-attempts",
                        "reliable-exchange",
                        "reliable-routing-key",
                        "reliable-reason",
                        "reliable-exception",
                        "reliable-error",
                        "reliable-stack",
                        "reliable-failed-at");
        assertThat(headers).containsEntry("reliable-attempts", 3);
        assertThat(Stream.of("exchange", "routing-key", "reason").map(name -> Wire.header(parked, "reliable-" + name)))
                .containsExactly("shop", "key", "not-retryable");
        assertThat(Wire.header(parked, "reliable-failed-at")).matches("\\d{4}-\\d\\d-\\d\\dT[\\d:.]+Z");
    }
}
