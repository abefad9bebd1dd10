package io.reliableamqp.samples.orders;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

class LedgerTest {

    @Test
    void duplicatesDoNotHideALoss() {
        Ledger ledger = new Ledger();
        List.of("twice", "retried", "parked", "lost").forEach(ledger::accepted);
        List.of("retried", "parked", "lost").forEach(ledger::failed);
        List.of("twice", "twice", "retried").forEach(ledger::handled);
        List.of("expired", "overdue").forEach(ledger::leftUnpaid);
        ledger.expired("expired");

        assertThat(ledger.balance(List.of("parked", "parked")))
                .isEqualTo(new Ledger.Balance(4, 2, 1, 1, 2, 1, List.of("lost", "overdue")));
    }
}
