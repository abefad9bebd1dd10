package io.reliableamqp.benchmarks.faults;

import io.reliableamqp.benchmarks.faults.app.Application;
import io.reliableamqp.benchmarks.faults.app.Consumer;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;

/** What is under test, with every setting that differs from its defaults. */
enum Library {
    STARTER,
    /** Spring AMQP as Boot sets it up, with retries and a dead-letter queue added. */
    SPRING,
    /** The same, and the application's own code waits for each confirm and checks for a return. */
    SPRING_CONFIRMS;

    static final String RETRY_DELAY = "200ms";

    String label() {
        return name().toLowerCase(Locale.ROOT).replace('_', '-');
    }

    Class<?> consumer() {
        return this == STARTER ? Consumer.Reliable.class : Consumer.Plain.class;
    }

    List<String> settings() {
        return switch (this) {
            case STARTER ->
                List.of(
                        "reliable-amqp.listener.concurrency=4",
                        "reliable-amqp.listener.retry-delays=" + RETRY_DELAY,
                        "reliable-amqp.listener.max-attempts=" + Consumer.ATTEMPTS,
                        "reliable-amqp.topology.exchanges[0].name=${name}",
                        "reliable-amqp.topology.queues[0].name=${name}",
                        "reliable-amqp.topology.queues[0].bindings[0].exchange=${name}",
                        "reliable-amqp.topology.queues[0].bindings[0].routing-key=" + Application.ROUTING_KEY);
            case SPRING ->
                List.of(
                        "reliable-amqp.enabled=false",
                        "spring.rabbitmq.cache.channel.size=100",
                        "spring.rabbitmq.listener.simple.concurrency=4",
                        "spring.rabbitmq.listener.simple.retry.enabled=true",
                        "spring.rabbitmq.listener.simple.retry.max-retries=" + (Consumer.ATTEMPTS - 1),
                        // It waits on the consumer's thread.
                        "spring.rabbitmq.listener.simple.retry.initial-interval=10ms");
            case SPRING_CONFIRMS ->
                Stream.concat(
                                SPRING.settings().stream(),
                                Stream.of(
                                        "spring.rabbitmq.publisher-confirm-type=correlated",
                                        "spring.rabbitmq.publisher-returns=true"))
                        .toList();
        };
    }
}
