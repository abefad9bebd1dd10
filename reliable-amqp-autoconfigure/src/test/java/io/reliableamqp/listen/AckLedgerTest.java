package io.reliableamqp.listen;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.NavigableSet;
import java.util.Random;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class AckLedgerTest {

    @Test
    void whateverTheOrderEachFinishedTagIsAckedOnceAndNoOtherEver() {
        for (long seed = 0; seed < 500; seed++) {
            Random random = new Random(seed);
            List<Long> order =
                    new ArrayList<>(LongStream.rangeClosed(1, 60).boxed().toList());
            for (int swaps = random.nextInt(40); swaps > 0; swaps--) {
                Collections.swap(order, random.nextInt(60), random.nextInt(60));
            }
            AckLedger ledger = new AckLedger();
            NavigableSet<Long> unackedAtBroker = new TreeSet<>(order);
            Set<Long> unfinished = new HashSet<>(order);
            for (long tag : order) {
                unfinished.remove(tag);
                if (random.nextInt(5) == 0) {
                    unackedAtBroker.remove(tag);
                    ledger.settled(tag);
                } else {
                    ledger.finish(tag);
                }
                if (random.nextInt(4) == 0 || unfinished.isEmpty()) {
                    for (AckLedger.Ack ack : ledger.drain()) {
                        // The broker closes the channel over a tag that it does not know.
                        assertThat(unackedAtBroker.remove(ack.tag()))
                                .as("seed %d", seed)
                                .isTrue();
                        if (ack.multiple()) {
                            unackedAtBroker.headSet(ack.tag()).clear();
                        }
                    }
                    assertThat(unackedAtBroker.equals(unfinished))
                            .as("seed %d", seed)
                            .isTrue();
                }
            }
        }
    }

    @Test
    void finishedNeighboursTravelAsOneFrame() {
        AckLedger ledger = new AckLedger();
        LongStream.of(2, 1, 3, 5).forEach(ledger::finish);

        assertThat(ledger.drain()).containsExactlyInAnyOrder(new AckLedger.Ack(3, true), new AckLedger.Ack(5, false));
    }
}
