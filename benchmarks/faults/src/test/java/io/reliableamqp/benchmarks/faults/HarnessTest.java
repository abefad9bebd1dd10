package io.reliableamqp.benchmarks.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.benchmarks.faults.app.Ledger;
import io.reliableamqp.benchmarks.faults.app.Ledger.Total;
import io.reliableamqp.test.RabbitNode;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A quick, seeded part of the table. */
@Tag("slow")
class HarnessTest {

    static Plan plan(String name, WaitLimit waitLimit) {
        return new Plan(Library.STARTER, 3000, 7, Duration.ZERO, waitLimit, Path.of("target", "logs", name));
    }

    @Test
    void nothingIsLostWhenTheNetworkIsCutAndTheBrokerAndTheConsumerAreKilled() throws Exception {
        try (Site site = Site.behindProxy()) {
            Result result = Load.run(site, plan("kills", WaitLimit.LONG), load -> {
                Scenarios.cutAtRandom(load, 5);
                site.node().kill();
                load.endure(site.node()::restart);
                load.startAgain(load.consumer);
            });

            assertThat(result.counts().accepted()).isGreaterThanOrEqualTo(3000);
            assertThat(result.counts().parked()).isPositive();
            assertThat(result.passed()).as("%s", result).isTrue();
        }
    }

    @Test
    void messagesStolenFromTheQueueAreReportedAsLost() throws Exception {
        List<Integer> stolen = new ArrayList<>();
        List<Ledger> ledger = new ArrayList<>();
        Plan plan = plan("sabotage", new WaitLimit(Duration.ofSeconds(2)));

        Result result = Load.run(Site.on(RabbitNode.shared()), plan, load -> {
            load.stop(load.consumer);
            int enough = Math.max(plan.messages(), load.ledger.get(Total.ACCEPTED) + 100);
            WaitLimit.LONG.until(() -> load.ledger.get(Total.ACCEPTED) >= enough);
            load.rig.operator.drain(load.rig.name).forEach(message -> stolen.add(Audit.idOf(message)));
            ledger.add(load.ledger);
        });

        // A retry that was still waiting for its delay is out of the thief's reach, and may be counted too.
        long retrying = IntStream.rangeClosed(1, ledger.get(0).get(Total.ISSUED))
                .filter(id -> ledger.get(0).get(id, Ledger.Entry.FAILED) > 0)
                .count();
        assertThat(stolen).hasSizeGreaterThanOrEqualTo(100);
        assertThat(result.counts().lost()).isBetween(stolen.size(), stolen.size() + (int) retrying);
        assertThat(result.passed()).isFalse();
    }
}
