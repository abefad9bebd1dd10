package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

class PrefetchRuleTest {
    PrefetchRule rule = new PrefetchRule(ModelRun.settings(1, 0, 0, false), false);
    long now;

    /** A busy listener for that long, reviewed every 50 ms. */
    int run(Duration duration, Duration each, int bodyBytes) {
        long busy = 0;
        rule.becameBusy(now);
        for (long end = now + duration.toNanos(); now < end; ) {
            now += MILLISECONDS.toNanos(50);
            for (busy += MILLISECONDS.toNanos(50); busy >= each.toNanos(); busy -= each.toNanos()) {
                rule.received(bodyBytes);
                rule.finished(0);
            }
            rule.review(rule.size(), (long) rule.size() * bodyBytes, false, now);
        }
        return rule.size();
    }

    @Test
    void aFastHandlerHasItsFullSizeAtTheFirstReview() {
        assertThat(run(Duration.ofMillis(50), Duration.ofNanos(20_000), 1000)).isGreaterThanOrEqualTo(500);
    }

    @Test
    void aSlowHandlerHoldsLittle() {
        assertThat(run(Duration.ofSeconds(30), Duration.ofMillis(200), 1000)).isEqualTo(2);
    }

    @Test
    void largeBodiesKeepItSmallHoweverFastTheHandler() {
        assertThat(run(Duration.ofSeconds(1), Duration.ofMillis(1), 10_000_000)).isEqualTo(3);
    }

    @Test
    void aHiccupChangesNothingButLastingSlownessDoes() {
        int fast = run(Duration.ofSeconds(1), Duration.ofNanos(20_000), 1000);

        assertThat(run(Duration.ofSeconds(1), Duration.ofSeconds(1), 1000)).isEqualTo(fast);
        assertThat(run(Duration.ofSeconds(1), Duration.ofNanos(20_000), 1000)).isEqualTo(fast);
        assertThat(run(Duration.ofSeconds(8), Duration.ofSeconds(8), 1000)).isEqualTo(1);
        assertThat(run(Duration.ofSeconds(11), Duration.ofNanos(20_000), 1000)).isEqualTo(fast);
    }

    @Test
    void workThatIsHandedOnAndRunsSideBySideGetsTheFullSize() {
        rule = new PrefetchRule(ModelRun.settings(1, 0, 0, false), true);
        rule.becameBusy(now);
        for (int second = 0; second < 20; second++) {
            now += SECONDS.toNanos(1);
            IntStream.range(0, rule.size()).forEach(each -> rule.finished(SECONDS.toNanos(1)));
            rule.review(rule.size(), 0, false, now);
        }
        assertThat(rule.size()).isEqualTo(PrefetchRule.AMPLE);
    }
}
