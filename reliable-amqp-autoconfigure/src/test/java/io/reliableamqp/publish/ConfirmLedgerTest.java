package io.reliableamqp.publish;

import static org.assertj.core.api.Assertions.assertThat;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Return;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import org.junit.jupiter.api.Test;

class ConfirmLedgerTest {

    @Test
    void everyAnswerAndReturnReachesItsOwnSendOnce() {
        for (long seed = 0; seed < 300; seed++) {
            Random random = new Random(seed);
            ConfirmLedger unconfirmed = new ConfirmLedger();
            NavigableMap<Long, PendingSend> atBroker = new TreeMap<>();
            Set<PendingSend> returned = new HashSet<>();
            long sequence = 0;
            for (int step = 0; step < 200; step++) {
                if (random.nextInt(3) > 0) {
                    // Ids, keys and bodies repeat; only a header tells the messages apart.
                    BasicProperties properties = new BasicProperties.Builder()
                            .messageId("id" + random.nextInt(2))
                            .headers(Map.of("step", step))
                            .build();
                    OutboundMessage message = new OutboundMessage(
                            "x", "key", properties, new byte[random.nextInt(2)], OutboundMessage.Routing.REQUIRED);
                    PendingSend send = new PendingSend(List.of(message), PendingSend.Mode.CONFIRM, 0, ended -> {});
                    unconfirmed.add(send);
                    if (random.nextInt(10) == 0) {
                        unconfirmed.withdrawLast();
                        continue;
                    }
                    atBroker.put(++sequence, send);
                    if (random.nextInt(4) == 0) {
                        unconfirmed.markReturned(new Return(
                                312,
                                "NO_ROUTE",
                                "x",
                                "key",
                                properties,
                                message.body().clone()));
                        returned.add(send);
                    }
                } else {
                    long answered = random.nextLong(sequence + 1);
                    boolean multiple = random.nextBoolean();
                    Map<Long, PendingSend> covered = atBroker.subMap(multiple ? 0 : answered, true, answered, true);
                    List<PendingSend> taken = unconfirmed.take(answered, multiple);
                    assertThat(taken)
                            .as("seed %d", seed)
                            .isEqualTo(List.copyOf(covered.values()))
                            .allMatch(send -> send.returned.isEmpty() != returned.contains(send));
                    covered.clear();
                }
            }
            assertThat(unconfirmed.takeAll()).as("seed %d", seed).isEqualTo(List.copyOf(atBroker.values()));
        }
    }
}
