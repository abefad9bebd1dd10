package io.reliableamqp.listen;

import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Envelope;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

class LanesTest {

    static Delivery delivery(long tag, String key) {
        Delivery delivery =
                new Delivery(null, "q", new Envelope(tag, false, "", "q"), new BasicProperties(), new byte[0], false);
        delivery.key = key;
        return delivery;
    }

    @Test
    void eachKeyRunsAloneAndInOrderAndNoFreeKeyWaits() {
        for (long seed = 0; seed < 300; seed++) {
            Random random = new Random(seed);
            Lanes lanes = new Lanes();
            Map<String, Deque<Delivery>> expected = new HashMap<>();
            List<Delivery> running = new ArrayList<>();
            for (int step = 0; step < 300; step++) {
                int action = random.nextInt(20);
                if (action < 7) {
                    Delivery added = delivery(step, "k" + random.nextInt(6));
                    expected.computeIfAbsent(added.key, key -> new ArrayDeque<>())
                            .add(added);
                    lanes.add(added);
                } else if (action < 13 && lanes.ready() > 0) {
                    Delivery taken = lanes.take(1).get(0);
                    assertThat(taken)
                            .as("seed %d", seed)
                            .isSameAs(expected.get(taken.key).peek())
                            .isNotIn(running);
                    running.add(taken);
                } else if (action < 19 && !running.isEmpty()) {
                    Delivery ended = running.remove(random.nextInt(running.size()));
                    if (random.nextInt(4) == 0) {
                        lanes.again(ended);
                    } else {
                        expected.get(ended.key).remove();
                        lanes.release(ended.key);
                    }
                } else if (action == 19) {
                    for (Delivery withdrawn : lanes.withdraw(each -> each.envelope.getDeliveryTag() % 2 == 0)) {
                        expected.values().forEach(lane -> lane.remove(withdrawn));
                        if (withdrawn.key != null) {
                            lanes.release(withdrawn.key);
                        }
                    }
                }
                long busyKeys = expected.values().stream()
                        .filter(lane -> !lane.isEmpty())
                        .count();
                assertThat(lanes.ready() + running.size()).as("seed %d", seed).isEqualTo(busyKeys);
            }
        }
    }
}
