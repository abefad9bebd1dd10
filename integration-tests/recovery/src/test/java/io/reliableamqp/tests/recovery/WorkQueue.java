package io.reliableamqp.tests.recovery;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.OnBroker;
import io.reliableamqp.tests.support.Wire;
import java.util.Map;
import java.util.function.IntFunction;
import java.util.stream.Stream;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;
import org.springframework.context.Lifecycle;

/** A test with a queue {@code ${queue}} of its own, and applications that close with it. */
abstract class WorkQueue extends OnBroker {
    final String queue = Wire.unique("work");
    final String dlq = queue + ".dlq";

    /** Each setting is one of the listener {@code work}. */
    App.Builder app(String... settings) {
        return App.on(node())
                .with("queue=" + queue)
                .with(Stream.of(settings)
                        .map(setting -> "reliable-amqp.listeners.work." + setting)
                        .toArray(String[]::new));
    }

    static Lifecycle listenerOf(App app) {
        return app.bean(RabbitListenerEndpointRegistry.class).getListenerContainer("work");
    }

    /** As the starter declares it for an ordered listener. */
    void declareOrdered() {
        wire.queue(queue, "x-single-active-consumer", true, "x-delivery-limit", Integer.MAX_VALUE);
    }

    /** The ids are numbers, and each has its key in the header {@code key}. */
    void send(int from, int to, IntFunction<String> key, int bodyBytes) {
        wire.call(channel -> {
            channel.confirmSelect();
            for (int id = from; id < to; id++) {
                BasicProperties properties = Wire.withId(Integer.toString(id))
                        .headers(Map.of("key", key.apply(id)))
                        .build();
                channel.basicPublish("", queue, properties, new byte[bodyBytes]);
            }
            channel.waitForConfirmsOrDie(60_000);
            return true;
        });
    }
}
