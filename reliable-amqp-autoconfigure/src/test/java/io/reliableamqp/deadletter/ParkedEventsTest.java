package io.reliableamqp.deadletter;

import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.AMQP.BasicProperties;
import io.reliableamqp.publish.OutboundMessage;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import org.junit.jupiter.api.Test;

class ParkedEventsTest {
    private static final int MEBIBYTE = 1 << 20;

    private final List<String> published = new ArrayList<>();
    private final Queue<Runnable> notYetRun = new ArrayDeque<>();
    private final ParkedEvents events =
            new ParkedEvents(event -> published.add(event.deadLetter().id()), notYetRun::add, 2 * MEBIBYTE, false);

    private void park(String id, int size) {
        BasicProperties properties = new BasicProperties.Builder().messageId(id).build();
        events.parked(
                "work",
                "q",
                new OutboundMessage("", "q.dlq", properties, new byte[size], OutboundMessage.Routing.REQUIRED),
                null);
    }

    @Test
    void eventsBeyondTheLimitAreDroppedUntilTheListenerHasCaughtUp() {
        List.of("a", "b", "c", "d").forEach(id -> park(id, MEBIBYTE));
        notYetRun.remove().run();
        park("larger than the limit", 3 * MEBIBYTE);
        notYetRun.remove().run();

        assertThat(published).containsExactly("a", "b", "larger than the limit");
    }
}
