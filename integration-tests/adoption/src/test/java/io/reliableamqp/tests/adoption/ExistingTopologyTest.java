package io.reliableamqp.tests.adoption;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Wire.unique;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.autoconfigure.SharedResources;
import io.reliableamqp.broker.Declaration;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Boot;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.DirectExchange;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;

class ExistingTopologyTest extends Fixture {

    private void assertRetriesAndParks(App app, Texts listener, String toExchange, String key) {
        app.template().convertAndSend(toExchange, key, "bad");
        app.template().convertAndSend(toExchange, key, "good");

        assertThat(Wire.text(wire.take(dlq))).isEqualTo("bad");
        eventually(() -> assertThat(listener.runs).containsOnlyOnce("good"));
        assertThat(listener.runs).filteredOn("bad"::equals).hasSize(2);
        assertAllSettled(app);
    }

    private Map<Declaration, String> problems(App app) {
        return app.bean(SharedResources.class).brokers().named("").declarer().problems();
    }

    @Test
    void aClassicQueueWithABacklogIsUsedAsItIs() {
        wire.sendAll(classic(queue, Map.of()), Wire.ids(100));
        OnQueue listener = new OnQueue();

        assertRetriesAndParks(start(listener), listener, "", queue);

        assertThat(listener.runs).startsWith(Wire.ids(100).toArray(String[]::new));
        // The broker would refuse this if the queue were no longer what it was.
        classic(queue, Map.of());
    }

    @Test
    void aQuorumQueueWithOtherArgumentsIsUsedAsItIs() {
        wire.queue(queue, "x-max-length", 1000, "x-delivery-limit", 5);
        OnQueue listener = new OnQueue();

        assertRetriesAndParks(start(listener), listener, "", queue);

        wire.queue(queue, "x-max-length", 1000, "x-delivery-limit", 5);
    }

    @Test
    void aDirectExchangeNamedOnTheAnnotationIsUsedAsItIs() {
        wire.call(channel -> channel.exchangeDeclare(exchange, "direct", true));
        OnExchange listener = new OnExchange();
        App app = closing(
                app("reliable-amqp.listeners." + queue + ".routing-keys=placed").start(listener));

        assertThat(problems(app)).isEmpty();
        assertRetriesAndParks(app, listener, exchange, "placed");
    }

    @ParameterizedTest
    @CsvSource({"direct,''", "headers,''", "direct,order.*"})
    void aPatternOnAnExchangeThatMatchesNoneIsAnErrorAndAProblem(String type, String keys) {
        wire.call(channel -> channel.exchangeDeclare(exchange, type, true));

        App app = closing(app("reliable-amqp.listeners." + queue + ".routing-keys=" + keys)
                .start(OnExchange.class));

        eventually(() -> assertThat(log.with("ERROR", queue, exchange, type + " exchange"))
                .hasSize(1));
        assertThat(problems(app).values()).singleElement().asString().contains(type, "routing keys");
        eventually(() -> assertThat(Boot.health(app).getDetails().get("problems"))
                .asString()
                .contains("its new queue lacks", exchange));
        assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("DOWN");

        wire.sendAll(queue, List.of("by a binding made by hand"));
        eventually(() -> assertThat(Boot.health(app).getStatus().getCode()).isEqualTo("UP"));
    }

    @Test
    void noKeysOnAnExchangeKnownToBeDirectStopsTheStart() {
        assertThat(refusal(app("x=amq.direct"), OnExchange.class)).contains(queue, "amq.direct", "no routing key");
    }

    @Test
    void anOrderedListenerWarnsOfAQueueWithNoSingleActiveConsumerAndOfNoOther() {
        String ordered = "reliable-amqp.listeners." + queue + ".order-by=payload";
        app(ordered).start(OnQueue.class).close();
        App again = closing(app(ordered).start(OnQueue.class));
        eventually(() -> assertThat(wire.consumers(queue)).isOne());
        again.close();
        assertThat(log.with("WARN", queue, "single active consumer")).isEmpty();

        wire.call(channel -> channel.queueDelete(queue));
        wire.queue(queue, "x-delivery-limit", Integer.MAX_VALUE);
        closing(app(ordered).start(OnQueue.class));

        eventually(() -> assertThat(log.with("WARN", queue, "has no single active consumer"))
                .hasSize(1));
    }

    @Test
    void anOrderedListenerWarnsOfAQueueBeanWithNoSingleActiveConsumer() {
        closing(app("reliable-amqp.listeners." + queue + ".order-by=payload").start(OnQueue.class, new Queue(queue)));

        assertThat(log.with("WARN", queue, "no single active consumer")).hasSize(1);
    }

    @Test
    void theApplicationsOwnQueueBeanWinsAndItsOtherDeclarationsAreUndisturbed() {
        Queue own = QueueBuilder.durable(queue).maxLength(500).build();
        Queue other = new Queue(unique("other"));
        DirectExchange direct = new DirectExchange(exchange);
        OnQueue listener = new OnQueue();

        App app = start(
                listener,
                own,
                other,
                direct,
                BindingBuilder.bind(own).to(direct).with("key"),
                BindingBuilder.bind(other).to(direct).with("key"));

        assertRetriesAndParks(app, listener, exchange, "key");
        assertThat(bodies(other.getName())).containsExactly("bad", "good");
        classic(queue, Map.of("x-max-length", 500));
    }
}
