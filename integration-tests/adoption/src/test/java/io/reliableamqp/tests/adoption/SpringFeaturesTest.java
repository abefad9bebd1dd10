package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.reliableamqp.UnroutableException;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.amqp.core.AmqpMessageReturnedException;
import org.springframework.amqp.rabbit.AsyncRabbitTemplate;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.rabbit.connection.ConnectionFactory;
import org.springframework.amqp.rabbit.connection.SimpleRoutingConnectionFactory;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitMessagingTemplate;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.DirectMessageListenerContainer;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.context.annotation.Bean;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.scheduling.concurrent.SimpleAsyncTaskScheduler;

/** What stays Spring's own. */
class SpringFeaturesTest extends Fixture {

    private static final String SHOUTS = unique("shouts");

    static class Plain {
        final List<String> runs = new CopyOnWriteArrayList<>();

        @RabbitListener(queuesToDeclare = @org.springframework.amqp.rabbit.annotation.Queue("${shouts}"))
        String shout(String text, @Header(AmqpHeaders.REDELIVERED) boolean redelivered) {
            runs.add(text);
            if (text.equals("flaky") && !redelivered) {
                throw new IllegalStateException("requeued by Spring");
            }
            return text.toUpperCase(Locale.ROOT);
        }
    }

    @AutoClose
    private static final App APP = App.on(NODE)
            .with(
                    "shouts=" + SHOUTS,
                    "spring.rabbitmq.template.reply-timeout=90s",
                    "spring.rabbitmq.publisher-confirm-type=simple")
            .start(Plain.class);

    final RabbitTemplate template = APP.template();

    @Test
    void rabbitMessagingTemplateIsProtected() {
        RabbitMessagingTemplate messaging = APP.bean(RabbitMessagingTemplate.class);

        messaging.convertAndSend(classic(queue, Map.of()), "kept");

        assertThat(bodies(queue)).containsExactly("kept");
        assertThatThrownBy(() -> messaging.convertAndSend(unique("nowhere"), "x"))
                .hasRootCauseInstanceOf(UnroutableException.class);
    }

    @Test
    void requestsAreAnsweredByAPlainListenerThatStillRequeuesItsFailures() {
        assertThat(template.convertSendAndReceive(SHOUTS, "flaky")).isEqualTo("FLAKY");

        assertThat(APP.bean(Plain.class).runs).filteredOn("flaky"::equals).hasSize(2);
        assertThat(exists(SHOUTS + ".dlq")).isFalse();
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void asyncRabbitTemplateAnswersAndFailsThroughItsFutures(boolean directReplyTo) {
        App app = closing(
                app("spring.rabbitmq.publisher-returns=true", "spring.rabbitmq.publisher-confirm-type=correlated")
                        .start());
        DirectMessageListenerContainer replies = new DirectMessageListenerContainer(app.bean(ConnectionFactory.class));
        replies.setQueueNames(classic(queue, Map.of()));
        AsyncRabbitTemplate async = directReplyTo
                ? new AsyncRabbitTemplate(app.template())
                : new AsyncRabbitTemplate(app.template(), replies);
        async.setMandatory(true);
        async.start();
        closing(async::stop);

        assertThat(async.<String>convertSendAndReceive(SHOUTS, "async").join()).isEqualTo("ASYNC");
        CompletableFuture<String> unroutable = async.convertSendAndReceive(unique("nowhere"), "x");
        assertThatThrownBy(unroutable::join).hasCauseInstanceOf(AmqpMessageReturnedException.class);
    }

    @Test
    void receiveAndExecuteWork() {
        wire.sendAll(classic(queue, Map.of()), List.of("one", "two"));

        assertThat(template.<Long>execute(channel -> channel.messageCount(queue)))
                .isEqualTo(2);
        assertThat(template.receiveAndConvert(queue)).isEqualTo("one");
        assertThat(template.receive(queue, 90_000).getMessageProperties().getMessageId())
                .isEqualTo("two");
    }

    @Test
    void insideInvokeSendsUseItsChannelAndItsConfirms() {
        classic(queue, Map.of());
        AtomicLong lastConfirmed = new AtomicLong();

        template.invoke(
                operations -> {
                    operations.convertAndSend(queue, "1");
                    template.convertAndSend(queue, "2");
                    operations.convertAndSend(queue, "3");
                    operations.waitForConfirmsOrDie(90_000);
                    eventually(() -> assertThat(lastConfirmed).hasValueGreaterThanOrEqualTo(3));
                    return true;
                },
                (sequence, multiple) -> lastConfirmed.accumulateAndGet(sequence, Math::max),
                (sequence, multiple) -> {});

        assertThat(bodies(queue)).containsExactly("1", "2", "3");
    }

    static class ManyTemplates {
        @Bean
        RabbitTemplate usual(ConnectionFactory factory) {
            return new RabbitTemplate(factory);
        }

        @Bean
        RabbitTemplate metrics(ConnectionFactory factory) {
            return new RabbitTemplate(factory);
        }

        @Bean
        RabbitTemplate routing(ConnectionFactory factory) {
            SimpleRoutingConnectionFactory routing = new SimpleRoutingConnectionFactory();
            routing.setDefaultTargetConnectionFactory(factory);
            return new RabbitTemplate(routing);
        }

        @Bean
        BatchingRabbitTemplate batching(ConnectionFactory factory) {
            return new BatchingRabbitTemplate(
                    factory, new SimpleBatchingStrategy(2, 1000, 90_000), new SimpleAsyncTaskScheduler());
        }
    }

    @Test
    void templatesThatAreLeftAloneWorkAsBeforeAndOneLogEntrySaysSo() {
        App app = closing(app("reliable-amqp.publisher.exclude-templates=metrics,batching")
                .start(ManyTemplates.class, OnQueue.class));
        String batches = classic(unique("batches"), Map.of());

        app.context().getBean("metrics", RabbitTemplate.class).convertAndSend(unique("nowhere"), "dropped");

        app.bean(BatchingRabbitTemplate.class).convertAndSend(batches, "one");
        app.bean(BatchingRabbitTemplate.class).convertAndSend(batches, "two");

        assertThat(Wire.text(wire.take(batches))).contains("one", "two");
        assertThat(log.with("reliable-amqp is active", queue))
                .singleElement()
                .asString()
                .hasLineCount(6)
                .contains(
                        "'usual': protected",
                        "'metrics': left alone (excluded)",
                        "'routing': protected",
                        "'batching': left alone (excluded)",
                        "listener '%1$s': %1$s, %1$s.retry.100ms, %1$s.suspect, %1$s.dlq".formatted(queue));
    }
}
