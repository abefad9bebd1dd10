package io.reliableamqp.deadletter;

import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.publish.OutboundMessage;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class MessageCopyTest {

    static final Envelope FROM_RETRY_QUEUE = new Envelope(1, false, "", "orders");

    @Test
    void anyCopyFitsAFrameAndReadsBackAsItsHistory() throws IOException {
        for (long seed = 0; seed < 200; seed++) {
            Random random = new Random(seed);
            Map<String, Object> headers =
                    new HashMap<>(Map.of("CC", List.of("other"), "x-death", List.of(), "x-last-death-queue", "q"));
            int frame = List.of(4096, 8192, 131_072, 131_072).get(random.nextInt(4));
            int count = 1 + random.nextInt(300);
            int each = random.nextInt(frame - 72) / count;
            IntStream.range(0, count).forEach(i -> headers.put("h" + i, "v".repeat(each)));
            BasicProperties original = new BasicProperties.Builder()
                    .headers(headers)
                    .messageId("m")
                    .expiration("5")
                    .userId("u")
                    .type("\uFFFD".repeat(255))
                    .build();
            History history = new History("orders", random.nextInt(100), "ä".repeat(random.nextInt(120)), "key" + seed);
            MessageCopy copy = new MessageCopy(original, new byte[1], history, frame - 2048)
                    .after(Failure.of(Reason.EXHAUSTED, new IOException("𝄞".repeat(random.nextInt(50_000)))));

            OutboundMessage whole = copy.whole("orders.dlq");
            BasicProperties copied = (whole != null ? whole : copy.trimmed("orders.dlq")).properties();

            assertThat(OutboundMessage.encodedSize(copied)).as("seed %d", seed).isLessThanOrEqualTo(frame - 2048);
            assertThat(History.of("orders", FROM_RETRY_QUEUE, copied))
                    .as("seed %d", seed)
                    .isEqualTo(history);
            assertThat(History.of("another", FROM_RETRY_QUEUE, copied))
                    .isEqualTo(new History("another", 0, "", "orders"));
            assertThat(copied.getHeaders().keySet()).doesNotContain("CC", "x-death", "x-last-death-queue");
            assertThat(copied)
                    .extracting("messageId", "deliveryMode", "expiration", "userId")
                    .containsExactly("m", 2, null, null);
            assertThat(copied.getHeaders().keySet().stream()
                                    .filter(name -> name.startsWith("h"))
                                    .count()
                            == count)
                    .isEqualTo(whole != null);
        }
    }
}
