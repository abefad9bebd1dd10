package io.reliableamqp.listen;

import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.deadletter.History;
import io.reliableamqp.support.BodyStore;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;

class KeyedQueueTest {

    static Delivery delivery(long rank, String key) {
        Delivery delivery = new Delivery(
                new Receipt(rank, 1, false, 0, 0, 0),
                new BasicProperties(),
                new BodyStore().store(new byte[0]),
                new History("q", 0, "", "q"));
        delivery.key = key;
        delivery.rank = rank;
        return delivery;
    }

    @Test
    void eachKeyRunsAloneAndByRankAndNoFreeKeyWaits() {
        for (long seed = 0; seed < 300; seed++) {
            Random random = new Random(seed);
            KeyedQueue queue = new KeyedQueue();
            List<Delivery> waiting = new ArrayList<>();
            Map<String, Delivery> running = new TreeMap<>();
            for (int step = 0; step < 300; step++) {
                int action = random.nextInt(20);
                if (action < 7) {
                    Delivery added = delivery(random.nextInt(50) * 1000L + step, "k" + random.nextInt(6));
                    waiting.add(added);
                    queue.add(added);
                } else if (action < 13 && queue.ready() > 0) {
                    Delivery first = waiting.stream()
                            .filter(each -> !running.containsKey(each.key))
                            .min(KeyedQueue.BY_RANK)
                            .orElseThrow();
                    assertThat(queue.take()).as("seed %d", seed).isSameAs(first);
                    waiting.remove(first);
                    running.put(first.key, first);
                } else if (action < 19 && !running.isEmpty()) {
                    Delivery ended =
                            running.remove(List.copyOf(running.keySet()).get(random.nextInt(running.size())));
                    if (random.nextInt(4) == 0) {
                        waiting.add(ended);
                        queue.add(ended);
                    }
                    queue.releaseKeyOf(ended);
                } else if (action == 19 && !waiting.isEmpty()) {
                    queue.remove(waiting.remove(random.nextInt(waiting.size())));
                }
                long freeKeys = waiting.stream()
                        .map(each -> each.key)
                        .distinct()
                        .filter(key -> !running.containsKey(key))
                        .count();
                assertThat(queue.ready()).as("seed %d", seed).isEqualTo(freeKeys);
            }
        }
    }
}
