package io.reliableamqp.benchmarks.speed;

import com.rabbitmq.client.Channel;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.config.DirectRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory.ConfirmType;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.retry.MessageRecoverer;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecovererWithConfirms;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.amqp.support.converter.Jackson2JsonMessageConverter;
import org.springframework.amqp.support.converter.JacksonJsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.context.annotation.Bean;
import org.springframework.messaging.handler.annotation.Header;

/** Listeners without the starter. None acknowledges a message before it has been handled. */
final class SpringListeners {

    static final String SIMPLE = "spring.rabbitmq.listener.simple.";

    private SpringListeners() {}

    static Application application(Round round) {
        Application application = Application.plain(round).set(SIMPLE + "concurrency=" + round.load.concurrency);
        return round.load.json ? application.beans(JsonBodies.class) : application;
    }

    static Plays.Listening of(Class<?> listener, String... settings) {
        return round -> application(round).beans(listener).set(settings).start(round);
    }

    /** {@code @RabbitListener} with its defaults. */
    static void plain(Round round) {
        application(round).beans(round.load.json ? Json.class : Bytes.class).start(round);
    }

    /** The direct container, with one ack for a hundred messages. */
    static void expert(Round round) {
        application(round)
                .beans(round.load.json ? Json.class : Bytes.class, FewAcks.class)
                .set(
                        "spring.rabbitmq.listener.type=direct",
                        "spring.rabbitmq.listener.direct.prefetch="
                                + (round.load.bodyBytes > 64 * Load.KIB ? 200 : 1000))
                .start(round);
        // It may not be stopped while it writes its last ack, or it writes that ack twice.
        round.using(() -> Plays.pause(Duration.ofMillis(50)));
    }

    /** With the prefetch of {@code @RabbitListener}: the binder's own is 1. */
    static void stream(Round round) {
        String binding = "spring.cloud.stream.bindings.handle-in-0.";
        String consumer = "spring.cloud.stream.rabbit.bindings.handle-in-0.consumer.";
        application(round)
                .using(Application.CLOUD_STREAM)
                .beans(Functions.class)
                .set("spring.cloud.function.definition=handle", binding + "group=" + Round.QUEUE)
                .set(binding + "content-type=application/octet-stream", binding + "consumer.max-attempts=1")
                .set(consumer + "queue-name-group-only=true", consumer + "prefetch=250")
                .set(consumer + "bind-queue=false", consumer + "declare-exchange=false")
                .start(round);
    }

    static class JsonBodies {
        @Bean
        @SuppressWarnings("removal") // Boot 3 has only that one.
        MessageConverter converter() {
            if (Application.BOOT_3) {
                return new Jackson2JsonMessageConverter();
            }
            return new JacksonJsonMessageConverter();
        }
    }

    record FewAcks(DirectRabbitListenerContainerFactory containers) {
        FewAcks {
            containers.setMessagesPerAck(100);
        }
    }

    record Transacted(SimpleRabbitListenerContainerFactory containers, RabbitTemplate template) {
        Transacted {
            containers.setChannelTransacted(true);
            template.setChannelTransacted(true);
        }
    }

    static class Republishing {
        @Bean
        MessageRecoverer recoverer(RabbitTemplate template) {
            template.setUsePublisherConnection(true);
            return new RepublishMessageRecovererWithConfirms(template, "", Round.DEAD_LETTERS, ConfirmType.CORRELATED)
                    .errorRoutingKeyPrefix("");
        }
    }

    static class Functions {
        @Bean
        Consumer<byte[]> handle(Work work) {
            return work::handle;
        }
    }

    record Bytes(Work work) {
        @RabbitListener(queues = Round.QUEUE)
        void on(byte[] body) {
            work.handle(body);
        }
    }

    record Json(Work work) {
        @RabbitListener(queues = Round.QUEUE)
        void on(Order order) {
            work.handle(order);
        }
    }

    record Manual(Work work) {
        @RabbitListener(queues = Round.QUEUE, ackMode = "MANUAL")
        void on(byte[] body, Channel channel, @Header(AmqpHeaders.DELIVERY_TAG) long tag) throws IOException {
            work.handle(body);
            channel.basicAck(tag, false);
        }
    }

    record Batch(Work work) {
        @RabbitListener(queues = Round.QUEUE)
        void on(List<byte[]> bodies) {
            bodies.forEach(work::handle);
        }
    }

    record Asynchronous(Work work) {
        @RabbitListener(queues = Round.QUEUE, ackMode = "MANUAL")
        CompletableFuture<Void> on(byte[] body) {
            return work.handleLater(body);
        }
    }

    /** Spring's own replies are not confirmed, so this sends its reply by hand. */
    record Replying(Work work, RabbitTemplate template) {
        @RabbitListener(queues = Round.QUEUE)
        void on(byte[] body) {
            work.handle(body);
            Producer.await(Producers.sendCorrelated(template, new Round.Route("", Round.OUTPUT), body));
        }
    }

    record Forwarding(Work work, RabbitTemplate template) {
        @RabbitListener(queues = Round.QUEUE)
        void on(byte[] body) {
            work.handle(body);
            template.convertAndSend(Round.OUTPUT, body);
        }
    }
}
