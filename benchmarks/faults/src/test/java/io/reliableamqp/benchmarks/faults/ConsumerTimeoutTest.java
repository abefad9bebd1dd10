package io.reliableamqp.benchmarks.faults;

import static io.reliableamqp.tests.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.test.RabbitNode;
import io.reliableamqp.tests.App;
import io.reliableamqp.tests.Conditions;
import io.reliableamqp.tests.Wire;
import org.junit.jupiter.api.Test;

class ConsumerTimeoutTest {

    @Test
    void aMessageThatAlwaysOutlastsTheBrokersTimeoutIsParkedAndTheOthersAreHandled() throws Exception {
        Recorder listener = new Recorder();
        listener.work = message ->
                Conditions.work(message.getMessageProperties().getMessageId().equals("3") ? 3000 : 0);
        try (RabbitNode node = RabbitNode.start("consumer_timeout = 1500", "{channel_tick_interval, 200}");
                Wire wire = new Wire(node);
                App app = listener.start(App.on(node).with("reliable-amqp.listener.concurrency=4"))) {
            eventually(() -> assertThat(wire.consumers(listener.queue)).isOne());
            wire.sendAll(listener.queue, Wire.ids(50));

            Delivery parked = wire.take(listener.queue + ".dlq");

            assertThat(Wire.text(parked)).isEqualTo("3");
            assertThat(Wire.header(parked, "reliable-reason")).isEqualTo("redelivered");
            eventually(() -> assertThat(listener.handled).containsAll(Wire.ids(50)));
        }
    }
}
