package io.reliableamqp.deadletter;

import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.Envelope;
import io.reliableamqp.DeadLetters.Selection;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class CursorTest {

    @Test
    void eachFingerprintTakesOneMessageEvenAmongTwins() {
        for (int seed = 0; seed < 300; seed++) {
            Random random = new Random(seed);
            List<Long> wanted = new ArrayList<>(
                    messages(random).stream().map(ParkedMessage::fingerprint).toList());
            Cursor cursor = new Cursor(Selection.all().withFingerprints(List.copyOf(wanted)), progress -> true, null);

            for (ParkedMessage each : messages(random)) {
                assertThat(cursor.takes(each)).as("seed %d", seed).isEqualTo(wanted.remove(each.fingerprint()));
                assertThat(cursor.wantsMore()).as("seed %d", seed).isEqualTo(!wanted.isEmpty());
            }
        }
    }

    private static List<ParkedMessage> messages(Random random) {
        return random.ints(random.nextInt(30), 0, 6)
                .mapToObj(body -> new ParkedMessage(
                        "q", new Delivery(new Envelope(1, false, "", "q.dlq"), new BasicProperties(), new byte[body])))
                .toList();
    }
}
