package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.broker.Queues;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;

class PrefetchTest {

    final Prefetch prefetch = new Prefetch(
            new ListenerSettings(
                    "id",
                    new Queues("q"),
                    1,
                    0,
                    new RetryPolicy(List.of(), 1, List.of()),
                    Duration.ofMinutes(20),
                    false,
                    "",
                    0,
                    false,
                    "",
                    true),
            0);
    long now;
    long handled;

    /** A busy listener for that long, reviewed every 50 ms. */
    int run(Duration duration, Duration each, int bodyBytes) {
        long busy = 0;
        for (long end = now + duration.toNanos(); now < end; ) {
            now += MILLISECONDS.toNanos(50);
            for (busy += MILLISECONDS.toNanos(50); busy >= each.toNanos(); busy -= each.toNanos()) {
                prefetch.received(bodyBytes);
                handled++;
            }
            prefetch.review(new Dispatcher.Load(handled, now - busy, 1, busy), prefetch.size(), now);
        }
        return prefetch.size();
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
}
