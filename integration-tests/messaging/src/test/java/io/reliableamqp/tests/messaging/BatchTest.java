package io.reliableamqp.tests.messaging;

import static io.reliableamqp.tests.support.Conditions.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.Delivery;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.tests.support.App;
import io.reliableamqp.tests.support.Wire;
import java.util.List;
import org.junit.jupiter.api.Test;

class BatchTest extends OnSharedBroker {

    static class Batches {
        final List<List<Integer>> batches = seen();

        @ReliableListener(queue = "${q}", batchSize = 10, maxAttempts = 1)
        void on(List<Integer> numbers) {
            batches.add(List.copyOf(numbers));
            if (numbers.contains(-1)) {
                throw new IllegalStateException();
            }
        }
    }

    final Batches listener = new Batches();

    App startOver(List<String> backlog) {
        wire.sendAll(wire.queue(queue), backlog);
        return start(listener);
    }

    @Test
    void batchesFillUpToTheirSizeAndTheLastDoesNotWaitToFill() {
        App app = startOver(Wire.ids(203));

        eventually(() -> assertThat(copy(listener.batches).stream()
                        .flatMap(List::stream)
                        .map(String::valueOf)
                        .toList())
                .isEqualTo(Wire.ids(203)));
        assertThat(listener.batches.stream().mapToInt(List::size).max()).hasValue(10);
        assertAllSettled(app);
    }

    @Test
    void anUnreadableItemParksAlone() {
        App app = startOver(List.of("1", "two", "3"));

        assertThat(Wire.header(wire.take(dlq), "reliable-reason")).isEqualTo("unreadable");
        eventually(() -> assertThat(copy(listener.batches).stream().flatMap(List::stream))
                .containsExactly(1, 3));
        assertAllSettled(app);
        assertThat(wire.depth(dlq)).isZero();
    }

    @Test
    void whenTheMethodThrowsOnlyTheGuiltyItemSpendsAnAttempt() {
        App app = startOver(List.of("1", "2", "3", "4", "-1", "6", "7", "8", "9", "10"));

        Delivery parked = wire.take(dlq);
        assertThat(List.of(Wire.text(parked), Wire.header(parked, "reliable-attempts")))
                .containsExactly("-1", "1");
        eventually(() -> assertThat(copy(listener.batches).stream()
                        .filter(batch -> !batch.contains(-1))
                        .flatMap(List::stream))
                .containsExactly(1, 2, 3, 4, 6, 7, 8, 9, 10));
        assertAllSettled(app);
        assertThat(wire.depth(dlq)).isZero();
    }
}
