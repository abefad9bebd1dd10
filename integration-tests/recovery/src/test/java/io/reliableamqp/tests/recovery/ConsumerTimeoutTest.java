package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Conditions;
import io.reliableamqp.tests.support.Wire;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("slow")
class ConsumerTimeoutTest {

    @Test
    void aMessageThatAlwaysOutlastsTheBrokersTimeoutIsHandledAndSoAreTheOthers() throws Exception {
        Recorder listener = new Recorder();
        try (RabbitNode node = RabbitNode.start("consumer_timeout = 1500", "{channel_tick_interval, 200}");
                Wire wire = new Wire(node);
                App app = listener.start(App.on(node).with("reliable-amqp.listener.concurrency=4"))) {
            listener.work = message -> {
                if (message.getMessageProperties().getMessageId().equals("3")) {
                    Conditions.work(2000);
                    // After one timeout RabbitMQ 4.3 may forget the next, until something else happens on the queue.
                    wire.sendAll(listener.queue, List.of("traffic"));
                    Conditions.work(1000);
                }
            };
            eventually(() -> assertThat(wire.consumers(listener.queue)).isOne());
            wire.sendAll(listener.queue, Wire.ids(50));

            eventually(() -> assertThat(listener.handled).containsAll(Wire.ids(50)));
            // Were it still unacknowledged, the broker would time out and deliver it again in this time.
            AtomicInteger runs = new AtomicInteger();
            steadily(Duration.ofSeconds(4), () -> {
                int count = Collections.frequency(listener.handled, "3");
                assertThat(runs.getAndSet(count)).isEqualTo(count);
            });
            app.close();
            eventually(() -> assertThat(wire.consumers(listener.queue)).isZero());
            assertThat(Stream.of("", ".suspect", ".dlq")
                            .flatMap(suffix -> Wire.idsOf(wire.drain(listener.queue + suffix)).stream()))
                    .doesNotContain("3");
            assertThat(node.log()).containsAnyOf("timed out", "timeout");
        }
    }
}
