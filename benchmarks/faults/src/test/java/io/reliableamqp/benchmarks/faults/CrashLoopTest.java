package io.reliableamqp.benchmarks.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.test.RabbitNode;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Each crash costs the start of a JVM, so the other combinations are rows of the table only. */
@Tag("slow")
class CrashLoopTest {

    @ParameterizedTest
    @ValueSource(strings = {"crash-loop-classic-2", "crash-loop-ordered-1"})
    void onlyTheMessageThatHaltsTheJvmIsParkedWithinEightRestarts(String name) throws Exception {
        Result result =
                Scenarios.named(name).trial().run(Site.on(RabbitNode.shared()), HarnessTest.plan(name, WaitLimit.LONG));

        assertThat(result.broken()).isEmpty();
        assertThat(result.counts().handled()).isEqualTo(999);
        assertThat(result.counts().parked()).isEqualTo(1);
    }
}
