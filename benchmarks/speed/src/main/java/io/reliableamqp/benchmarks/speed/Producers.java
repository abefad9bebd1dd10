package io.reliableamqp.benchmarks.speed;

import io.reliableamqp.ReliablePublisher;
import java.util.concurrent.Future;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.cloud.stream.function.StreamBridge;
import org.springframework.context.ApplicationContext;
import org.springframework.messaging.support.MessageBuilder;
import org.springframework.util.Assert;

/** Sending through Spring. Every one sends persistent, mandatory messages and learns that the broker has them. */
final class Producers {

    private static final String CACHE = "spring.rabbitmq.cache.channel.size=";

    private Producers() {}

    static Producer template(Round round) {
        return templateOf(Application.withStarter(round).start(round));
    }

    static Producer transactionMode(Round round) {
        return templateOf(Application.withStarter(round)
                .set("reliable-amqp.publisher.mode=transaction")
                .start(round));
    }

    static Producer publisher(Round round) {
        return publisherOf(Application.withStarter(round).start(round));
    }

    static Producer publisherOf(ApplicationContext application) {
        ReliablePublisher publisher = application.getBean(ReliablePublisher.class);
        return (route, payload) -> publisher.publish(route.exchange(), route.key(), payload);
    }

    static Producer templateOf(ApplicationContext application) {
        RabbitTemplate template = application.getBean(RabbitTemplate.class);
        return Producer.withDatabase(application, (route, payload) -> {
            template.convertAndSend(route.exchange(), route.key(), payload);
            return Producer.DONE;
        });
    }

    /** As Spring's manual teaches it: correlated confirms and returns. */
    static Producer correlated(Round round) {
        return correlatedOf(confirming(round).start(round));
    }

    static Producer withDefaultCache(Round round) {
        return correlatedOf(confirming(round).set(CACHE + 25).start(round));
    }

    private static Producer correlatedOf(ApplicationContext application) {
        RabbitTemplate template = application.getBean(RabbitTemplate.class);
        return Producer.withDatabase(application, (route, payload) -> sendCorrelated(template, route, payload));
    }

    /** Each thread keeps one channel, inside {@code invoke}. */
    static Producer invoking(Round round) {
        ApplicationContext application = confirming(round).start(round);
        RabbitTemplate template = application.getBean(RabbitTemplate.class);
        return Producer.withDatabase(application, new Producer() {
            @Override
            public Future<?> send(Round.Route route, Object payload) {
                return sendCorrelated(template, route, payload);
            }

            @Override
            public void onThread(Runnable sends) {
                template.invoke(operations -> {
                    sends.run();
                    return true;
                });
            }
        });
    }

    static Producer transacted(Round round) {
        ApplicationContext application = returning(round).start(round);
        application.getBean(RabbitTemplate.class).setChannelTransacted(true);
        return templateOf(application);
    }

    static Producer stream(Round round) {
        String producer = "spring.cloud.stream.rabbit.default.producer.";
        StreamBridge bridge = confirming(round)
                .using(Application.CLOUD_STREAM)
                .set(
                        producer + "use-confirm-header=true",
                        producer + "declare-exchange=false",
                        producer + "routing-key=" + Round.QUEUE)
                .start(round)
                .getBean(StreamBridge.class);
        return (route, payload) -> {
            CorrelationData correlation = new CorrelationData();
            bridge.send(
                    route.exchange(),
                    MessageBuilder.withPayload(payload)
                            .setHeader(AmqpHeaders.PUBLISH_CONFIRM_CORRELATION, correlation)
                            .build());
            return confirmed(correlation);
        };
    }

    static Future<?> sendCorrelated(RabbitTemplate template, Round.Route route, Object payload) {
        CorrelationData correlation = new CorrelationData();
        template.convertAndSend(route.exchange(), route.key(), payload, correlation);
        return confirmed(correlation);
    }

    @SuppressWarnings({"removal", "deprecation"}) // Boot 3 has only isAck.
    private static Future<?> confirmed(CorrelationData correlation) {
        return correlation
                .getFuture()
                .thenAccept(
                        confirm -> Assert.state(confirm.isAck() && correlation.getReturned() == null, "Not stored"));
    }

    static Application confirming(Round round) {
        return returning(round).set("spring.rabbitmq.publisher-confirm-type=correlated");
    }

    /** The default cache of 25 channels would close and open channels all the time. */
    private static Application returning(Round round) {
        return SpringListeners.application(round).set("spring.rabbitmq.publisher-returns=true", CACHE + 2000);
    }
}
