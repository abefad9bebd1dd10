package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.Acknowledgment;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Flow;
import java.util.concurrent.SubmissionPublisher;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.context.annotation.Primary;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.Headers;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.scheduling.annotation.Async;

class MethodTest extends OnSharedBroker {

    record Order(@jakarta.validation.constraints.Positive int quantity) {}

    static class Everything {
        final List<Object> arguments = seen();

        @ReliableListener(queue = "${q}")
        @ReliableListener(queue = "${q}.second")
        void on(
                @jakarta.validation.Valid @Payload Order order,
                @Header long tenant,
                @Header(name = "absent", defaultValue = "none") String absent,
                @Headers Map<String, Object> headers,
                Message raw,
                org.springframework.messaging.Message<Order> typed) {
            arguments.addAll(List.of(
                    order,
                    tenant,
                    absent,
                    headers.get(AmqpHeaders.CONSUMER_QUEUE),
                    raw.getMessageProperties().getMessageId(),
                    typed.getPayload()));
        }
    }

    @Test
    void aMethodTakesWhatARabbitListenerTakes() {
        Everything listener = new Everything();
        start(listener);

        wire.send("", queue + ".second", Wire.withId("m1").headers(Map.of("tenant", "7")), "{\"quantity\":2}");

        eventually(() -> assertThat(copy(listener.arguments))
                .containsExactly(new Order(2), 7L, "none", queue + ".second", "m1", new Order(2)));
    }

    @Test
    void anInvalidPayloadOrAMissingHeaderParksAtOnce() {
        Everything listener = new Everything();
        start(listener);

        wire.send("", queue, Wire.withId("invalid").headers(Map.of("tenant", 7)), "{\"quantity\":0}");
        wire.send("", queue, Wire.withId("headless"), "{\"quantity\":1}");

        List<Delivery> parked = wire.take(dlq, 2);
        assertThat(parked)
                .extracting(each -> Wire.header(each, "reliable-reason"))
                .containsExactly("not-retryable", "unreadable");
        assertThat(Wire.header(parked.get(0), "reliable-error")).contains("quantity");
        assertThat(Wire.header(parked.get(1), "reliable-error")).contains("tenant");
        assertThat(listener.arguments).isEmpty();
    }

    static class WithAsync {
        @Async
        @ReliableListener(queue = "${q}")
        void on(String body) {}
    }

    static class Reactive {
        @ReliableListener(queue = "${q}")
        Flow.Publisher<String> on(String body) {
            return new SubmissionPublisher<>();
        }
    }

    static class WithChannel {
        @ReliableListener(queue = "${q}")
        void on(String body, Channel channel) {}
    }

    static class WithStage {
        @ReliableListener(queue = "${q}")
        CompletionStage<Void> on(String body) {
            return new CompletableFuture<>();
        }
    }

    static class WithAcknowledgment {
        @ReliableListener(queue = "${q}")
        void on(List<String> body, Acknowledgment acknowledgment) {}
    }

    static class WithReply {
        @ReliableListener(queue = "${q}")
        String on(List<String> body) {
            return "reply";
        }
    }

    /** Stands in for a database, whose absence would be refused first. */
    @Primary
    static class UnusedInbox implements io.reliableamqp.handler.Inbox {
        @Override
        public boolean runOnce(String listenerId, List<Key> keys, Work work) {
            throw new UnsupportedOperationException();
        }
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            WithAsync          | concurrency=1                             | @Async
            Reactive           | concurrency=1                             | acknowledged before its work is finished
            WithChannel        | concurrency=1                             | Channel parameter
            WithStage          | transactional=true                        | transactional with a CompletionStage
            WithStage          | idempotent=true                           | idempotent with a CompletionStage
            WithAcknowledgment | order-by=payload                          | orderBy with an Acknowledgment
            WithAcknowledgment | batch-size=5                              | not even an Acknowledgment
            WithReply          | batch-size=5                              | batchSize with a reply
            WithReply          | batch-size=5 order-by=payload             | batchSize with orderBy
            WithReply          | batch-size=5 idempotent=true              | batchSize with a reply
            WithReply          | order-by=payload retry-delays=10m,10m     | total 20m. That is not less than ack-timeout
            WithReply          | order-by=payload[                         | not SpEL
            WithReply          | concurrency=8 prefetch=2                  | prefetch 2
            """)
    void whatCannotBeMadeSafeIsRefusedAtStartUpWithTheReason(String listener, String settings, String reason)
            throws Exception {
        String[] overrides = Stream.of(settings.split(" ", -1))
                .map(each -> "reliable-amqp.listeners." + queue + "." + each)
                .toArray(String[]::new);
        Class<?> type = Class.forName(MethodTest.class.getName() + "$" + listener);

        assertThatThrownBy(() -> closing(app(overrides).start(type, UnusedInbox.class)))
                .hasStackTraceContaining("Listener '" + queue + "' has ")
                .hasStackTraceContaining(reason);
    }
}
