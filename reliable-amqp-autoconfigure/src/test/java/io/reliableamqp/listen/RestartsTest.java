package io.reliableamqp.listen;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class RestartsTest {
    private final Restarts restarts = new Restarts();
    private long now;

    private long millisToRestart(boolean handlersRun) {
        long failed = now;
        for (; !restarts.isDue(now); now += MILLISECONDS.toNanos(100)) {
            if (restarts.shouldAbandon(handlersRun, now)) {
                restarts.abandoned(now);
            }
        }
        restarts.restarted(now);
        return NANOSECONDS.toMillis(now - failed);
    }

    @Test
    void pausesGrowWhileItKeepsFailingAndBeginAnewAfterAGoodMinute() {
        assertThat(Stream.generate(() -> millisToRestart(false)).limit(10))
                .containsExactly(500L, 1000L, 2000L, 4000L, 8000L, 16_000L, 32_000L, 64_000L, 120_000L, 120_000L);
        now += SECONDS.toNanos(60);
        assertThat(millisToRestart(false)).isEqualTo(500);
    }

    @Test
    void handlersThatStillRunGetHalfAMinute() {
        assertThat(millisToRestart(true)).isEqualTo(30_500);
    }
}
