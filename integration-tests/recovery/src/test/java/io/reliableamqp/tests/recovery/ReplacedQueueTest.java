package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.OnBroker;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.amqp.rabbit.listener.RabbitListenerEndpointRegistry;

/** A work queue is deleted, and is back before the broker's channel has heard of it, as when a busy producer declares it. */
@Tag("slow")
class ReplacedQueueTest extends OnBroker {

    private final RabbitNode node = RabbitNode.shared();
    private final Recorder listener = new Recorder();
    private final String queue = listener.queue;

    @ParameterizedTest
    @CsvSource({"quorum, declare", "quorum, verify", "classic, declare"})
    void aListenerOnAnAdministratorsQueueGoesOnWithTheNewOne(String type, String mode) {
        wire.queue(queue, "x-queue-type", type);
        wire.queue(queue + ".suspect");
        try (App app = listener.start(App.on(node).with("reliable-amqp.topology.mode=" + mode))) {
            assertThat(wire.consumers(queue)).isOne();

            assertSurvivesReplacement(type);
        }
    }

    @Test
    void aListenerWhosePrefetchHasGrownGoesOn() {
        listener.start(App.on(node)).close();
        try (App restarted = listener.start(App.on(node))) {
            handle(Wire.ids(5000));
            assertThat(Integer.parseInt(onConsumer("element(4, Consumer)")))
                    .as("prefetch")
                    .isGreaterThan(1);
            assertThat(node.log().lines())
                    .noneMatch(line -> line.contains("invalid arg") && line.contains(queue + "'"));

            assertSurvivesReplacement("quorum");
        }
    }

    @Test
    void aListenerWhoseQueueHasChangedItsTypeGoesOn() {
        try (App app = listener.start(App.on(node))) {
            var container = app.bean(RabbitListenerEndpointRegistry.class).getListenerContainer("work");
            container.stop();
            wire.call(channel -> channel.queueDelete(queue));
            wire.queue(queue, "x-queue-type", "classic");
            container.start();
            eventually(() -> assertThat(wire.consumers(queue)).isOne());

            assertSurvivesReplacement("classic");
        }
    }

    @Test
    void aListenerThatHasMovedSuspectsGoesOn() {
        wire.sendAll(wire.queue(queue), List.of("suspect"));
        for (int i = 0; i < 3; i++) {
            eventually(() -> assertThat(wire.depth(queue)).isOne());
            wire.call(channel -> channel.basicGet(queue, false));
        }
        eventually(() -> assertThat(wire.depth(queue)).isOne());
        try (App app = listener.start(App.on(node).with("reliable-amqp.listener.prefetch=10"))) {
            eventually(() -> assertThat(listener.handled).contains("suspect"));

            assertSurvivesReplacement("quorum");
        }
    }

    private void assertSurvivesReplacement(String type) {
        onConsumer("Channel = element(1, Consumer), persistent_term:put(held, Channel), ok = sys:suspend(Channel)");
        wire.call(channel -> channel.queueDelete(queue));
        wire.queue(queue, "x-queue-type", type);
        node.ctl("eval", "ok = sys:resume(persistent_term:get(held)).");

        // More than a prefetch, in case deliveries arrive and their acks go nowhere.
        handle(Wire.ids(1500).stream().map(id -> "after" + id).toList());
    }

    /** Evaluates Erlang on the broker, with the queue's only consumer at hand. */
    private String onConsumer(String expression) {
        return node.ctl("eval", """
                {ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"%s">>)),
                [Consumer] = rabbit_amqqueue:consumers(Queue),
                %s.""".formatted(queue, expression)).strip();
    }

    private void handle(List<String> ids) {
        int before = listener.handled.size();
        wire.sendAll(queue, ids);
        eventually(() -> assertThat(listener.handled.size()).isGreaterThanOrEqualTo(before + ids.size()));
        assertThat(listener.handled).containsAll(ids);
    }
}
