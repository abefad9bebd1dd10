package io.reliableamqp.tests.recovery;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Delivery;
import io.reliableamqp.tests.support.Wire;
import java.io.IOException;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** The habits of real queues that the listener relies on, and that the broker of its model test has too. */
class QueueHabitsTest extends WorkQueue {

    private List<Delivery> hold(Channel channel, int prefetch, int expected) throws IOException {
        List<Delivery> held = new CopyOnWriteArrayList<>();
        channel.basicQos(prefetch);
        channel.basicConsume(queue, false, (tag, delivery) -> held.add(delivery), tag -> {});
        eventually(() -> assertThat(held).hasSize(expected));
        return held;
    }

    private List<Delivery> holdAndClose(int count) {
        List<Delivery> held = wire.call(channel -> hold(channel, count, count));
        eventually(() -> assertThat(wire.consumers(queue)).isZero());
        return held;
    }

    @Test
    void aQuorumQueueDeliversReturnedMessagesInTheOrderOfTheirReturnAndCountsEach() {
        wire.sendAll(wire.queue(queue, "x-delivery-limit", 20), Wire.ids(6));
        holdAndClose(5);
        holdAndClose(2);

        assertThat(holdAndClose(6))
                .extracting(each -> Wire.text(each) + ":"
                        + (each.getEnvelope().isRedeliver() ? Wire.header(each, "x-delivery-count") : 0))
                .containsExactly("2:1", "3:1", "4:1", "0:2", "1:2", "5:0");
    }

    @Test
    void aClassicQueueRestoresTheFirstOrder() {
        wire.sendAll(wire.queue(queue, "x-queue-type", "classic"), Wire.ids(6));
        holdAndClose(5);
        holdAndClose(2);

        assertThat(Wire.idsOf(holdAndClose(6))).isEqualTo(Wire.ids(6));
    }

    @Test
    void aQuorumQueueDropsAMessageAtTheReturnThatExceedsItsLimit() {
        wire.sendAll(wire.queue(queue, "x-delivery-limit", 2), Wire.ids(2));
        IntStream.range(0, 3)
                .forEach(round -> assertThat(Wire.idsOf(holdAndClose(1))).containsExactly("0"));

        assertThat(Wire.idsOf(holdAndClose(1))).containsExactly("1");
    }

    @Test
    void cancellingASingleActiveConsumerActivatesTheStandbyAtOnce() {
        wire.sendAll(wire.queue(queue, "x-single-active-consumer", true), Wire.ids(2));
        wire.call(active -> {
            active.basicQos(1);
            active.basicConsume(queue, false, "active", (tag, delivery) -> {}, tag -> {});
            eventually(() -> assertThat(wire.depth(queue)).isOne());
            return wire.call(standby -> {
                List<Delivery> held = hold(standby, 1, 0);
                active.basicCancel("active");
                eventually(() -> assertThat(Wire.idsOf(held)).containsExactly("1"));
                return true;
            });
        });
    }
}
