package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Wire.header;
import static io.reliableamqp.tests.support.Wire.unique;
import static io.reliableamqp.tests.support.Wire.withId;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.DeliveryAttempt;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.RequestFailedException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.AsyncRabbitTemplate;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.amqp.support.converter.SimpleMessageConverter;
import org.springframework.core.ParameterizedTypeReference;

class FailedRequestTest extends OnSharedBroker {

    static class Quotes {
        final List<String> attempts = seen();

        @ReliableListener(queue = "${q}", returnExceptions = true)
        String on(int amount, DeliveryAttempt attempt) {
            attempts.add(amount + " " + attempt.isLast());
            if (amount < 0) {
                throw new RequestFailedException("negative", "Ask for more");
            }
            if (amount == 0) {
                throw new IllegalStateException("secret");
            }
            return "price";
        }
    }

    record Unknown(int amount) {}

    private final Quotes quotes = new Quotes();

    @Test
    void theCallerGetsTheFailureAfterOneAttemptAndNoTextButTheOneMeantForIt() {
        App app =
                closing(app("spring.rabbitmq.template.retry.enabled=true", "spring.rabbitmq.template.reply-timeout=30s")
                        .start(quotes));
        RabbitTemplate rabbit = app.template();

        assertThat(rabbit.convertSendAndReceive(queue, "1")).isEqualTo("price");
        assertThatExceptionOfType(RequestFailedException.class)
                .isThrownBy(() -> rabbit.convertSendAndReceive(queue, "0"))
                .withMessage("The request failed: java.lang.IllegalStateException");
        assertThatExceptionOfType(RequestFailedException.class)
                .isThrownBy(() -> rabbit.convertSendAndReceiveAsType(
                        "", queue, "-1", new ParameterizedTypeReference<String>() {}))
                .withMessage("Ask for more")
                .satisfies(failure -> assertThat(failure.getFailure()).isEqualTo("negative"));
        assertThatExceptionOfType(RequestFailedException.class)
                .isThrownBy(() -> rabbit.convertSendAndReceive(queue, "unreadable"));

        AsyncRabbitTemplate async = new AsyncRabbitTemplate(rabbit);
        async.start();
        closing((AutoCloseable) async::stop);
        assertThatThrownBy(
                        () -> async.convertSendAndReceive(queue, new Unknown(1)).get(30, SECONDS))
                .hasRootCauseInstanceOf(RequestFailedException.class);

        assertThat(quotes.attempts).containsExactly("1 true", "0 true", "-1 true");
        assertThat(wire.take(dlq, 4))
                .extracting(each -> header(each, "reliable-reason"))
                .containsExactly("not-retryable", "not-retryable", "unreadable", "unreadable");
    }

    @Test
    void aCallerWithoutTheStarterGetsAnExceptionToo() {
        start(quotes);
        CachingConnectionFactory factory = new CachingConnectionFactory(node.connectionFactory());
        closing((AutoCloseable) factory::destroy);

        for (MessageConverter converter : List.of(new SimpleMessageConverter(), Boot.jsonConverter())) {
            RabbitTemplate plain = new RabbitTemplate(factory);
            plain.setMessageConverter(converter);
            plain.setReplyTimeout(30_000);
            Object zero = converter instanceof SimpleMessageConverter ? "0" : 0;
            AsyncRabbitTemplate async = new AsyncRabbitTemplate(plain);
            async.start();
            closing((AutoCloseable) async::stop);

            assertThatThrownBy(() -> plain.convertSendAndReceive(queue, zero))
                    .isInstanceOf(MessageConversionException.class);
            assertThatThrownBy(() -> async.convertSendAndReceive(queue, zero).get(30, SECONDS))
                    .hasCauseInstanceOf(MessageConversionException.class);
            if (converter instanceof SimpleMessageConverter) {
                // As 0.1.0 sends an object.
                Message json = MessageBuilder.withBody(new byte[] {'0'})
                        .setContentType("application/json")
                        .build();
                assertThatThrownBy(() -> plain.convertSendAndReceive(queue, json))
                        .isInstanceOf(MessageConversionException.class);
            }
            plain.stop();
        }
    }

    @Test
    void aRequestIsKeptThoughItsCallerHasGoneAndAMessageWithoutACallerIsRetried() {
        App app = start(quotes);
        String replies = wire.queue(unique("replies"));

        wire.send("", queue, withId("gone").replyTo(unique("gone")), "0");
        wire.send("", queue, withId("no exchange").replyTo(unique("gone") + "/key"), "0");
        wire.send("", queue, withId("waits").replyTo(replies).correlationId("c"), "0");
        wire.send("", queue, withId("event"), "-1");

        assertThat(Wire.idsOf(wire.take(dlq, 4))).containsExactlyInAnyOrder("gone", "no exchange", "waits", "event");
        Delivery reply = wire.take(replies);
        assertThat(reply.getProperties().getCorrelationId()).isEqualTo("c");
        assertThat(header(reply, "reliable-failure")).isEqualTo("java.lang.IllegalStateException");
        assertThat(reply.getProperties() + Wire.text(reply)).doesNotContain("secret");
        assertThat(quotes.attempts).containsExactly("0 true", "0 true", "0 true", "-1 false", "-1 true");
        assertAllSettled(app);
    }
}
